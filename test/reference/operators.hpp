// Softmax, LRN and divisive normalization in double, written from their formulas.
#pragma once

#include "dnncuda/csl/normalization_call.hpp"
#include "dnncuda/csl/softmax.hpp"
#include "test/reference/array.hpp"

namespace dnncuda::reference {

using csl::detail::Across;

struct Result {
  explicit Result(const Dims& shape) : value(shape), magnitude(shape) {}

  Array value;
  /// The sum of the absolute values of an element's terms. Rounding errors are relative to it.
  Array magnitude;
};

Result softmax_forward(const csl::SoftmaxDescriptor& softmax, const Array& x);
Result softmax_backward(const csl::SoftmaxDescriptor& softmax, const Array& y, const Array& dy);

struct Gradients {
  Result dx;
  Result dmeans;
};

/// Across channels this is LRN, for which the means are zeros.
Result normalize(Across across, const csl::LrnDescriptor& lrn, const Array& x, const Array& means);
Gradients normalize_backward(Across across, const csl::LrnDescriptor& lrn, const Array& x, const Array& means,
                             const Array& dy);

}  // namespace dnncuda::reference
