#include <algorithm>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/views.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::ExpressionOp;
using layers::Function;

/// Keeps the work linear in the graph.
constexpr std::size_t kMostSlices = 8;

/// A run of channels, and the node that takes it.
struct Slice {
  bool overlaps(const Slice& other) const { return first < other.end && other.first < end; }

  int node;
  std::int64_t first;
  std::int64_t end;
};

/// Empty unless slices of its channels are all that read the value.
std::vector<Slice> slices_of(const Graph& graph, const Uses& uses, const Dims& shape) {
  if (uses.is_output || uses.readers.size() > kMostSlices) return {};
  std::vector<Slice> slices;
  for (const Uses::Reader reader : uses.readers) {
    const auto* view = graph.op_at<layers::View>(reader.node);
    if (view == nullptr || !view->is_slice(shape, 1)) return {};
    slices.push_back({reader.node, view->start[1], view->start[1] + view->axes[1].size});
  }
  return slices;
}

/// The node that alone reads the value, if it takes nothing else, quantizes it and gives floats again. Otherwise kNone.
int requantizer_of(const Graph& graph, const Uses& uses, const Dims& shape) {
  const int node = uses.has_single_reader() ? uses.readers[0].node : kNone;
  const auto* op = graph.op_at<ExpressionOp>(node);
  const bool matches = op != nullptr && op->is_elementwise() && graph.nodes[node].inputs.size() == 1 &&
                       op->shape == shape && layers::quantizes(op->expression) &&
                       op->expression.last().type == DataType::Float;
  return matches ? node : kNone;
}

/// Fails if the epilogue would grow too long.
bool append_for_channels(Graph& graph, int host, const Slice& slice, const Expression& steps) {
  auto& op = *graph.op_at<layers::WeightedOp>(host);
  Node& node = graph.nodes[host];
  Expression epilogue = op.epilogue;
  const int plain = epilogue.result();
  const int stepped = epilogue.splice(steps, {plain});
  const int mask = epilogue.input(static_cast<int>(node.inputs.size() - op.own_inputs()) + 1);
  epilogue.apply(Function::Select, {mask, stepped, plain});
  if (epilogue.size() > Expression::kMostInstructions || epilogue.input_count() > Expression::kMostInputs) return false;
  op.epilogue = epilogue;

  const Dims whole = graph.values[node.outputs[0]].shape();
  Dims shape(whole.size(), 1);
  shape[1] = whole[1];
  std::vector<float> terms(shape[1]);
  std::fill(terms.begin() + slice.first, terms.begin() + slice.end, 1.0F);
  node.inputs.push_back(graph.add_constant(layers::Constant::of(shape, std::move(terms))));
  return true;
}

}  // namespace

void fuse_quantizing_of_slices(Graph& graph) {
  const std::vector<Uses> uses = uses_of(graph);
  for (int host = 0; host < static_cast<int>(graph.nodes.size()); ++host) {
    if (graph.op_at<layers::WeightedOp>(host) == nullptr) continue;
    const ValueId whole = graph.nodes[host].outputs[0];
    const std::vector<Slice> slices = slices_of(graph, uses[whole], graph.values[whole].shape());
    for (const Slice& slice : slices) {
      Node& view = graph.nodes[slice.node];
      const int next = requantizer_of(graph, uses[view.outputs[0]], graph.values[view.outputs[0]].shape());
      const auto shares = [&](const Slice& other) { return other.node != slice.node && other.overlaps(slice); };
      if (next == kNone || std::any_of(slices.begin(), slices.end(), shares) ||
          !append_for_channels(graph, host, slice, graph.op_at<ExpressionOp>(next)->expression)) {
        continue;
      }
      const Node fused = std::exchange(graph.nodes[next], {});
      view.outputs = fused.outputs;
      view.layers.insert(view.layers.end(), fused.layers.begin(), fused.layers.end());
    }
  }
  prune(graph);
}

}  // namespace dnncuda::engine
