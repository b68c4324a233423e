// CSL's operations as cuDNN computes them, on the same descriptors and operands: an oracle and a peer for benchmarks.
// cuDNN's limits apply: windows up to 16, k from 1e-5, b from 0.01, under 2^31 elements, and fewer layouts.
// For an even window, its divisive normalization's dx is not the gradient of its own forward.
#pragma once

#include <cudnn.h>

#include <cstddef>

#include "dnncuda/csl/handle.hpp"
#include "dnncuda/csl/normalization_call.hpp"
#include "dnncuda/csl/softmax.hpp"

namespace dnncuda::csl::cudnn {

/// A cuDNN handle whose calls run on one stream. Use it from one thread at a time.
class Handle {
 public:
  explicit Handle(cudaStream_t stream);
  operator cudnnHandle_t() const noexcept { return handle_.get(); }

 private:
  csl::detail::Handle<cudnnHandle_t, cudnnDestroy> handle_;
};

namespace detail {
using csl::detail::Across;
using csl::detail::AnyTensor;
using csl::detail::check_element_types;
using csl::detail::normalization_call;
using csl::detail::NormalizationCall;

void softmax_forward(const Handle& handle, const SoftmaxDescriptor& softmax, const AnyTensor& x, const AnyTensor& y,
                     Blend blend);
void softmax_backward(const Handle& handle, const SoftmaxDescriptor& softmax, const AnyTensor& y, const AnyTensor& dy,
                      const AnyTensor& dx, Blend blend);
/// `y` is the forward result, which only backward needs.
void lrn(const Handle& handle, const NormalizationCall& call, const AnyTensor* y, Blend blend);
void divisive_normalization(const Handle& handle, Workspace workspace, const NormalizationCall& call, Blend blend);
}  // namespace detail

template <class TX, class T>
void softmax_forward(const Handle& handle, const SoftmaxDescriptor& softmax, const X<TX>& x, const Y<T>& y,
                     Blend blend = {}) {
  detail::check_element_types<T, TX>();
  detail::softmax_forward(handle, softmax, x.erased(), y.erased(), blend);
}

template <class TY, class TDy, class T>
void softmax_backward(const Handle& handle, const SoftmaxDescriptor& softmax, const Y<TY>& y, const Dy<TDy>& dy,
                      const Dx<T>& dx, Blend blend = {}) {
  detail::check_element_types<T, TY, TDy>();
  detail::softmax_backward(handle, softmax, y.erased(), dy.erased(), dx.erased(), blend);
}

template <class TX, class T>
void lrn_forward(const Handle& handle, const LrnDescriptor& lrn, const X<TX>& x, const Y<T>& y, Blend blend = {}) {
  detail::lrn(handle, detail::normalization_call(detail::Across::Channels, lrn, x, y), nullptr, blend);
}

template <class TX, class TY, class TDy, class T>
void lrn_backward(const Handle& handle, const LrnDescriptor& lrn, const X<TX>& x, const Y<TY>& y, const Dy<TDy>& dy,
                  const Dx<T>& dx, Blend blend = {}) {
  detail::check_element_types<T, TY>();
  detail::lrn(handle, detail::normalization_call(detail::Across::Channels, lrn, x, dy, dx), &y.erased(), blend);
}

/// cuDNN's two temporary tensors. All operands of a divisive normalization must have the strides of x.
std::size_t divisive_normalization_workspace_bytes(DataType type, const TensorDescriptor& x);

template <class TX, class T>
void divisive_normalization_forward(const Handle& handle, Workspace workspace, const LrnDescriptor& lrn, const X<TX>& x,
                                    const Y<T>& y, Blend blend = {}) {
  detail::divisive_normalization(handle, workspace, normalization_call(detail::Across::Space, lrn, x, y), blend);
}

template <class TX, class TM, class T>
void divisive_normalization_forward(const Handle& handle, Workspace workspace, const LrnDescriptor& lrn, const X<TX>& x,
                                    const Means<TM>& means, const Y<T>& y, Blend blend = {}) {
  detail::divisive_normalization(handle, workspace, normalization_call(detail::Across::Space, lrn, x, means, y), blend);
}

template <class TX, class TDy, class T>
void divisive_normalization_backward(const Handle& handle, Workspace workspace, const LrnDescriptor& lrn,
                                     const X<TX>& x, const Dy<TDy>& dy, const Dx<T>& dx, Blend blend = {}) {
  detail::divisive_normalization(handle, workspace, normalization_call(detail::Across::Space, lrn, x, dy, dx), blend);
}

template <class TX, class TM, class TDy, class T>
void divisive_normalization_backward(const Handle& handle, Workspace workspace, const LrnDescriptor& lrn,
                                     const X<TX>& x, const Means<TM>& means, const Dy<TDy>& dy, const Dx<T>& dx,
                                     Blend blend = {}) {
  detail::divisive_normalization(handle, workspace, normalization_call(detail::Across::Space, lrn, x, means, dy, dx),
                                 blend);
}

template <class TX, class TM, class TDy, class T>
void divisive_normalization_backward(const Handle& handle, Workspace workspace, const LrnDescriptor& lrn,
                                     const X<TX>& x, const Means<TM>& means, const Dy<TDy>& dy, const Dx<T>& dx,
                                     const DMeans<T>& dmeans, Blend blend = {}) {
  detail::divisive_normalization(handle, workspace,
                                 normalization_call(detail::Across::Space, lrn, x, means, dy, dx, dmeans), blend);
}

}  // namespace dnncuda::csl::cudnn
