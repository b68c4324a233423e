#include "layers/ops/views.hpp"

#include <tuple>

#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Alias;
using layers::View;

/// Elements given by their places in a row-major tensor of this shape, as a view of that tensor. There is none if a
/// step along one of their axes would carry from one axis of the tensor into the next.
std::optional<View> as_view_of(const Alias& elements, const Dims& shape) {
  const Dims strides = TensorDescriptor(shape).strides();
  View view(shape);
  view.axes.clear();
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    view.start[axis] = elements.offset / strides[axis] % shape[axis];
  Dims last = view.start;
  for (int own = 0; own < elements.descriptor.rank(); ++own) {
    View::Axis& axis = view.axes.emplace_back(View::Axis{elements.descriptor.shape()[own]});
    const std::int64_t stride = elements.descriptor.strides()[own];
    if (axis.size == 1 || stride == 0) continue;
    while (strides[axis.source] > stride) ++axis.source;
    axis.step = stride / strides[axis.source];
    last[axis.source] += (axis.size - 1) * axis.step;
    if (stride % strides[axis.source] != 0 || last[axis.source] >= shape[axis.source]) return std::nullopt;
  }
  return view;
}

/// Where the slice starts, if the node takes a run along `axis` of its input, and all of the other axes.
std::optional<std::int64_t> slice_start(const Graph& graph, int node, int axis) {
  const auto* view = graph.op_at<View>(node);
  if (view == nullptr || !view->is_slice(graph.values[graph.nodes[node].inputs[0]].shape(), axis)) return std::nullopt;
  return view->start[axis];
}

}  // namespace

void collapse_views(Graph& graph) {
  constexpr int kLongestChain = 32;  // Keeps the time linear.
  const std::vector<Uses> uses = uses_of(graph);
  for (Node& last : graph.nodes) {
    if (!last.op->is_view()) continue;
    // The second of two reshapes may do without the copy that the first needs.
    if (const int first = uses[last.inputs[0]].writer; dynamic_cast<const layers::Reshape*>(last.op.get()) != nullptr &&
                                                       graph.op_at<layers::Reshape>(first) != nullptr) {
      last.inputs = graph.nodes[first].inputs;
    }
    std::optional<Alias> elements = last.op->alias(TensorDescriptor(graph.values[last.inputs[0]].shape()));
    int before = uses[last.inputs[0]].writer;
    for (int length = 0; elements && length < kLongestChain && before != kNone && graph.nodes[before].op->is_view();
         ++length) {
      const Node& node = graph.nodes[before];
      const Dims& shape = graph.values[node.inputs[0]].shape();
      // A reshape leaves the places as they are.
      if (const auto* inner = graph.op_at<View>(before)) {
        const std::optional<View> outer = as_view_of(*elements, graph.values[node.outputs[0]].shape());
        const std::optional<Alias> middle = inner->alias(TensorDescriptor(shape));
        elements = outer && middle ? outer->alias(middle->descriptor) : std::nullopt;
        if (!elements || !middle) break;
        elements->offset += middle->offset;
      }
      if (const std::optional<View> direct = as_view_of(*elements, shape)) {
        last.op = std::make_unique<View>(*direct);
        last.inputs = node.inputs;
      }
      before = uses[node.inputs[0]].writer;
    }
  }
  prune(graph);
}

void rejoin_slices(Graph& graph) {
  const std::vector<Uses> uses = uses_of(graph);
  for (Node& concat : graph.nodes) {
    const std::optional<int> axis = concat.op->concat_axis();
    if (!axis) continue;
    std::vector<ValueId> parts;
    ValueId whole = kNone;
    std::int64_t covered = 0;
    std::size_t first = 0;
    for (const ValueId part : concat.inputs) {
      parts.push_back(part);
      const std::optional<std::int64_t> start = slice_start(graph, uses[part].writer, *axis);
      const ValueId source = start ? graph.nodes[uses[part].writer].inputs[0] : kNone;
      if (start == 0) std::tie(whole, covered, first) = std::tuple(source, 0, parts.size() - 1);
      if (source != whole || start != covered) whole = kNone;
      covered += graph.values[part].shape()[*axis];
      if (whole == kNone || covered != graph.values[whole].shape()[*axis]) continue;
      parts.resize(first);
      parts.push_back(std::exchange(whole, kNone));
    }
    concat.inputs = parts;
  }
  prune(graph);
}

}  // namespace dnncuda::engine
