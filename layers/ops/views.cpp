#include "layers/ops/views.hpp"

#include <algorithm>

namespace dnncuda::layers {

std::vector<Dims> Reshape::output_shapes(const std::vector<Dims>& inputs) const {
  require(inputs.size() == 1 && csl::element_count(inputs[0]) == csl::element_count(shape),
          "one input with as many elements as its output", inputs);
  return {shape};
}

std::optional<Alias> Reshape::alias(const TensorDescriptor& input) const {
  // From the inside out, each new axis takes its share of a run of old axes that follow on from each other.
  Dims strides(shape.size());
  int next = input.rank() - 1;
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; left *= input.shape()[next--]) {
      if (input.shape()[next] == 1) continue;
      if (left == 1) stride = input.strides()[next];
      if (input.strides()[next] != left * stride) return std::nullopt;
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return Alias{{shape, strides}};
}

View::View(const Dims& shape) : start(shape.size(), 0) {
  for (const std::int64_t size : shape) axes.push_back({size, static_cast<int>(axes.size()), 1});
}

View View::slice(const Dims& shape, int axis, std::int64_t first, std::int64_t count) {
  View view(shape);
  view.start.at(axis) = first;
  view.axes[axis].size = count;
  return view;
}

View View::permute(const Dims& shape, const std::vector<int>& order) {
  View view(shape);
  const std::vector<Axis> plain = std::exchange(view.axes, {});
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (order.size() != shape.size() || std::count(order.begin(), order.end(), axis) != 1) {
      throw csl::BadParamError("an order must name each axis of " + csl::to_string(shape) + " once");
    }
  }
  for (const int axis : order) view.axes.push_back(plain[axis]);
  return view;
}

View View::expand(const Dims& shape, const Dims& to) {
  if (broadcast_shape({shape, to}) != to) {
    throw csl::BadParamError(csl::to_string(shape) + " does not broadcast to " + csl::to_string(to));
  }
  View view(shape);
  view.axes.insert(view.axes.begin(), to.size() - shape.size(), Axis{1});
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (view.axes[axis].size != to[axis]) view.axes[axis] = {to[axis]};
  }
  return view;
}

std::optional<std::vector<int>> View::as_permutation(const Dims& shape) const {
  std::vector<int> order;
  for (const Axis& axis : axes) {
    if (axis.step != 1 || axis.size != shape[axis.source] || std::count(order.begin(), order.end(), axis.source) != 0) {
      return std::nullopt;
    }
    order.push_back(axis.source);
  }
  return order.size() == shape.size() ? std::optional(order) : std::nullopt;
}

bool View::is_slice(const Dims& shape, int along) const {
  if (axes.size() != shape.size()) return false;
  for (int i = 0; i < static_cast<int>(shape.size()); ++i) {
    const Axis& axis = axes[i];
    if ((axis.size > 1 && (axis.source != i || axis.step != 1)) || (i != along && axis.size != shape[i])) return false;
  }
  return true;
}

bool View::is_broadcast(const Dims& shape) const {
  const int added = static_cast<int>(axes.size()) - static_cast<int>(shape.size());
  if (added < 0) return false;
  for (int source = -added; source < static_cast<int>(shape.size()); ++source) {
    const Axis& axis = axes[source + added];
    const bool repeats = axis.size == 1 || axis.step == 0;
    const bool is_whole = source >= 0 && axis.source == source && axis.step == 1 && axis.size == shape[source];
    if (source < 0 || shape[source] == 1 ? !repeats : !is_whole) return false;
  }
  return true;
}

std::vector<Dims> View::output_shapes(const std::vector<Dims>& inputs) const {
  require(inputs.size() == 1 && inputs[0].size() == start.size(), "one input with an axis for each start", inputs);
  Dims shape;
  Dims last = start;
  for (const Axis& axis : axes) {
    require(axis.size >= 1 && axis.step >= 0, "axes that are not empty and run forward", inputs);
    shape.push_back(axis.size);
    if (axis.step != 0) last.at(axis.source) += (axis.size - 1) * axis.step;
  }
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    require(start[axis] >= 0 && last[axis] < inputs[0][axis], "to stay inside its input", inputs);
  }
  return {shape};
}

std::optional<Alias> View::alias(const TensorDescriptor& input) const {
  Dims shape;
  Dims strides;
  for (const Axis& axis : axes) {
    shape.push_back(axis.size);
    strides.push_back(axis.step == 0 ? 0 : axis.step * input.strides()[axis.source]);
  }
  Alias result{{shape, strides}};
  for (std::size_t axis = 0; axis < start.size(); ++axis) result.offset += start[axis] * input.strides()[axis];
  return result;
}

}  // namespace dnncuda::layers
