#include "test/reference/array.hpp"

namespace dnncuda::reference {
namespace {

template <class Body>
void with_elements(const AnyTensor& tensor, Body body) {
  if (tensor.type == csl::DataType::Half) return body(static_cast<csl::Half*>(tensor.data));
  if (tensor.type == csl::DataType::Float) return body(static_cast<float*>(tensor.data));
  body(static_cast<double*>(tensor.data));
}

}  // namespace

Array read(const AnyTensor& tensor) {
  Array array(tensor.shape());
  with_elements(tensor, [&](const auto* data) {
    using Scalar = csl::ScalarOf<std::remove_pointer_t<decltype(data)>>;
    for_each_offset(tensor.descriptor, [&](auto i, auto offset) { array[i] = static_cast<Scalar>(data[offset]); });
  });
  return array;
}

void write(const AnyTensor& tensor, const Array& array) {
  if (array.shape != tensor.shape()) {
    throw csl::BadParamError(csl::to_string(array.shape) + " does not fit " + csl::to_string(tensor.shape()));
  }
  with_elements(tensor, [&](auto* data) {
    using Scalar = csl::ScalarOf<std::remove_pointer_t<decltype(data)>>;
    for_each_offset(tensor.descriptor, [&](auto i, auto offset) { data[offset] = static_cast<Scalar>(array[i]); });
  });
}

Array rounded(Array array, csl::DataType type) {
  if (type == csl::DataType::Double) return array;
  for (double& value : array.values) {
    const auto narrow = static_cast<float>(value);
    value = type == csl::DataType::Half ? static_cast<float>(csl::Half(narrow)) : narrow;
  }
  return array;
}

std::int64_t size_between(const Dims& shape, int first, int end) {
  return csl::element_count({shape.begin() + first, shape.begin() + end});
}

}  // namespace dnncuda::reference
