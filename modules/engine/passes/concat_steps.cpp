#include <algorithm>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::ExpressionOp;

/// Keeps the graph's growth linear, and the launches few.
constexpr std::size_t kMostParts = 8;

/// The concatenation that only this node reads, if the node could work on each of its parts instead. Otherwise kNone.
int concat_before(const Graph& graph, const std::vector<Uses>& uses, int index) {
  const auto* op = graph.op_at<ExpressionOp>(index);
  if (op == nullptr || !op->is_elementwise()) return kNone;
  const Node& node = graph.nodes[index];
  const auto is_computed = [&](ValueId input) { return !graph.values[input].constant; };
  if (std::count_if(node.inputs.begin(), node.inputs.end(), is_computed) != 1) return kNone;
  const ValueId whole = *std::find_if(node.inputs.begin(), node.inputs.end(), is_computed);
  const int concat = uses[whole].writer;
  const std::optional<int> axis = concat == kNone ? std::nullopt : graph.nodes[concat].op->concat_axis();
  if (!axis || !uses[whole].has_single_reader() || graph.values[whole].shape() != op->shape) return kNone;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != whole && op->operand_shapes[i][*axis] != 1) return kNone;
  }
  return graph.nodes[concat].inputs.size() <= kMostParts ? concat : kNone;
}

bool saves_a_copy(const Graph& graph, const std::vector<Uses>& uses, int step, const Node& concat) {
  const std::vector<Uses::Reader>& readers = uses[graph.nodes[step].outputs[0]].readers;
  const auto concatenates = [&](Uses::Reader reader) { return graph.nodes[reader.node].op->concat_axis().has_value(); };
  // A part's new node takes the place of its copy, or joins the expression that writes it.
  const auto costs_no_launch = [&](ValueId part) {
    const int writer = uses[part].writer;
    const auto* before = graph.op_at<ExpressionOp>(writer);
    return writer == kNone || graph.nodes[writer].op->is_view() ||
           (before != nullptr && before->is_elementwise() && uses[part].has_single_reader());
  };
  return std::all_of(readers.begin(), readers.end(), concatenates) &&
         std::all_of(concat.inputs.begin(), concat.inputs.end(), costs_no_launch);
}

/// One part may keep a kernel, as the whole had one.
bool quantizes_in_epilogues(const Graph& graph, const std::vector<Uses>& uses, int step, const Node& concat) {
  const auto needs_kernel = [&](ValueId part) {
    return !uses[part].has_single_reader() || graph.op_at<layers::WeightedOp>(uses[part].writer) == nullptr;
  };
  // As bytes, another part could not be written in place.
  const auto is_aligned = [&](ValueId part) { return graph.values[part].shape()[1] % kAlignment == 0; };
  const std::vector<ValueId>& parts = concat.inputs;
  return layers::quantizes(graph.op_at<ExpressionOp>(step)->expression) && concat.op->concat_axis() == 1 &&
         std::count_if(parts.begin(), parts.end(), needs_kernel) <= 1 &&
         std::all_of(parts.begin(), parts.end(), is_aligned);
}

void split_steps(Graph& graph, decltype(saves_a_copy) is_worth_it) {
  const std::vector<Uses> uses = uses_of(graph);
  std::vector<int> concats(graph.nodes.size(), kNone);
  for (int index = 0; index < static_cast<int>(concats.size()); ++index) {
    const int concat = concat_before(graph, uses, index);
    if (concat != kNone && is_worth_it(graph, uses, index, graph.nodes[concat])) concats[index] = concat;
  }
  std::vector<std::size_t> places;  // Where each node stands now.
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (const int old_place = concats[places.size()]; old_place != kNone) {
      Node concat = std::exchange(graph.nodes[places[old_place]], {});
      const layers::Expression& expression = dynamic_cast<const ExpressionOp&>(*node.op).expression;
      for (ValueId& part : concat.inputs) {
        std::vector<ValueId> inputs = node.inputs;
        std::replace(inputs.begin(), inputs.end(), concat.outputs[0], part);
        part = graph.add(ExpressionOp::elementwise(expression, graph.shapes_of(inputs)), inputs);
        graph.nodes.back().layers = node.layers;
      }
      concat.outputs = node.outputs;
      node = std::move(concat);
    }
    places.push_back(graph.nodes.size());
    graph.nodes.push_back(std::move(node));
  }
  prune(graph);
}

}  // namespace

void split_steps_over_concats(Graph& graph) { split_steps(graph, saves_a_copy); }

void split_quantizing_over_concats(Graph& graph) { split_steps(graph, quantizes_in_epilogues); }

}  // namespace dnncuda::engine
