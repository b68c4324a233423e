// Each step is computed in double, and then rounded to a float as the GPU's registers do.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/ops/expression.hpp"
#include "test/reference/nodes/common.hpp"

namespace dnncuda::reference {
namespace {

using namespace layers;
using csl::nn::Instruction;
__extension__ using Wide = __int128;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 100 ? x : std::log1p(std::exp(x)); }

template <class T>
bool holds(Function predicate, T a, T b) {
  if (predicate == Function::Equal) return a == b;
  if (predicate == Function::Less) return a < b;
  if (predicate == Function::LessOrEqual) return a <= b;
  if (predicate == Function::And) return a != 0 && b != 0;
  return predicate == Function::Or ? a != 0 || b != 0 : (a != 0) != (b != 0);
}

/// What is the same for floats and integers.
template <class T>
T of_numbers(Function function, T a, T b, T c) {
  // clang-format off
  switch (function) {
    case Function::Add: return a + b;
    case Function::Subtract: return a - b;
    case Function::Multiply: return a * b;
    case Function::Divide: return a / b;
    case Function::Max: return std::max(a, b);
    case Function::Min: return std::min(a, b);
    case Function::Abs: return a < 0 ? -a : a;
    case Function::Sign: return (a > 0 ? 1 : 0) - (a < 0 ? 1 : 0);
    case Function::Relu: return a < 0 ? 0 : a;
    case Function::Clip: return std::min(std::max(a, b), c);
    default: throw csl::NotSupportedError(std::string("no reference for ") + csl::nn::name_of(function));
  }
  // clang-format on
}

double of_floats(Function function, double a, double b, double c) {
  // clang-format off
  switch (function) {
    case Function::Pow: return std::pow(a, b);
    case Function::Modulo: return std::trunc(a) - std::trunc(b) * std::floor(std::trunc(a) / std::trunc(b));
    case Function::Remainder: return std::fmod(a, b);
    case Function::LeakyRelu: return a < 0 ? a * b : a;
    case Function::Elu: return a > 0 ? a : b * std::expm1(a);
    case Function::Sigmoid: return sigmoid(a);
    case Function::Swish: return a * sigmoid(a);
    case Function::HardSwish: return a * std::clamp(a / 6 + 0.5, 0.0, 1.0);
    case Function::Mish: return a * std::tanh(softplus(a));
    case Function::Gelu: return a * std::erfc(-a / std::sqrt(2.0)) / 2;
    case Function::GeluTanh: return a * (1 + std::tanh(std::sqrt(2 / M_PI) * (a + 0.044715 * a * a * a))) / 2;
    case Function::Tanh: return std::tanh(a);
    case Function::Softplus: return softplus(a);
    case Function::Softsign: return a / (1 + std::abs(a));
    case Function::Sqrt: return std::sqrt(a);
    case Function::Rsqrt: return 1 / std::sqrt(a);
    case Function::Reciprocal: return 1 / a;
    case Function::Exp: return std::exp(a);
    case Function::Log: return std::log(a);
    case Function::Erf: return std::erf(a);
    case Function::Ceil: return std::ceil(a);
    case Function::Floor: return std::floor(a);
    case Function::Round: return std::nearbyint(a);
    case Function::Quantize: return std::nearbyint(std::fmin(std::fmax(a, b), c));
    case Function::Sin: return std::sin(a);
    case Function::Cos: return std::cos(a);
    case Function::Tan: return std::tan(a);
    case Function::Asin: return std::asin(a);
    case Function::Acos: return std::acos(a);
    case Function::Atan: return std::atan(a);
    case Function::Sinh: return std::sinh(a);
    case Function::Cosh: return std::cosh(a);
    case Function::Asinh: return std::asinh(a);
    case Function::Acosh: return std::acosh(a);
    case Function::Atanh: return std::atanh(a);
    default: return of_numbers(function, a, b, c);
  }
  // clang-format on
}

int64_t wrapped(Wide value, DataType type) {
  if (type == DataType::Bool) return value != 0 ? 1 : 0;
  const Wide least = csl::traits_of(type).least;
  const Wide period = csl::traits_of(type).most - least + 1;
  return static_cast<int64_t>(((value - least) % period + period) % period + least);
}

Wide of_integers(Function function, Wide a, Wide b, Wide c) {
  const bool divides = function == Function::Divide || function == Function::Modulo || function == Function::Remainder;
  if (divides && b == 0) return 0;
  if (function == Function::Remainder) return a % b;
  if (function == Function::Modulo) return (a % b + b) % b;
  if (function != Function::Pow) return of_numbers(function, a, b, c);
  if (b == 0) return 1;
  if (b < 0) return a * a == 1 ? of_integers(function, a, -b, c) : 0;
  const Wide root = of_integers(function, a, b / 2, c);
  return wrapped(wrapped(root * root, DataType::Int64) * (b % 2 == 1 ? a : 1), DataType::Int64);
}

Array cast(const Array& x, DataType from, DataType to) {
  if (csl::is_floating(to)) return rounded(Array(x.shape, x.values), to);
  Array y(x.shape);
  const csl::TypeTraits range = csl::traits_of(to);
  for (int64_t i = 0; i < y.size(); ++i) {
    Wide value = x[i] != 0 ? 1 : 0;
    if (!csl::is_floating(from)) {
      value = x.integer(i);
    } else if (to != DataType::Bool) {
      value = std::isnan(x[i])
                  ? 0
                  : std::clamp<Wide>(static_cast<Wide>(std::clamp(x[i], -1e19, 1e19)), range.least, range.most);
    }
    y.set_integer(i, wrapped(value, to));
  }
  return y;
}

/// `places` are those of one row in x. Writes the result to the first of them in y.
void fold(const Instruction& step, const Array& x, const std::vector<int64_t>& places, Array& y) {
  const Function function = step.function;
  const bool greatest = function == Function::Greatest || function == Function::FirstGreatestIndex ||
                        function == Function::LastGreatestIndex;
  if (csl::nn::gives_index(function) || greatest || function == Function::Least) {
    const bool last = function == Function::LastGreatestIndex || function == Function::LastLeastIndex;
    const auto beats = [&](int64_t a, int64_t b) {
      if (!greatest) std::swap(a, b);
      return x.integers.empty() ? x[a] > x[b] : x.integer(a) > x.integer(b);
    };
    std::size_t best = 0;
    for (std::size_t i = 1; i < places.size(); ++i) {
      const bool is_better = last ? !beats(places[best], places[i]) : beats(places[i], places[best]);
      if (!std::isnan(x[places[i]]) && (is_better || std::isnan(x[places[best]]))) best = i;
    }
    return csl::nn::gives_index(function) ? y.set_integer(places[0], static_cast<int64_t>(best))
                                          : y.copy(places[0], x, places[best]);
  }
  const Function combine = function == Function::Product ? Function::Multiply : Function::Add;
  double real = function == Function::Product ? 1 : 0;
  int64_t whole = function == Function::Product ? 1 : 0;
  for (const int64_t place : places) {
    real = of_numbers<double>(combine, real, x[place], 0);
    if (!csl::is_floating(step.type)) whole = wrapped(of_numbers<Wide>(combine, whole, x.integer(place), 0), step.type);
  }
  if (!csl::is_floating(step.type)) return y.set_integer(places[0], whole);
  y[places[0]] =
      rounded(function == Function::Mean ? real / static_cast<double>(places.size()) : real, DataType::Float);
  if (function != Function::Variance) return;
  const auto count = static_cast<double>(places.size());
  y[places[0]] = 0;
  for (const int64_t place : places) y[places[0]] += std::pow(x[place] - real / count, 2) / count;
}

std::vector<std::vector<int64_t>> rows_of(const Dims& shape, const Dims& row) {
  Array numbers(row);
  std::iota(numbers.values.begin(), numbers.values.end(), 0);
  std::vector<std::vector<int64_t>> rows(numbers.size());
  numbers = broadcast(numbers, shape);
  for (int64_t i = 0; i < numbers.size(); ++i) rows[numbers.integer(i)].push_back(i);
  return rows;
}

Array apply(const Instruction& step, bool takes_floats, const Array& a, const Array& b, const Array& c) {
  Array y(a.shape);
  const Function function = step.function;
  for (int64_t i = 0; i < y.size(); ++i) {
    if (function == Function::Select) {
      csl::is_floating(step.type) ? void(y[i] = (a[i] != 0 ? b : c)[i])
                                  : y.set_integer(i, (a[i] != 0 ? b : c).integer(i));
    } else if (function == Function::Lookup) {
      const auto place = static_cast<std::size_t>(of_floats(Function::Quantize, a[i], 0, 255));
      y.set_integer(i, wrapped(step.table->at(place), step.type));
    } else if (csl::nn::is_predicate(function)) {
      y.set_integer(i,
                    (takes_floats ? holds(function, a[i], b[i]) : holds(function, a.integer(i), b.integer(i))) ? 1 : 0);
    } else if (takes_floats) {
      y[i] = static_cast<float>(of_floats(function, a[i], b[i], c[i]));
    } else {
      y.set_integer(i, wrapped(of_integers(function, a.integer(i), b.integer(i), c.integer(i)), step.type));
    }
  }
  return y;
}

Array expression(const ExpressionOp& op, const Inputs& in, const Dims& shape) {
  std::vector<Array> inputs = in.all;
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].shape = op.operand_shapes[i];
  Array all = interpret(op.expression, inputs, op.shape, op.row);
  all.shape = shape;
  if (all.size() == csl::element_count(shape)) return all;
  Array y(shape);
  int64_t index = 0;
  for (const std::vector<int64_t>& places : rows_of(op.shape, op.row)) y.copy(index++, all, places[0]);
  return y;
}

}  // namespace

Array interpret(const Expression& expression, const std::vector<Array>& inputs, const Dims& shape, const Dims& row) {
  std::vector<Array> values;
  for (const Instruction& step : expression.code()) {
    const auto operand = [&](int which) -> const Array& { return values.at(std::max(step.operands.at(which), 0)); };
    const DataType from = expression[std::max(step.operands[0], 0)].type;
    Array y(Dims{});
    if (step.function == Function::Input) {
      y = inputs.at(step.number).shape == shape ? inputs[step.number] : broadcast(inputs[step.number], shape);
    } else if (step.function == Function::Literal) {
      csl::is_floating(step.type) ? void(y[0] = step.as_float()) : y.set_integer(0, step.number);
      y = broadcast(y, shape);
    } else if (step.function == Function::Cast) {
      y = cast(operand(0), from, step.type);
    } else if (csl::nn::is_reduction(step.function)) {
      y = Array(shape);
      for (const std::vector<int64_t>& places : rows_of(shape, row)) {
        fold(step, operand(0), places, y);
        for (const int64_t place : places) y.copy(place, y, places[0]);
      }
    } else {
      y = apply(step, csl::is_floating(from), operand(0), operand(1), operand(2));
    }
    values.push_back(std::move(y));
  }
  return std::move(values.at(expression.result()));
}

Array with_epilogue(Array y, const EpilogueOp& op, const Inputs& inputs) {
  if (op.epilogue.is_identity()) return y;
  const Dims shape = y.shape;
  std::vector<Array> operands;
  operands.push_back(std::move(y));
  operands.insert(operands.end(), inputs.all.begin() + static_cast<std::ptrdiff_t>(op.own_inputs()), inputs.all.end());
  return interpret(op.epilogue, operands, shape, shape);
}

bool register_expressions() { return Evaluators::add(expression); }

}  // namespace dnncuda::reference
