#include "layers/ops/expression.hpp"

#include <algorithm>
#include <utility>

#include "csl/elementwise/loops.hpp"
#include "layers/ops/views.hpp"

namespace dnncuda::layers {

using csl::nn::Instruction;

ExpressionOp ExpressionOp::elementwise(Expression of_element, const std::vector<Dims>& inputs, const Dims& least) {
  ExpressionOp op;
  op.expression = std::move(of_element);
  std::vector<Dims> all = inputs;
  all.push_back(least);
  const std::optional<Dims> shape = broadcast_shape(all);
  op.require(shape.has_value(), "inputs that broadcast", inputs);
  op.shape = op.row = op.output_shape = shape.value_or(Dims{});
  for (Dims input : inputs) {
    input.insert(input.begin(), op.shape.size() - input.size(), 1);
    op.operand_shapes.push_back(input);
  }
  op.operand_shapes.push_back(op.shape);
  return op;
}

ExpressionOp ExpressionOp::copy(const Dims& shape, DataType type) {
  return elementwise(Expression::identity(type), {shape});
}

ExpressionOp ExpressionOp::over_rows(Expression of_row, const Dims& input, const std::vector<int>& axes) {
  ExpressionOp op = elementwise(std::move(of_row), {input});
  for (const int axis : axes) {
    op.require(axis >= 0 && axis < static_cast<int>(input.size()), "its axes in its input", {input});
    op.row[axis] = 1;
  }
  op.require(axes.size() == 1 || !csl::nn::gives_index(op.expression.last().function), "one axis for an index",
             {input});
  if (op.expression.uniform_along_rows().at(op.expression.result()))
    op.output_shape = op.operand_shapes.back() = op.row;
  return op;
}

const char* ExpressionOp::name() const {
  if (expression.reduction_count() > 0) return operand_shapes.back() == row ? "Reduction" : "Normalization";
  return expression.is_identity() ? "Copy" : "Elementwise";
}

std::vector<Dims> ExpressionOp::output_shapes(const std::vector<Dims>& inputs) const {
  const auto has_size = [](const Dims& given, const Dims& own) {
    return csl::element_count(given) == csl::element_count(own);
  };
  require(inputs.size() + 1 == operand_shapes.size() &&
              std::equal(inputs.begin(), inputs.end(), operand_shapes.begin(), has_size),
          "the inputs that it was made for", inputs);
  return {output_shape};
}

DataType ExpressionOp::output_type(std::size_t /*output*/, const std::vector<DataType>& inputs) const {
  check_types(expression, inputs);
  return expression.last().type;
}

Needs ExpressionOp::input_needs(std::size_t /*index*/) const {
  return {Strides::Any, true, rounds_to_integers(expression)};
}

TensorDescriptor ExpressionOp::seen(std::size_t operand, const TensorDescriptor& tensor) const {
  const std::optional<Alias> alias = Reshape(operand_shapes.at(operand)).alias(tensor);
  if (!alias)
    throw csl::BadParamError(csl::to_string(shape) + " does not split the axes of " + csl::to_string(tensor.shape()));
  return alias->descriptor;
}

int ExpressionOp::launch_count(const std::vector<TensorDescriptor>& operands) const {
  std::vector<TensorDescriptor> all;
  all.reserve(operands.size());
  for (const TensorDescriptor& operand : operands) all.push_back(seen(all.size(), operand));
  return csl::nn::launch_count(expression, {expression, shape, row, all});
}

void check_types(const Expression& expression, const std::vector<DataType>& inputs) {
  for (const Instruction& instruction : expression.code()) {
    if (instruction.function != Function::Input) continue;
    const DataType given = inputs.at(instruction.number);
    if (instruction.type == (csl::is_floating(given) ? DataType::Float : given)) continue;
    throw csl::BadParamError(std::string("an expression needs ") + csl::traits_of(instruction.type).name +
                             ", but got " + csl::traits_of(given).name);
  }
}

bool quantizes(const Expression& expression) {
  return std::any_of(expression.code().begin(), expression.code().end(),
                     [](const Instruction& instruction) { return instruction.function == Function::Quantize; });
}

bool rounds_to_integers(const Expression& expression) {
  return std::any_of(expression.code().begin(), expression.code().end(), [&](const Instruction& instruction) {
    const Function function = instruction.function;
    const bool casts = function == Function::Cast && !csl::is_floating(instruction.type) &&
                       instruction.type != DataType::Bool &&
                       expression[instruction.operands[0]].function != Function::Quantize;
    return casts || function == Function::Ceil || function == Function::Floor || function == Function::Round ||
           function == Function::Modulo || function == Function::Remainder;
  });
}

}  // namespace dnncuda::layers
