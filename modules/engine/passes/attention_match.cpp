#include "modules/engine/passes/attention_match.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "layers/ops/expression.hpp"
#include "layers/ops/matmul.hpp"
#include "layers/ops/softmax.hpp"
#include "layers/ops/views.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::ExpressionOp;
using layers::Function;

constexpr std::size_t kLongestChain = 32;  // Keeps the time linear.

/// The rows and columns of each matrix.
Dims matrix_of(const Dims& shape) { return {shape.end() - std::min<std::ptrdiff_t>(shape.size(), 2), shape.end()}; }

/// Goes back past roundings to a narrower float, which shares can do without, and the factors of 1 that come with them.
int before_rounding(const Expression& e, int index) {
  const auto [x, factor, none] = e[index].operands;
  const bool rounds = e[index].function == Function::Cast && csl::is_floating(e[index].type);
  return rounds || (e[index].function == Function::Multiply && e.float_literal(factor) == 1.0F) ? before_rounding(e, x)
                                                                                                : index;
}

bool is_share(const Expression& e, int index) { return e.is_input(before_rounding(e, index), 0); }

/// True if the instruction tests that a share is a number, and false if it tests that it is NaN.
std::optional<bool> tests_for_number(const Expression& e, int index) {
  auto [a, b, none] = e[index].operands;
  if (e[index].function == Function::Cast && !csl::is_floating(e[index].type)) return tests_for_number(e, a);
  if (e[index].function != Function::Equal && e[index].function != Function::Xor) return std::nullopt;
  if (e[index].function == Function::Equal && a == b && is_share(e, a)) return true;
  if (e[a].function == Function::Literal) std::swap(a, b);
  if (e[b].function != Function::Literal || csl::is_floating(e[b].type)) return std::nullopt;
  const std::optional<bool> inner = tests_for_number(e, a);
  if (!inner || e[b].number != (e[index].function == Function::Xor ? 1 : 0)) return std::nullopt;
  return !*inner;
}

bool replaces_nan_by_zero(const Expression& e) {
  const int index = before_rounding(e, e.result());
  const auto [test, yes, no] = e[index].operands;

  const std::optional<bool> for_number =
      e[index].function == Function::Select ? tests_for_number(e, test) : std::nullopt;
  return for_number && is_share(e, *for_number ? yes : no) && e.float_literal(*for_number ? no : yes) == 0.0F;
}

class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<Uses>& uses) : graph_(graph), uses_(uses) {}

  std::optional<AttentionMatch> match(int scoring) const {
    AttentionMatch found;
    found.scoring = scoring;
    take_layers(found, scoring);
    Dims matrix = matrix_of(shape_of(output_of(scoring)));
    std::optional<Uses::Reader> end = follow(found, output_of(scoring));
    if (end && found.scores.is_identity() && transposes(end->node, matrix)) {
      found.transposes_product = true;
      std::swap(matrix[0], matrix[1]);
      end = follow(found, output_of(end->node));
    }
    const auto* softmax = end ? graph_.op_at<layers::Softmax>(end->node) : nullptr;
    if (!end || softmax == nullptr || softmax->form != layers::Softmax::Form::Plain) return std::nullopt;
    take_layers(found, end->node);

    const Dims& shape = shape_of(output_of(end->node));
    const Dims row{shape[softmax->axis], csl::element_count({shape.begin() + softmax->axis + 1, shape.end()})};
    found.keys_are_rows = row != Dims{matrix[1], 1};
    if ((found.keys_are_rows && row != matrix) || !find_mixing(found, output_of(end->node), matrix))
      return std::nullopt;
    for (const ValueId factor : graph_.nodes[scoring].inputs) take_scalings(found, factor);
    take_layers(found, found.mixing);
    return found;
  }

 private:
  ValueId output_of(int node) const { return graph_.nodes[node].outputs[0]; }
  const Dims& shape_of(ValueId value) const { return graph_.values[value].shape(); }

  void take_layers(AttentionMatch& match, int node) const {
    const std::vector<int>& layers = graph_.nodes[node].layers;
    match.layers.insert(match.layers.end(), layers.begin(), layers.end());
  }

  /// Whether the node is a view with the same elements in the same order.
  bool keeps_order(int index) const {
    const Node& node = graph_.nodes[index];
    if (!node.op->is_view()) return false;
    const TensorDescriptor input(shape_of(node.inputs[0]));
    const std::optional<layers::Alias> alias = node.op->alias(input);
    return alias && alias->descriptor.size() == input.size() && alias->descriptor.is_dense(Layout::RowMajor);
  }

  bool transposes(int node, const Dims& matrix) const {
    const auto* view = graph_.op_at<layers::View>(node);
    const Dims& shape = shape_of(graph_.nodes[node].inputs[0]);
    auto order = view != nullptr && matrix_of(shape) == matrix ? view->as_permutation(shape) : std::nullopt;
    if (!order) return false;
    std::swap(order->back(), *(order->end() - 2));
    return std::is_sorted(order->begin(), order->end());
  }

  /// Takes the node into the scale, if it multiplies a tensor of floats by one number.
  bool take_factor(AttentionMatch& match, int node) const {
    const auto* op = graph_.op_at<ExpressionOp>(node);
    if (op == nullptr || !op->is_elementwise()) return false;
    const Function function = op->expression.last().function;
    auto [x, number, none] = op->expression.last().operands;
    if (function != Function::Multiply && function != Function::Divide) return false;
    if (function == Function::Multiply && op->expression.is_input(number, 0)) std::swap(x, number);
    const std::optional<float> factor = op->expression.float_literal(number);
    if (!factor || !op->expression.is_input(x, 0) ||
        csl::element_count(shape_of(graph_.nodes[node].inputs[0])) != csl::element_count(op->shape)) {
      return false;
    }
    const float scale = function == Function::Multiply ? match.scale * *factor : match.scale / *factor;
    if (!std::isnormal(scale)) return false;
    match.scale = scale;
    return true;
  }

  /// Whether the node only adds zeros to this input, as exporters make it do where a model has no mask.
  bool adds_zeros(const Node& node, std::size_t input) const {
    const auto* op = dynamic_cast<const ExpressionOp*>(node.op.get());
    if (op == nullptr || !op->is_elementwise() || op->expression.last().function != Function::Add ||
        node.inputs.size() != 2 || op->expression.size() != 3 || shape_of(node.inputs[input]) != op->shape) {
      return false;
    }
    const std::optional<layers::Constant>& terms = graph_.values[node.inputs[1 - input]].constant;
    return terms && terms->type == DataType::Float &&
           std::all_of(terms->floats(), terms->floats() + terms->size(), [](float term) { return term == 0; });
  }

  /// Goes back through views, as long as nothing else reads them.
  void take_scalings(AttentionMatch& match, ValueId value) const {
    for (std::size_t length = 0; length < kLongestChain && uses_[value].has_single_reader(); ++length) {
      const int writer = uses_[value].writer;
      if (take_factor(match, writer)) {
        match.scalings.push_back(writer);
        take_layers(match, writer);
      } else if (writer == kNone || !graph_.nodes[writer].op->is_view()) {
        return;
      }
      value = graph_.nodes[writer].inputs[0];
    }
  }

  /// If nothing reads the value but its quantizing and dequantizing, moves it to their result.
  std::optional<Levels> take_rounding(AttentionMatch& match, ValueId& value) const {
    constexpr std::size_t kMostPieces = 5;
    std::vector<int> pieces;
    for (ValueId last = value; pieces.size() < kMostPieces && uses_[last].has_single_reader();) {
      last = output_of(pieces.emplace_back(uses_[last].readers[0].node));
      const std::optional<Quantized> rounded = rounded_by(graph_, uses_, pieces.back());
      if (!rounded || rounded->source != value) continue;
      for (const int piece : pieces) take_layers(match, piece);
      value = last;
      return rounded->levels;
    }
    return std::nullopt;
  }

  /// Gathers the element-wise nodes and reshapes after `start` into the match's scale and scores. Returns the one
  /// other node that they all lead to.
  std::optional<Uses::Reader> follow(AttentionMatch& match, ValueId start) const {
    std::map<ValueId, int> instructions{{start, 0}};
    std::set<std::pair<int, std::size_t>> readers;
    for (ValueId value = start; !uses_[value].is_output && instructions.size() < kLongestChain;) {
      const int plain = instructions[value];
      if (const std::optional<Levels> levels = take_rounding(match, value)) {
        instructions[value] = match.scores.splice(rounding_to(*levels), {plain});
        continue;
      }
      for (const Uses::Reader& reader : uses_[value].readers) readers.emplace(reader.node, reader.input);
      if (readers.empty()) break;
      const auto [index, input] = *readers.begin();
      const bool is_alone = readers.size() == 1;
      readers.erase(readers.begin(), readers.lower_bound({index + 1, 0}));
      const Node& node = graph_.nodes[index];
      const auto* op = graph_.op_at<ExpressionOp>(index);
      value = output_of(index);
      const bool changes_nothing = keeps_order(index) || (is_alone && adds_zeros(node, input));
      if (changes_nothing || (is_alone && match.scores.is_identity() && take_factor(match, index))) {
        instructions[value] = instructions[node.inputs[input]];
      } else if (op != nullptr && op->is_elementwise() &&
                 csl::element_count(op->shape) == csl::element_count(shape_of(start))) {
        instructions[value] = splice(match, node, *op, instructions);
      } else {
        const bool fits = match.scores.size() + 2 <= Expression::kMostInstructions &&
                          match.scores.input_count() <= Expression::kMostInputs;
        return is_alone && fits ? std::optional(Uses::Reader{index, input}) : std::nullopt;
      }
      if (op != nullptr) take_layers(match, index);
    }
    return std::nullopt;
  }

  int splice(AttentionMatch& match, const Node& node, const ExpressionOp& op,
             const std::map<ValueId, int>& instructions) const {
    std::vector<int> arguments;
    for (const ValueId input : node.inputs) {
      if (const auto known = instructions.find(input); known != instructions.end()) {
        arguments.push_back(known->second);
      } else {
        match.operands.push_back({input, op.operand_shapes[arguments.size()], op.shape});
        arguments.push_back(match.scores.input(static_cast<int>(match.operands.size()), graph_.values[input].type));
      }
    }
    return match.scores.splice(op.expression, arguments);
  }

  /// From the softmax to the second product, past quantizing, transposes and the replacement of NaN.
  bool find_mixing(AttentionMatch& match, ValueId shares, Dims matrix) const {
    if (const std::optional<Levels> levels = match.share_levels = take_rounding(match, shares)) {
      if (levels->scale < 0 || levels->least() > 0 || levels->most() < 0) return false;
    }
    bool keys_are_rows = match.keys_are_rows;
    for (std::size_t length = 0; length < kLongestChain; ++length) {
      AttentionMatch steps;
      const std::optional<Uses::Reader> end = follow(steps, shares);
      const bool zeroes = replaces_nan_by_zero(steps.scores);
      if (!end || steps.scale != 1 || !(zeroes || is_share(steps.scores, steps.scores.result()))) return false;
      match.zeroes_undefined_rows = match.zeroes_undefined_rows || zeroes;
      match.layers.insert(match.layers.end(), steps.layers.begin(), steps.layers.end());
      if (graph_.op_at<layers::MatMul>(end->node) != nullptr) {
        match.mixing = end->node;
        match.values_are_left = end->input == 1;
        const bool is_in_order = match.values_are_left == keys_are_rows;
        if (!is_in_order) std::swap(matrix[0], matrix[1]);
        // The transpose of a vector is only a reshape.
        return (is_in_order || matrix[0] == 1 || matrix[1] == 1) &&
               matrix_of(shape_of(graph_.nodes[end->node].inputs[end->input])) == matrix;
      }
      if (!transposes(end->node, matrix)) return false;
      std::swap(matrix[0], matrix[1]);
      keys_are_rows = !keys_are_rows;
      shares = output_of(end->node);
    }
    return false;
  }

  const Graph& graph_;
  const std::vector<Uses>& uses_;
};

}  // namespace

std::vector<AttentionMatch> match_attention(const Graph& graph, const std::vector<Uses>& uses) {
  const Matcher matcher(graph, uses);
  std::vector<AttentionMatch> matches;
  std::vector<bool> is_taken(graph.nodes.size());
  for (int node = 0; node < static_cast<int>(graph.nodes.size()); ++node) {
    if (is_taken[node] || graph.op_at<layers::MatMul>(node) == nullptr) continue;
    std::optional<AttentionMatch> match = matcher.match(node);
    if (!match || is_taken[match->mixing]) continue;
    is_taken[match->mixing] = true;
    matches.push_back(std::move(*match));
  }
  return matches;
}

}  // namespace dnncuda::engine
