#include "layers/ops/attention.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "layers/ops/views.hpp"
#include "modules/engine/passes/attention_match.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Attention;
using layers::Constant;
using layers::Reshape;
using layers::View;

constexpr int kLongestChain = 8;  // Of views. It keeps the time linear.

Dims joined(Dims a, const Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// The scores' axes, split so finely that every operand broadcasts along whole ones: those of the heads, and two each
/// for the first product's rows and columns.
class ScoreAxes {
 public:
  static std::optional<ScoreAxes> of(const Graph& graph, const AttentionMatch& match) {
    const Dims& scores = graph.values[graph.nodes[match.scoring].outputs[0]].shape();
    const Dims& shares = graph.values[graph.nodes[match.mixing].inputs[match.values_are_left ? 1 : 0]].shape();
    const std::int64_t columns = *(scores.end() - (match.transposes_product ? 2 : 1));
    const std::int64_t matrix = scores.back() * *(scores.end() - 2);
    // An axis is known by its stride in the dense scores.
    std::set<std::int64_t> cuts{1, columns, matrix};
    const auto cut = [&](const Dims& shape, const Dims& over, std::int64_t stride) {
      for (std::size_t axis = over.size(); axis-- > 0; stride *= over[axis]) {
        if (shape[axis] > 1) cuts.insert({stride, stride * over[axis]});
      }
    };
    for (const Dims* shape : {&scores, &shares}) {
      const Dims heads(shape->begin(), shape->end() - 2);
      cut(heads, heads, matrix);
    }
    for (const AttentionMatch::Operand& operand : match.operands) cut(operand.shape, operand.over, 1);

    Dims parts[3];  // Of the heads, the rows and the columns.
    for (auto outer = cuts.rbegin(), inner = std::next(outer); inner != cuts.rend(); outer = inner++) {
      if (*outer % *inner != 0) return std::nullopt;
      parts[(*inner < matrix ? 1 : 0) + (*inner < columns ? 1 : 0)].push_back(*outer / *inner);
    }
    if (parts[1].size() > 2 || parts[2].size() > 2) return std::nullopt;
    for (Dims* part : {&parts[1], &parts[2]}) part->insert(part->begin(), 2 - part->size(), 1);
    return ScoreAxes{parts[0], joined(parts[1], parts[2])};
  }

  /// Splits an axis of the heads, if that can give `count` heads inside it.
  void split_heads(std::int64_t count) {
    std::int64_t inside = 1;
    for (auto size = heads.end(); size != heads.begin() && heads.size() < Attention::kMostHeadAxes; inside *= *size) {
      --size;
      const std::int64_t part = count / inside;
      if (count % inside != 0 || part <= 1 || part >= *size || *size % part != 0) continue;
      *size /= part;
      heads.insert(size + 1, part);
      return;
    }
  }

  /// With 1 along the axes where it repeats.
  Dims shape_of(const AttentionMatch::Operand& operand) const {
    Dims shape = joined(heads, grid);
    std::size_t own = operand.over.size();
    std::int64_t covered = 1;
    std::int64_t stride = 1;
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
      if (*size == 1) continue;
      while (covered <= stride) covered *= operand.over[--own];
      stride *= *size;
      if (operand.shape[own] == 1) *size = 1;
    }
    return shape;
  }

  Dims heads;
  Dims grid;
};

/// The same rows, with zeros after each up to this length.
Constant with_row_length(const Constant& constant, std::int64_t length) {
  const std::int64_t element = csl::size_of(constant.type);
  const std::int64_t own = constant.shape.back();
  std::vector<std::byte> bytes(constant.size() / own * length * element);
  for (std::int64_t row = 0; row < constant.size() / own; ++row) {
    std::memcpy(&bytes[row * length * element],
                static_cast<const std::byte*>(constant.data.get()) + row * own * element, own * element);
  }
  Dims shape = constant.shape;
  shape.back() = length;
  return Constant::of(shape, std::move(bytes), constant.type);
}

/// A reshape that joins the batch with the heads, or a head with its repetitions, may need a copy. Where the node has
/// those axes apart, collapse_views() removes that reshape. `matrix` is a head's positions and depth.
void undo_joins(const Graph& graph, const std::vector<Uses>& uses, ValueId factor, const Dims& matrix,
                ScoreAxes& axes) {
  for (int length = 0; length < kLongestChain && uses[factor].writer != kNone; ++length) {
    const Node& node = graph.nodes[uses[factor].writer];
    if (node.inputs.size() != 1) return;
    factor = node.inputs[0];
    if (dynamic_cast<const Reshape*>(node.op.get()) == nullptr) continue;
    const Dims& shape = graph.values[factor].shape();
    std::int64_t inside = 1;
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
      inside *= *size;
      const std::int64_t head = inside % (matrix[0] * matrix[1]) == 0 ? matrix[0] * matrix[1] : matrix[1];
      if (inside % head == 0) axes.split_heads(inside / head);
    }
  }
}

/// A match that the node can compute.
class Fusion {
 public:
  static std::optional<Fusion> of(const Graph& graph, const std::vector<Uses>& uses, const AttentionMatch& match) {
    std::optional<ScoreAxes> axes = ScoreAxes::of(graph, match);
    if (!axes) return std::nullopt;
    const std::vector<ValueId>& factors = graph.nodes[match.scoring].inputs;
    std::vector<Factor> own{{factors[0], false}, {factors[1], true}};
    if (match.keys_are_rows != match.transposes_product) std::swap(own[0], own[1]);
    own.push_back({graph.nodes[match.mixing].inputs[match.values_are_left ? 0 : 1], match.values_are_left});
    std::vector<Dims> shapes;
    for (const Factor& factor : own) {
      const Dims& shape = graph.values[factor.value].shape();
      Dims& matrix = shapes.emplace_back(shape.end() - 2, shape.end());
      if (factor.is_transposed) std::swap(matrix[0], matrix[1]);
      undo_joins(graph, uses, factor.value, matrix, *axes);
    }
    for (Dims& shape : shapes) shape = joined(axes->heads, shape);
    if (!Attention::takes(shapes[0], shapes[1], shapes[2])) return std::nullopt;
    Fusion fusion(match, *axes, own, Attention(shapes[0], shapes[2]));
    fusion.choose_query_axis(graph, uses, shapes);
    return fusion;
  }

  /// Adds the nodes that write `result`.
  void add(Graph& graph, ValueId result) {
    op_.scale = match_->scale;
    op_.scores = match_->scores;
    op_.zeroes_undefined_rows = match_->zeroes_undefined_rows;
    if (const std::optional<Levels>& levels = match_->share_levels) {
      op_.share_step = levels->scale;
      op_.most_share_steps = levels->most();
    }
    op_.grid = axes_.grid;
    if (match_->keys_are_rows) std::rotate(op_.grid.begin(), op_.grid.begin() + 2, op_.grid.end());
    std::vector<ValueId> inputs;
    for (const Factor& factor : factors_) {
      const Dims shape = graph.values[factor.value].shape();
      const ValueId heads = graph.add(Reshape(joined(axes_.heads, {shape.end() - 2, shape.end()})), {factor.value});
      inputs.push_back(factor.is_transposed ? swap_last(graph, heads, 1) : heads);
    }
    for (const ValueId operand : add_operands(graph)) inputs.push_back(operand);
    const ValueId stored = graph.add(op_, inputs);
    graph.nodes.back().layers = match_->layers;
    const ValueId plain = graph.add(to_result(graph.values[stored].shape()), {stored});
    graph.nodes.push_back({std::make_unique<Reshape>(graph.values[result].shape()), {plain}, {result}, {}});
  }

 private:
  struct Factor {
    ValueId value;
    bool is_transposed;  ///< Whether it has a column for each position.
  };

  Fusion(const AttentionMatch& match, ScoreAxes axes, std::vector<Factor> factors, Attention op)
      : match_(&match), axes_(std::move(axes)), factors_(std::move(factors)), op_(std::move(op)) {}

  /// Swaps the last `count` axes with those before them.
  static ValueId swap_last(Graph& graph, ValueId x, std::ptrdiff_t count) {
    std::vector<int> order(graph.values[x].shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.end() - 2 * count, order.end() - count, order.end());
    return graph.add(View::permute(graph.values[x].shape(), order), {x});
  }

  /// From the node's output to the order of the second product's.
  View to_result(const Dims& stored) const {
    std::vector<int> order = op_.order(static_cast<int>(stored.size()));
    if (match_->values_are_left) std::swap(order.back(), *(order.end() - 2));
    return View::permute(stored, order);
  }

  /// Takes the order in which the views after the node get furthest without a copy, and end in a usual layout.
  void choose_query_axis(const Graph& graph, const std::vector<Uses>& uses, const std::vector<Dims>& inputs) {
    const ValueId result = graph.nodes[match_->mixing].outputs[0];
    std::pair<int, int> best{-1, op_.query_axis};
    for (; op_.query_axis >= 0; --op_.query_axis) {
      const Dims stored = op_.output_shapes(inputs)[0];
      // Before the last run of reshapes, of which only the end counts.
      std::optional<layers::Alias> before = to_result(stored).alias(TensorDescriptor(stored));
      ValueId value = result;
      for (int length = 0; before && length < kLongestChain; ++length) {
        const std::optional<layers::Alias> seen = Reshape(graph.values[value].shape()).alias(before->descriptor);
        if (seen) {
          const bool is_usual =
              seen->descriptor.is_dense(Layout::RowMajor) || seen->descriptor.is_dense(Layout::ChannelsLast);
          best = std::max(best, {2 * length + (is_usual ? 1 : 0), op_.query_axis});
        }
        if (!uses[value].has_single_reader()) break;
        const int next = uses[value].readers[0].node;
        if (graph.op_at<Reshape>(next) == nullptr) before = seen ? graph.nodes[next].op->alias(seen->descriptor) : seen;
        value = graph.nodes[next].outputs[0];
      }
    }
    op_.query_axis = best.second;
  }

  /// The kernel reads four keys' operands at once if their rows allow it, as those of small constants are made to.
  std::vector<ValueId> add_operands(Graph& graph) {
    constexpr std::int64_t kRun = 4;
    constexpr std::int64_t kMostPadded = 1 << 20;
    const auto can_pad = [&](const AttentionMatch::Operand& operand) {
      const Value& value = graph.values[operand.value];
      return axes_.shape_of(operand).back() == 1 || (value.constant && value.descriptor.size() <= kMostPadded);
    };
    const bool pads = !match_->keys_are_rows && op_.grid[2] == 1 && op_.grid[3] % kRun != 0 &&
                      std::all_of(match_->operands.begin(), match_->operands.end(), can_pad);
    if (pads) op_.grid[3] += kRun - op_.grid[3] % kRun;
    std::vector<ValueId> operands;
    for (const AttentionMatch::Operand& operand : match_->operands) {
      const Dims shape = axes_.shape_of(operand);
      const std::optional<Constant> constant = graph.values[operand.value].constant;
      const ValueId seen = pads && constant && shape.back() > 1
                               ? graph.add_constant(with_row_length(constant->reshaped(shape), op_.grid[3]))
                               : graph.add(Reshape(shape), {operand.value});
      operands.push_back(match_->keys_are_rows ? swap_last(graph, seen, 2) : seen);
    }
    return operands;
  }

  const AttentionMatch* match_;
  ScoreAxes axes_;
  std::vector<Factor> factors_;  ///< The queries, keys and values.
  Attention op_;
};

}  // namespace

void recognize_attention(Graph& graph) {
  const std::vector<Uses> uses = uses_of(graph);
  const std::vector<AttentionMatch> matches = match_attention(graph, uses);
  std::map<int, Fusion> fusions;
  for (const AttentionMatch& match : matches) {
    std::optional<Fusion> fusion = Fusion::of(graph, uses, match);
    if (!fusion) continue;
    fusions.emplace(match.mixing, std::move(*fusion));
    for (const int index : match.scalings) {
      Node& node = graph.nodes[index];
      node = {std::make_unique<Reshape>(graph.values[node.outputs[0]].shape()), {node.inputs[0]}, node.outputs, {}};
    }
  }
  int index = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto found = fusions.find(index++);
    if (found == fusions.end()) {
      graph.nodes.push_back(std::move(node));
    } else {
      found->second.add(graph, node.outputs[0]);
    }
  }
  prune(graph);
}

}  // namespace dnncuda::engine
