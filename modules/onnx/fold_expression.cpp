// Runs an expression on the host, by the formulas that the kernels are made from.
#include <algorithm>
#include <array>
#include <cmath>

#include "modules/onnx/fold.hpp"
#include "modules/onnx/tensors.hpp"

namespace dnncuda::onnx {
namespace {

using csl::nn::Instruction;
using layers::Function;
using Integer = std::int64_t;

// What the formulas call, as in csl/device/functions.cuh.
std::uint64_t wrapping(Integer x) { return static_cast<std::uint64_t>(x); }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float round_into(float x, float least, float most) { return std::rint(std::fmin(std::fmax(x, least), most)); }
float mish(float x) { return x * std::tanh(std::log1p(std::exp(x))); }
float gelu(float x) { return x * std::erfc(-x * 0.70710678F) / 2; }
float rsqrtf(float x) { return 1 / std::sqrt(x); }
template <class T>
T clip(T x, T low, T high) {
  return std::min(std::max(x, low), high);
}
template <class T>
int sign(T x) {
  return x > 0 ? 1 : -static_cast<int>(x < 0);
}
Integer quotient(Integer a, Integer b) {
  return b == 0 || b == -1 ? static_cast<Integer>(wrapping(a) * wrapping(b)) : a / b;
}
float rest(float a, float b) { return std::fmod(a, b); }
Integer rest(Integer a, Integer b) { return b == 0 || b == -1 ? 0 : a % b; }
template <class T>
T modulo(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) std::tie(a, b) = std::pair(std::trunc(a), std::trunc(b));
  const T left = rest(a, b);
  return sign(left) * sign(b) < 0 ? left + b : left;
}
float power(float a, float b) { return std::pow(a, b); }
Integer power(Integer a, Integer b) {
  if (b < 0) return a == 1 || a == -1 ? power(a, b & 1) : 0;
  return b == 0 ? 1
                : static_cast<Integer>(wrapping(power(static_cast<Integer>(wrapping(a) * wrapping(a)), b / 2)) *
                                       wrapping(b % 2 == 1 ? a : 1));
}

/// A value of either kind.
struct Cell {
  float real = 0;
  Integer whole = 0;
};

Cell cell_of(float real) { return {real}; }
Cell cell_of(bool truth) { return {0, truth ? 1 : 0}; }

/// The operands and results of one instruction for some elements, so that it is decoded once for all.
struct Lanes {
  template <class Compute>
  void each(const Compute& compute) const {
    for (Integer i = 0; i < count; ++i) out[i] = compute(a[i], b[i], c[i]);
  }

  Integer count;
  Cell* out;
  const Cell* a;
  const Cell* b;
  const Cell* c;
};

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-branch-clone)
void of_floats(Function function, const Lanes& lanes) {
#define DNNCUDA_PREDICATE(name, count, formula)                                   \
  case Function::name:                                                            \
    return lanes.each([](const Cell& x, const Cell& y, const Cell& z) {           \
      [[maybe_unused]] const auto [a, b, c] = std::array{x.real, y.real, z.real}; \
      return cell_of(formula);                                                    \
    });
#define DNNCUDA_CASE(name, count, formula) DNNCUDA_PREDICATE(name, count, static_cast<float>(formula))
#define DNNCUDA_ARITHMETIC(name, count, formula, of_integers) DNNCUDA_CASE(name, count, formula)
  switch (function) {
    DNNCUDA_ARITHMETIC_FUNCTIONS(DNNCUDA_ARITHMETIC)
    DNNCUDA_FLOAT_FUNCTIONS(DNNCUDA_CASE)
    DNNCUDA_LONG_FUNCTIONS(DNNCUDA_CASE)
    DNNCUDA_PREDICATES(DNNCUDA_PREDICATE)
    default:
      throw csl::NotSupportedError(std::string("cannot fold ") + csl::nn::name_of(function));
  }
#undef DNNCUDA_ARITHMETIC
#undef DNNCUDA_CASE
#undef DNNCUDA_PREDICATE
}

Cell of_integers(Function function, Integer a, Integer b, Integer c) {
#define DNNCUDA_PREDICATE(name, count, formula) \
  case Function::name:                          \
    return cell_of(formula);
#define DNNCUDA_ARITHMETIC(name, count, of_floats, formula) \
  case Function::name:                                      \
    return {0, static_cast<Integer>(formula)};
  switch (function) {
    DNNCUDA_ARITHMETIC_FUNCTIONS(DNNCUDA_ARITHMETIC)
    DNNCUDA_PREDICATES(DNNCUDA_PREDICATE)
    default:
      throw csl::NotSupportedError(std::string("cannot fold ") + csl::nn::name_of(function));
  }
#undef DNNCUDA_ARITHMETIC
#undef DNNCUDA_PREDICATE
}
// NOLINTEND(bugprone-macro-parentheses, bugprone-branch-clone)

Integer wrapped(Integer value, DataType type) {
  if (type == DataType::Bool) return value != 0 ? 1 : 0;
  const csl::TypeTraits range = csl::traits_of(type);
  return static_cast<Integer>(
      ((wrapping(value) - wrapping(range.least)) & (wrapping(range.most) - wrapping(range.least))) +
      wrapping(range.least));
}

Cell cast(Cell x, DataType from, DataType to) {
  if (csl::is_floating(to)) return {rounded_to(to, csl::is_floating(from) ? x.real : static_cast<float>(x.whole))};
  if (!csl::is_floating(from)) return {0, wrapped(x.whole, to)};
  if (to == DataType::Bool) return cell_of(x.real != 0);
  const csl::TypeTraits range = csl::traits_of(to);
  if (x.real >= static_cast<float>(range.most)) return {0, range.most};
  return {0, std::isnan(x.real) ? 0 : static_cast<Integer>(std::max(x.real, static_cast<float>(range.least)))};
}

void apply(Function function, DataType from, DataType to, const Lanes& lanes) {
  const bool is_real = csl::is_floating(from);
  if (function == Function::Cast && !is_real && to == DataType::Float)  // As quantized weights are, in bulk.
    return lanes.each([](Cell a, Cell, Cell) { return Cell{static_cast<float>(a.whole)}; });
  if (function == Function::Cast) return lanes.each([&](Cell a, Cell, Cell) { return cast(a, from, to); });
  if (function == Function::Select)
    return lanes.each([&](Cell a, Cell b, Cell c) { return (is_real ? a.real != 0 : a.whole != 0) ? b : c; });
  if (is_real) return of_floats(function, lanes);
  lanes.each([&](Cell a, Cell b, Cell c) {
    return Cell{0, wrapped(of_integers(function, a.whole, b.whole, c.whole).whole, to)};
  });
}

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
      apply(step, x.type, x.type, {1, &value, &before, &value, &value});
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
        apply(step.function, expression[a].type, step.type,
              {count, out.data(), cells[a].data(), cells[std::max(b, 0)].data(), cells[std::max(c, 0)].data()});
      }
    }
    for (Integer i = 0; i < count; ++i) write(y, first + i, cells[expression.result()][i]);
  }
  return y.constant;
}

}  // namespace dnncuda::onnx
