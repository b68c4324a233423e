// What the GPU tests of softmax and of the normalizations share.
#pragma once

#include <cmath>
#include <optional>

#include "test/support/gpu.hpp"

namespace dnncuda::test {

/// Where an operand lies: its strides, and how many elements past a 16-byte boundary it starts.
struct Storage {
  std::optional<TensorDescriptor> descriptor;  ///< Row-major if not set.
  int offset = 0;
};

inline TestTensor allocate(DataType type, const Dims& shape, const Storage& storage, TestTensor::Guards guards) {
  return {type, storage.descriptor.value_or(TensorDescriptor(shape)), storage.offset, guards};
}

inline std::ostream& operator<<(std::ostream& out, const Storage& storage) {
  return out << " [" << (storage.descriptor ? csl::to_string(storage.descriptor->strides()) : "dense") << " +"
             << storage.offset << "]";
}

inline Storage random_storage(Random& random, const Dims& shape) {
  const int kind = random.integer(0, 3);
  const TensorDescriptor dense(shape, kind == 0 ? Layout::ChannelsLast : Layout::RowMajor);
  return {kind == 3 ? random.strides_for(shape) : dense, random.coin() ? 0 : random.integer(1, 7)};
}

const csl::Blend kMixing{csl::ResultScale(-0.75), csl::PriorScale(0.5)};

inline reference::Result blended(reference::Result result, csl::Blend blend, const Array& prior) {
  for (std::int64_t i = 0; i < prior.size(); ++i) {
    const double kept = blend.prior_scale.value == 0 ? 0 : blend.prior_scale.value * prior[i];
    result.value[i] = blend.result_scale.value * result.value[i] + kept;
    result.magnitude[i] = std::abs(blend.result_scale.value) * result.magnitude[i] + std::abs(kept);
  }
  return result;
}

/// The arithmetic's own error, relative to the sum of an element's terms. Half computes in float.
inline double tolerance_of(DataType type) { return type == DataType::Double ? 1e-13 : 1e-5; }

/// cuDNN rounds more often than CSL, so the two are compared in the L2 norm.
inline double cudnn_tolerance_of(DataType type) {
  if (type == DataType::Half) return 5e-3;
  return type == DataType::Float ? 1e-5 : 1e-12;
}

/// The current GPU without what only Hopper has.
inline csl::Capabilities portable_capabilities() {
  csl::Capabilities gpu;
  gpu.multiprocessors = csl::capabilities_of(csl::current_device()).multiprocessors;
  return gpu;
}

/// The last `count` halves of a tensor on the GPU.
inline Array tail_of(const csl::Tensor<csl::Half>& tensor, std::int64_t count) {
  std::vector<csl::Half> halves(count);
  csl::copy(stream(), halves.data(), tensor.data() + (tensor.descriptor().size() - count), count);
  stream().synchronize();
  return reference::read({halves.data(), DataType::Half, TensorDescriptor({count})});
}

}  // namespace dnncuda::test
