#include "modules/engine/passes/quantizing.hpp"

#include <cmath>

#include "layers/ops/expression.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::Function;

/// Null unless the node is element-wise, with one input.
const Expression* expression_at(const Graph& graph, int node) {
  const auto* op = graph.op_at<layers::ExpressionOp>(node);
  const bool is_plain = op != nullptr && op->is_elementwise() && graph.nodes[node].inputs.size() == 1 &&
                        graph.values[graph.nodes[node].inputs[0]].shape() == op->shape;
  return is_plain ? &op->expression : nullptr;
}

/// If instruction `at` is that function of something and a literal, returns the literal and moves `at` to the rest.
std::optional<float> take(const Expression& expression, int& at, Function function) {
  const csl::nn::Instruction& step = expression[at];
  const std::optional<float> literal =
      step.function == function ? expression.float_literal(step.operands[1]) : std::nullopt;
  if (literal) at = step.operands[0];
  return literal;
}

}  // namespace

std::optional<UnaryStep> UnaryStep::of(const Graph& graph, int node) {
  const Expression* expression = expression_at(graph, node);
  if (expression == nullptr) return std::nullopt;
  const Function function = expression->last().function;
  auto [x, number, third] = expression->last().operands;
  if ((function == Function::Add || function == Function::Multiply) && expression->is_input(number, 0))
    std::swap(x, number);
  if (x < 0 || third >= 0 || !expression->is_input(x, 0)) return std::nullopt;
  const std::optional<float> literal = number < 0 ? 0 : expression->float_literal(number);
  return literal ? std::optional(UnaryStep{function, *literal}) : std::nullopt;
}

std::optional<Quantized> quantized_into(const Graph& graph, const std::vector<Uses>& uses, ValueId bytes) {
  ValueId x = bytes;
  const auto step_back = [&](Function function) -> std::optional<float> {
    const std::optional<UnaryStep> step = UnaryStep::of(graph, uses[x].writer);
    if (!step || step->function != function || (x != bytes && !uses[x].has_single_reader())) return std::nullopt;
    x = graph.nodes[uses[x].writer].inputs[0];
    return step->literal;
  };
  if (!is_byte(graph.values[bytes].type) || !step_back(Function::Cast)) return std::nullopt;
  const float zero = step_back(Function::Add).value_or(0);
  const std::optional<float> scale = step_back(Function::Round) ? step_back(Function::Divide) : std::nullopt;
  if (!scale || !std::isnormal(1 / *scale) || graph.values[x].type != DataType::Float || zero != std::trunc(zero))
    return std::nullopt;
  return Quantized{x, {graph.values[bytes].type, *scale, zero}};
}

std::optional<Levels> dequantized_by(const Graph& graph, int node) {
  const Expression* expression = expression_at(graph, node);
  if (expression == nullptr) return std::nullopt;
  const DataType type = graph.values[graph.nodes[node].inputs[0]].type;
  int at = expression->result();
  const std::optional<float> scale = take(*expression, at, Function::Multiply);
  const float zero = take(*expression, at, Function::Subtract).value_or(0);
  const csl::nn::Instruction& cast = (*expression)[at];
  const bool matches = is_byte(type) && cast.function == Function::Cast && cast.type == DataType::Float &&
                       expression->is_input(cast.operands[0], 0) && std::abs(zero) < 256;
  return scale && std::isnormal(*scale) && matches ? std::optional(Levels{type, *scale, zero}) : std::nullopt;
}

std::optional<Quantized> rounded_by(const Graph& graph, const std::vector<Uses>& uses, int node) {
  const std::optional<Levels> levels = dequantized_by(graph, node);
  const auto quantized = levels ? quantized_into(graph, uses, graph.nodes[node].inputs[0]) : std::nullopt;
  return quantized && quantized->levels == levels ? quantized : std::nullopt;
}

Expression quantizing(Levels levels, float shift) {
  Expression expression = Expression::identity();
  int x = expression.apply(Function::Multiply, {0, expression.literal(1 / levels.scale)});
  if (levels.zero + shift != 0) x = expression.apply(Function::Add, {x, expression.literal(levels.zero + shift)});
  const int least = expression.literal(static_cast<float>(csl::traits_of(levels.type).least) + shift);
  const int most = expression.literal(static_cast<float>(csl::traits_of(levels.type).most) + shift);
  expression.apply(Function::Quantize, {x, least, most});
  return expression;
}

Expression rounding_to(Levels levels) {
  Expression expression = quantizing(levels, -levels.zero);
  const int level = expression.result();
  expression.apply(Function::Multiply, {level, expression.literal(levels.scale)});
  return expression;
}

}  // namespace dnncuda::engine
