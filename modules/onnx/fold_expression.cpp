// Runs an expression on the host.
#include <algorithm>
#include <array>

#include "layers/ops/host_functions.hpp"
#include "modules/onnx/fold.hpp"
#include "modules/onnx/tensors.hpp"

namespace dnncuda::onnx {
namespace {

using csl::nn::Instruction;
using layers::Cell;
using layers::Function;
using Integer = std::int64_t;

Cell read(const Constant& x, Integer index) {
  return x.type == DataType::Float ? Cell{static_cast<const float*>(x.data.get())[index]} : Cell{0, x.integer(index)};
}

void read_next(const Constant& x, Offsets& offsets, Integer count, Cell* out) {
  const auto of_bytes = [&](const auto* bytes) {
    offsets.for_next(count, [&](Integer i, Integer at) { out[i] = {0, Integer{bytes[at]}}; });
  };
  if (x.type == DataType::Int8) return of_bytes(static_cast<const std::int8_t*>(x.data.get()));
  if (x.type == DataType::UInt8) return of_bytes(static_cast<const std::uint8_t*>(x.data.get()));
  offsets.for_next(count, [&](Integer i, Integer at) { out[i] = read(x, at); });
}

void write(const Writable& y, Integer index, Cell value) {
  y.constant.type == DataType::Float ? void(y.floats()[index] = value.real) : y.set_integer(index, value.whole);
}

/// The function of two values that a reduction repeats, or Input if there is none.
Function step_of(Function reduction) {
  if (reduction == Function::Sum || reduction == Function::Mean) return Function::Add;
  if (reduction == Function::Product) return Function::Multiply;
  if (reduction == Function::Greatest) return Function::Max;
  return reduction == Function::Least ? Function::Min : Function::Input;
}

Constant reduced(const layers::ExpressionOp& op, const Constant& x) {
  const Function reduction = op.expression.last().function;
  const Function step = step_of(reduction);
  const Writable y(op.output_shape, x.type);
  const Integer count = x.size();
  const Integer row_count = y.constant.size();
  std::vector<bool> is_begun(row_count);
  std::vector<double> sums(x.type == DataType::Float && step == Function::Add ? row_count : 0);
  Offsets rows(csl::TensorDescriptor(op.row), op.shape);
  for (Integer i = 0; i < count; ++i) {
    const Integer row = rows.next();
    Cell value = read(x, i);
    if (!sums.empty()) sums[row] += value.real;
    if (is_begun[row]) {
      const Cell before = read(y.constant, row);
      layers::apply(step, x.type, x.type, {1, &value, &before, &value, &value});
    }
    write(y, row, value);
    is_begun[row] = true;
  }
  const Integer terms = reduction == Function::Mean ? count / row_count : 1;
  for (std::size_t row = 0; row < sums.size(); ++row)
    y.floats()[row] = static_cast<float>(sums[row] / static_cast<double>(terms));
  return y.constant;
}

}  // namespace

bool can_evaluate(const layers::ExpressionOp& op) {
  const bool only_reduces = op.expression.size() == 2 && step_of(op.expression.last().function) != Function::Input;
  return op.is_elementwise() || (only_reduces && !op.is_regrouped);
}

Constant evaluate(const layers::ExpressionOp& op, const std::vector<Constant>& inputs) {
  if (!op.is_elementwise()) return reduced(op, inputs.at(0));
  const layers::Expression& expression = op.expression;
  const DataType type = expression.last().type;
  const Writable y(op.output_shape, csl::is_floating(type) ? DataType::Float : type);
  std::vector<Offsets> offsets;
  offsets.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    offsets.emplace_back(csl::TensorDescriptor(op.operand_shapes[i]), op.shape);
  constexpr Integer kBlock = 64;
  std::vector<std::array<Cell, kBlock>> cells(expression.size());
  for (Integer first = 0, total = y.constant.size(); first < total; first += kBlock) {
    const Integer count = std::min(kBlock, total - first);
    for (int index = 0; index < expression.size(); ++index) {
      const Instruction& step = expression[index];
      std::array<Cell, kBlock>& out = cells[index];
      if (step.function == Function::Input) {
        read_next(inputs[step.number], offsets[step.number], count, out.data());
      } else if (step.function == Function::Literal) {
        out.fill(csl::is_floating(step.type) ? Cell{step.as_float()} : Cell{0, step.number});
      } else {
        const auto& [a, b, c] = step.operands;
        layers::apply(step.function, expression[a].type, step.type,
                      {count, out.data(), cells[a].data(), cells[std::max(b, 0)].data(), cells[std::max(c, 0)].data()});
      }
    }
    for (Integer i = 0; i < count; ++i) write(y, first + i, cells[expression.result()][i]);
  }
  return y.constant;
}

}  // namespace dnncuda::onnx
