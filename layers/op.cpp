#include "layers/op.hpp"

#include <utility>

namespace dnncuda::layers {

Constant Constant::of(Dims shape, std::vector<float> values) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  return {std::move(shape), {owner, owner->data()}};
}

bool Epilogue::append(const Epilogue& next) {
  if (next.is_empty()) return true;
  if (!activation.is_none() || (residual && (next.residual || next.has_channel_terms()))) return false;
  if (!next.scale.empty()) {
    scale.resize(next.scale.size(), 1);
    for (std::size_t c = 0; c < scale.size(); ++c) scale[c] *= next.scale[c];
    for (std::size_t c = 0; c < shift.size(); ++c) shift[c] *= next.scale[c];
  }
  if (!next.shift.empty()) {
    shift.resize(next.shift.size(), 0);
    for (std::size_t c = 0; c < shift.size(); ++c) shift[c] += next.shift[c];
  }
  residual = residual || next.residual;
  activation = next.activation;
  return true;
}

TensorDescriptor with_pixel_pitch(const Dims& shape, std::int64_t pitch) {
  Dims wider = shape;
  wider.at(1) = pitch;
  return {shape, TensorDescriptor(wider, Layout::ChannelsLast).strides()};
}

std::optional<std::int64_t> pixel_pitch(const TensorDescriptor& tensor) {
  if (tensor.rank() < 2) return std::nullopt;
  std::int64_t pitch = tensor.shape()[1];
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis != 1 && tensor.shape()[axis] > 1) pitch = tensor.strides()[axis];
  }
  if (pitch < tensor.shape()[1] || tensor != with_pixel_pitch(tensor.shape(), pitch)) return std::nullopt;
  return pitch;
}

bool Needs::admits(const TensorDescriptor& tensor) const {
  if (strides == Strides::Pixels) return pixel_pitch(tensor).has_value();
  return strides == Strides::Any || tensor.is_dense(Layout::RowMajor);
}

void Op::require(bool holds, const char* rule, const std::vector<Dims>& inputs) const {
  if (holds) return;
  std::string shapes;
  for (const Dims& shape : inputs) shapes += (shapes.empty() ? "" : ", ") + csl::to_string(shape);
  throw csl::BadParamError(std::string(name()) + " needs " + rule + ", but got " + shapes);
}

}  // namespace dnncuda::layers
