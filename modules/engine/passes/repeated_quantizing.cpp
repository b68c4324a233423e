// Quantizers round the result of nearly every operator, also where it has the levels of its input: after a reshape, a
// maximum or a constant factor.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/ops/pad.hpp"
#include "layers/ops/pooling.hpp"
#include "layers/ops/sampling.hpp"
#include "layers/ops/views.hpp"
#include "modules/engine/passes/passes.hpp"
#include "modules/engine/passes/quantizing.hpp"

namespace dnncuda::engine {
namespace {

using layers::Function;

/// The ends of 256 evenly spaced numbers, which are all that a tensor can hold.
struct Grid {
  static Grid between(double a, double b) { return {std::min(a, b), std::max(a, b)}; }
  static Grid of(Levels levels) {
    return between(1.0 * levels.least() * levels.scale, 1.0 * levels.most() * levels.scale);
  }

  bool operator==(const Grid& other) const { return least == other.least && most == other.most; }
  /// But for the rounding of a few operations in floats.
  bool is_near(const Grid& other) const {
    return std::abs(least - other.least) + std::abs(most - other.most) <= 1e-6 * (other.most - other.least);
  }

  std::optional<Grid> after(UnaryStep step) const {
    const double c = step.literal;
    switch (step.function) {
      case Function::Add:
        return between(least + c, most + c);
      case Function::Subtract:
        return between(least - c, most - c);
      case Function::Multiply:
        return between(least * c, most * c);
      case Function::Divide:
        return between(least / c, most / c);
      default:
        return std::nullopt;
    }
  }

  double least;
  double most;
  /// The node that rounds to it, if only views lie between and nothing else reads any of them.
  int origin = kNone;
};

bool picks_pixels(const layers::Constant& taps) {
  bool picks = taps.shape[1] == 1;
  for (std::int64_t i = 1; picks && i < taps.size(); i += 2) picks = taps.floats()[i] == 1;
  return picks;
}

class RepeatFinder {
 public:
  explicit RepeatFinder(const Graph& graph)
      : graph_(graph), uses_(uses_of(graph)), grids_(graph.values.size()), stand_ins_(graph.values.size()) {
    std::iota(stand_ins_.begin(), stand_ins_.end(), 0);
  }

  /// For each value, the one that its readers may take instead. That may have a stand-in too.
  std::vector<ValueId> run() {
    for (int index = 0; index < static_cast<int>(graph_.nodes.size()); ++index) {
      const ValueId output = graph_.nodes[index].outputs[0];
      std::optional<Grid>& grid = grids_[output] = visit(index);
      if (grid && !uses_[output].has_single_reader()) grid->origin = kNone;
    }
    return stand_ins_;
  }

 private:
  std::optional<Grid> visit(int index) {
    const Node& node = graph_.nodes[index];
    if (const std::optional<Quantized> rounded = rounded_by(graph_, uses_, index)) return round(index, *rounded);
    if (const std::optional<Levels> levels = dequantized_by(graph_, index)) return Grid::of(*levels);
    const std::optional<Grid> given = node.inputs.empty() ? std::nullopt : grids_[node.inputs[0]];
    if (!given || node.op->is_view()) return given;
    if (const std::optional<UnaryStep> step = UnaryStep::of(graph_, index)) return given->after(*step);
    const auto is_alike = [&](ValueId input) { return grids_[input] == given; };
    if (!only_selects(index) || !std::all_of(node.inputs.begin(), node.inputs.end(), is_alike)) return std::nullopt;
    return Grid::between(given->least, given->most);
  }

  /// Of two roundings to the same levels the first stays, unless a product could take the bytes of the second.
  Grid round(int index, const Quantized& rounded) {
    const Node& node = graph_.nodes[index];
    const ValueId output = node.outputs[0];
    Grid own = Grid::of(rounded.levels);
    if (uses_[node.inputs[0]].has_single_reader()) own.origin = index;
    const std::optional<Grid>& given = grids_[rounded.source];
    if (!given || !given->is_near(own) || uses_[output].is_output) return own;
    const auto& readers = uses_[output].readers;
    if (std::none_of(readers.begin(), readers.end(), [&](Uses::Reader reader) { return multiplies(reader.node); })) {
      stand_ins_[output] = rounded.source;
      return *given;
    }
    const auto first = given == own ? rounded_by(graph_, uses_, given->origin) : std::nullopt;
    if (first) stand_ins_[graph_.nodes[given->origin].outputs[0]] = first->source;
    return own;
  }

  bool only_selects(int index) const {
    if (const auto* pool = graph_.op_at<layers::Pooling>(index)) return pool->kind == layers::PoolingKind::Max;
    if (const auto* op = graph_.op_at<layers::Resample>(index))
      return picks_pixels(op->rows) && picks_pixels(op->columns);
    return graph_.nodes[index].op->concat_axis().has_value();
  }

  /// Whether the node is a convolution or GEMM, or the reshape or border of one.
  bool multiplies(int index) const {
    const Uses& after = uses_[graph_.nodes[index].outputs[0]];
    const bool prepares =
        graph_.op_at<layers::Reshape>(index) != nullptr || graph_.op_at<layers::Pad>(index) != nullptr;
    return graph_.op_at<layers::WeightedOp>(prepares && after.has_single_reader() ? after.readers[0].node : index) !=
           nullptr;
  }

  const Graph& graph_;
  std::vector<Uses> uses_;
  std::vector<std::optional<Grid>> grids_;  ///< By value.
  std::vector<ValueId> stand_ins_;
};

}  // namespace

void drop_repeated_quantizing(Graph& graph) {
  const auto holds_bytes = [](const Value& value) { return is_byte(value.type); };
  if (std::none_of(graph.values.begin(), graph.values.end(), holds_bytes)) return;
  std::vector<ValueId> stand_ins = RepeatFinder(graph).run();
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = stand_ins[input];
    stand_ins[node.outputs[0]] = stand_ins[stand_ins[node.outputs[0]]];
  }
  prune(graph);
}

}  // namespace dnncuda::engine
