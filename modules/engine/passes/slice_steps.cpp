#include <algorithm>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::ExpressionOp;
using layers::Function;

/// Keeps the work linear in the graph.
constexpr std::size_t kMostParts = 32;

/// A product's result, or what a chain of views makes of it.
struct Part {
  bool overlaps(const Part& other) const { return first < other.end && other.first < end; }

  ValueId value;
  /// It has no channels but these.
  std::int64_t first;
  std::int64_t end;
  /// Where it would lie if the result were channels-last, unless that needs a copy.
  std::optional<layers::Alias> place;
};

Part part_after(const Node& view, const Part& from, std::int64_t channels) {
  Part part{view.outputs[0], from.first, from.end, from.place ? view.op->alias(from.place->descriptor) : std::nullopt};
  if (!part.place || !from.place) return part;
  part.place->offset += from.place->offset;
  const TensorDescriptor& seen = part.place->descriptor;
  const std::int64_t first = part.place->offset % channels;
  std::int64_t end = first + 1;
  for (int axis = 0; axis < seen.rank(); ++axis) end += (seen.shape()[axis] - 1) * (seen.strides()[axis] % channels);
  const auto goes_back = [](std::int64_t stride) { return stride < 0; };
  if (end > channels || std::any_of(seen.strides().begin(), seen.strides().end(), goes_back)) return part;
  return {part.value, first, end, part.place};
}

/// Those that anything but a view reads. Empty if there are too many.
std::vector<Part> parts_of(const Graph& graph, const std::vector<Uses>& uses, ValueId whole) {
  const Dims& shape = graph.values[whole].shape();
  std::vector<Part> all{{whole, 0, shape[1], layers::Alias{TensorDescriptor(shape, Layout::ChannelsLast)}}};
  std::vector<Part> read;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Uses& own = uses[all[i].value];
    if (all.size() + own.readers.size() > kMostParts) return {};
    bool is_read = own.is_output;
    for (const Uses::Reader reader : own.readers) {
      const Node& node = graph.nodes[reader.node];
      if (node.op->is_view()) all.push_back(part_after(node, all[i], shape[1]));
      is_read = is_read || !node.op->is_view();
    }
    if (is_read) read.push_back(all[i]);
  }
  return read;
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
bool append_for_channels(Graph& graph, int host, const Part& part, const Expression& steps) {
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
  std::fill(terms.begin() + part.first, terms.begin() + part.end, 1.0F);
  node.inputs.push_back(graph.add_constant(layers::Constant::of(shape, std::move(terms))));
  return true;
}

}  // namespace

void fuse_quantizing_of_slices(Graph& graph) {
  const std::vector<Uses> uses = uses_of(graph);
  for (int host = 0; host < static_cast<int>(graph.nodes.size()); ++host) {
    if (graph.op_at<layers::WeightedOp>(host) == nullptr) continue;
    const ValueId whole = graph.nodes[host].outputs[0];
    const std::vector<Part> parts = parts_of(graph, uses, whole);
    for (const Part& part : parts) {
      const int next = requantizer_of(graph, uses[part.value], graph.values[part.value].shape());
      const auto shares = [&](const Part& other) { return other.value != part.value && other.overlaps(part); };
      if (next == kNone || std::any_of(parts.begin(), parts.end(), shares) ||
          !append_for_channels(graph, host, part, graph.op_at<ExpressionOp>(next)->expression)) {
        continue;
      }
      const Node fused = std::exchange(graph.nodes[next], {});
      Node& writer = graph.nodes[uses[part.value].writer];
      writer.outputs = fused.outputs;
      writer.layers.insert(writer.layers.end(), fused.layers.begin(), fused.layers.end());
    }
  }
  prune(graph);
}

}  // namespace dnncuda::engine
