#include "modules/onnx/fold.hpp"

#include <algorithm>
#include <cstring>

#include "layers/ops/concat.hpp"
#include "layers/ops/indexed.hpp"
#include "layers/ops/inner_product.hpp"
#include "layers/ops/pad.hpp"
#include "layers/ops/scan.hpp"
#include "layers/ops/views.hpp"
#include "modules/onnx/tensors.hpp"

namespace dnncuda::onnx {
namespace {

using csl::TensorDescriptor;
using Constants = std::vector<Constant>;

/// A result may be this large even if its inputs are smaller. Beyond it, a broadcast is better left to the kernels.
constexpr std::int64_t kMostGrownElements = 1 << 20;
/// Results up to this size are not worth sharing, and inputs up to it are compared by their values.
constexpr std::int64_t kFewElements = 256;
constexpr std::int64_t kMostMultiplyAdds = 1 << 24;

void move_element(const Writable& to, std::int64_t place, const Constant& from, std::int64_t source) {
  const auto move = [&](auto size) {
    std::memcpy(static_cast<char*>(to.data) + place * size, static_cast<const char*>(from.data.get()) + source * size,
                size);
  };
  const std::size_t size = csl::size_of(from.type);
  size == 4 ? move(std::integral_constant<std::size_t, 4>()) : move(size);
}

/// Writes all of `part` into the box of `to` that begins at `start`.
void place(const Writable& to, const Dims& start, const Constant& part) {
  const Dims strides = TensorDescriptor(to.constant.shape).strides();
  std::int64_t first = 0;
  for (std::size_t axis = 0; axis < start.size(); ++axis) first += start[axis] * strides[axis];
  Offsets places({part.shape, strides}, part.shape);
  for (std::int64_t i = 0, count = part.size(); i < count; ++i) move_element(to, first + places.next(), part, i);
}

Constant viewed(const layers::View& view, const Constant& x) {
  const layers::Alias alias = view.alias(TensorDescriptor(x.shape)).value_or(layers::Alias{TensorDescriptor(x.shape)});
  const Writable y(alias.descriptor.shape(), x.type);
  Offsets sources(alias.descriptor, y.constant.shape);
  for (std::int64_t i = 0; i < alias.descriptor.size(); ++i) move_element(y, i, x, alias.offset + sources.next());
  return y.constant;
}

Constant joined(int axis, const Constants& parts, const Dims& shape) {
  const Writable y(shape, parts[0].type);
  Dims start(shape.size());
  for (const Constant& part : parts) {
    place(y, start, part);
    start[axis] += part.shape[axis];
  }
  return y.constant;
}

Constant padded(const layers::Pad& pad, const Constant& x, const Dims& shape) {
  const Constant filling = evaluate(layers::ExpressionOp::elementwise(pad.filling(x.type), {}), {});
  const Writable y(shape, x.type);
  for (std::int64_t i = 0, count = y.constant.size(); i < count; ++i) move_element(y, i, filling, 0);
  place(y, pad.before, x);
  return y.constant;
}

/// Calls `visit` with each place in `shape`, and the place in x that its index names.
template <class Visit>
void for_each_index(int axis, const Dims& x, const Constant& indexes, const Dims& shape, const Visit& visit) {
  Dims strides = TensorDescriptor(x).strides();
  const std::int64_t step = std::exchange(strides[axis], 0);
  Offsets rows({x, strides}, shape);
  Offsets places(TensorDescriptor(indexes.shape), shape);
  for (std::int64_t i = 0, count = csl::element_count(shape); i < count; ++i) {
    const std::int64_t index = indexes.integer(places.next());
    if (index < -x[axis] || index >= x[axis]) throw BadModel("the index " + std::to_string(index) + " is out of range");
    visit(i, rows.next() + (index < 0 ? index + x[axis] : index) * step);
  }
}

Constant gathered(int axis, const Constants& in, const Dims& shape) {
  const Writable y(shape, in[0].type);
  for_each_index(axis, in[0].shape, in[1], shape,
                 [&](std::int64_t to, std::int64_t from) { move_element(y, to, in[0], from); });
  return y.constant;
}

Constant scattered(int axis, const Constants& in) {
  const Writable y(in[0].shape, in[0].type);
  place(y, Dims(in[0].shape.size()), in[0]);
  for_each_index(axis, in[0].shape, in[1], in[2].shape,
                 [&](std::int64_t from, std::int64_t to) { move_element(y, to, in[2], from); });
  return y.constant;
}

Constant summed_along(const layers::Scan& op, const Constant& x) {
  const Writable y(x.shape, x.type);
  const std::int64_t length = x.shape[op.axis];
  const std::int64_t step = csl::element_count({x.shape.begin() + op.axis + 1, x.shape.end()});
  for (std::int64_t row = 0, rows = x.size() / length; row < rows; ++row) {
    const auto walk = [&](auto sum, const auto& read, const auto& write) {
      for (std::int64_t i = 0; i < length; ++i) {
        const std::int64_t at = (row / step * length + (op.how.reverse ? length - 1 - i : i)) * step + row % step;
        const auto before = std::exchange(sum, sum + read(at));
        write(at, op.how.exclusive ? before : sum);
      }
    };
    if (x.type == DataType::Float) {
      walk(
          0.0, [&](std::int64_t at) { return x.floats()[at]; },
          [&](std::int64_t at, double sum) { y.floats()[at] = static_cast<float>(sum); });
    } else {
      walk(
          std::uint64_t{0}, [&](std::int64_t at) { return x.integer(at); },
          [&](std::int64_t at, std::uint64_t sum) { y.set_integer(at, static_cast<std::int64_t>(sum)); });
    }
  }
  return y.constant;
}

Constant multiplied(const layers::InnerProduct& op, const Constant& x, const Dims& shape) {
  const Writable y(shape, DataType::Float);
  const std::int64_t depth = x.shape[1];
  const Dims strides = TensorDescriptor(op.weights.shape).strides();
  for (std::int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    const float* row = x.floats() + i / shape[1] * depth;
    const float* column = op.weights.floats() + i % shape[1] * strides[op.output_axis];
    double sum = 0;
    for (std::int64_t k = 0; k < depth; ++k) sum += double{row[k]} * column[k * strides[1 - op.output_axis]];
    y.floats()[i] = static_cast<float>(sum);
  }
  return y.constant;
}

/// How a node is computed, and the numbers that tell it from others of its kind.
struct Recipe {
  std::function<Constant()> make;
  Dims parameters = {};
  std::optional<Constant> weights = {};
};

Recipe recipe_for(const layers::Op& op, const Constants& in, const Dims& shape) {
  if (const auto* view = dynamic_cast<const layers::View*>(&op)) {
    Dims parameters = view->start;
    for (const layers::View::Axis& axis : view->axes) parameters.insert(parameters.end(), {axis.source, axis.step});
    return {[&, view] { return viewed(*view, in[0]); }, parameters};
  }
  if (const auto* expression = dynamic_cast<const layers::ExpressionOp*>(&op);
      expression && can_evaluate(*expression)) {
    Dims parameters{expression->expression.result()};
    for (const csl::nn::Instruction& step : expression->expression.code()) {
      parameters.insert(parameters.end(), {static_cast<int>(step.function), static_cast<int>(step.type), step.number});
      parameters.insert(parameters.end(), step.operands.begin(), step.operands.end());
    }
    return {[&, expression] { return evaluate(*expression, in); }, parameters};
  }
  if (const auto* concat = dynamic_cast<const layers::Concat*>(&op))
    return {[&, concat] { return joined(concat->axis, in, shape); }, {concat->axis}};
  if (const auto* pad = dynamic_cast<const layers::Pad*>(&op))
    return {[&, pad] { return padded(*pad, in[0], shape); }, pad->before, pad->value};
  if (const auto* gather = dynamic_cast<const layers::Gather*>(&op))
    return {[&, gather] { return gathered(gather->axis, in, shape); }, {gather->axis}};
  if (const auto* scatter = dynamic_cast<const layers::Scatter*>(&op);
      scatter && scatter->combine == layers::Combine::Replace)
    return {[&, scatter] { return scattered(scatter->axis, in); }, {scatter->axis}};
  if (const auto* scan = dynamic_cast<const layers::Scan*>(&op); scan && scan->how.combine == layers::Combine::Add)
    return {[&, scan] { return summed_along(*scan, in[0]); }, {scan->axis, scan->how.exclusive, scan->how.reverse}};
  const auto* product = dynamic_cast<const layers::InnerProduct*>(&op);
  if (product != nullptr && product->weights.size() <= kMostMultiplyAdds / shape[0])
    return {[&, product] { return multiplied(*product, in[0], shape); }, {product->output_axis}, product->weights};
  return {};
}

}  // namespace

Offsets::Offsets(const TensorDescriptor& tensor, const Dims& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const std::int64_t stride = tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis];
    if (!axes_.empty() && stride == axes_.back().stride * axes_.back().size) {
      axes_.back().size *= shape[axis];
    } else {
      axes_.push_back({shape[axis], stride});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 0});
}

void Folder::begin_plan() {
  elements_left_ = elements_per_plan_;
  for (auto entry = derived_.begin(); entry != derived_.end();)
    entry = entry->second.expired() ? derived_.erase(entry) : std::next(entry);
}

bool Folder::spend(std::int64_t elements) {
  if (elements > kFewElements && elements > elements_left_) return false;
  elements_left_ -= elements;
  return true;
}

std::optional<Constant> Folder::fold(const engine::Graph& graph, const engine::Node& node) {
  Constants inputs;
  std::int64_t given = 0;
  for (const engine::ValueId id : node.inputs) {
    const std::optional<Constant>& input = graph.values[id].constant;
    if (!input) return std::nullopt;
    given += inputs.emplace_back(*input).size();
  }
  const Dims& shape = graph.values[node.outputs[0]].shape();
  const std::int64_t count = csl::element_count(shape);
  const Recipe recipe = recipe_for(*node.op, inputs, shape);
  const std::int64_t work = node.op->is_view() || node.op->checks_indexes() ? count : std::max(count, given);
  if (!recipe.make || count > std::max(given, kMostGrownElements) || !spend(work)) return std::nullopt;
  if (count <= kFewElements) return recipe.make();
  Constants all = inputs;
  if (recipe.weights) all.push_back(*recipe.weights);
  return derive(node.op->name() + csl::to_string(shape) + " " + csl::to_string(recipe.parameters), all, recipe.make);
}

Constant Folder::derive(std::string recipe, const Constants& inputs, const std::function<Constant()>& make) {
  for (const Constant& input : inputs) {
    recipe += std::string(" ") + csl::traits_of(input.type).name + csl::to_string(input.shape) + " ";
    if (input.size() > kFewElements) {
      recipe += std::to_string(reinterpret_cast<std::uintptr_t>(input.data.get()));
    } else {
      recipe.append(static_cast<const char*>(input.data.get()), bytes_of(input.shape, input.type));
    }
  }
  std::weak_ptr<const Derived>& entry = derived_[recipe];
  std::shared_ptr<const Derived> derived = entry.lock();
  if (!derived) entry = derived = std::make_shared<const Derived>(Derived{make(), inputs});
  return {derived->result.shape, {derived, derived->result.data.get()}, derived->result.type};
}

}  // namespace dnncuda::onnx
