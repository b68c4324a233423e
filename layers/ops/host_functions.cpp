#include "layers/ops/host_functions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

namespace dnncuda::layers {
namespace {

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

Cell cell_of(float real) { return {real}; }
Cell cell_of(bool truth) { return {0, truth ? 1 : 0}; }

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

/// To the nearest half or bfloat16. Other types change nothing.
float rounded_to(DataType type, float value) {
  if ((type != DataType::Half && type != DataType::BFloat16) || !std::isfinite(value) || value == 0) return value;
  const bool is_half = type == DataType::Half;
  const int last_place = std::max(std::ilogb(value), is_half ? -14 : -126) - (is_half ? 10 : 7);
  const float rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return is_half && std::abs(rounded) > 65504 ? std::copysign(INFINITY, value) : rounded;
}

Cell cast(Cell x, DataType from, DataType to) {
  if (csl::is_floating(to)) return {rounded_to(to, csl::is_floating(from) ? x.real : static_cast<float>(x.whole))};
  if (!csl::is_floating(from)) return {0, wrapped(x.whole, to)};
  if (to == DataType::Bool) return cell_of(x.real != 0);
  const csl::TypeTraits range = csl::traits_of(to);
  if (x.real >= static_cast<float>(range.most)) return {0, range.most};
  return {0, std::isnan(x.real) ? 0 : static_cast<Integer>(std::max(x.real, static_cast<float>(range.least)))};
}

}  // namespace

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

}  // namespace dnncuda::layers
