// The functions that an expression is made of. Each stands once, with its number of operands and its formula in a, b
// and c. From these tables come the enum, the kernels' functions and the interpreter's cases.
#pragma once

#include <cstdint>

// clang-format off

/// Of floats or of integers. The second formula is for 64-bit integers, whose sums and products wrap around.
#define DNNCUDA_ARITHMETIC_FUNCTIONS(X) \
  X(Add,         2, a + b,                  wrapping(a) + wrapping(b)) \
  X(Subtract,    2, a - b,                  wrapping(a) - wrapping(b)) \
  X(Multiply,    2, a * b,                  wrapping(a) * wrapping(b)) \
  X(Divide,      2, a / b,                  quotient(a, b)) \
  X(Max,         2, a < b ? b : a,          a < b ? b : a) \
  X(Min,         2, b < a ? b : a,          b < a ? b : a) \
  X(Pow,         2, power(a, b),            power(a, b)) \
  X(Modulo,      2, modulo(a, b),           modulo(a, b)) \
  X(Remainder,   2, rest(a, b),             rest(a, b)) \
  X(Abs,         1, fabsf(a),               a < 0 ? 0 - wrapping(a) : wrapping(a)) \
  X(Sign,        1, sign(a),                sign(a)) \
  X(Relu,        1, a < 0 ? 0 : a,          a < 0 ? 0 : a) \
  X(Clip,        3, clip(a, b, c),          clip(a, b, c))

/// Of two floats or two integers. They give a bool, and take anything but 0 as true.
#define DNNCUDA_PREDICATES(X) \
  X(Equal,       2, a == b) \
  X(Less,        2, a < b) \
  X(LessOrEqual, 2, a <= b) \
  X(And,         2, a != 0 && b != 0) \
  X(Or,          2, a != 0 || b != 0) \
  X(Xor,         2, (a != 0) != (b != 0))

#define DNNCUDA_FLOAT_FUNCTIONS(X) \
  X(LeakyRelu,   2, a < 0 ? a * b : a) \
  X(Elu,         2, a > 0 ? a : b * expm1f(a)) \
  X(Sigmoid,     1, sigmoid(a)) \
  X(Swish,       1, a * sigmoid(a)) \
  X(HardSwish,   1, a * clip(a * (1 / 6.0F) + 0.5F, 0.0F, 1.0F)) \
  X(Mish,        1, mish(a)) \
  X(Gelu,        1, gelu(a)) \
  X(GeluTanh,    1, a * sigmoid(1.59576912F * (a + 0.044715F * a * a * a))) \
  X(Tanh,        1, tanhf(a)) \
  X(Softplus,    1, fmaxf(a, 0) + log1pf(expf(-fabsf(a)))) \
  X(Softsign,    1, a / (1 + fabsf(a))) \
  X(Sqrt,        1, sqrtf(a)) \
  X(Rsqrt,       1, rsqrtf(a)) \
  X(Reciprocal,  1, 1 / a) \
  X(Exp,         1, expf(a)) \
  X(Log,         1, logf(a)) \
  X(Erf,         1, erff(a)) \
  X(Ceil,        1, ceilf(a)) \
  X(Floor,       1, floorf(a)) \
  X(Round,       1, rintf(a)) \
  X(Quantize,    3, round_into(a, b, c))

/// Functions of floats that are too long to repeat for each element that a thread has.
#define DNNCUDA_LONG_FUNCTIONS(X) \
  X(Sin,         1, sinf(a)) \
  X(Cos,         1, cosf(a)) \
  X(Tan,         1, tanf(a)) \
  X(Asin,        1, asinf(a)) \
  X(Acos,        1, acosf(a)) \
  X(Atan,        1, atanf(a)) \
  X(Sinh,        1, sinhf(a)) \
  X(Cosh,        1, coshf(a)) \
  X(Asinh,       1, asinhf(a)) \
  X(Acosh,       1, acoshf(a)) \
  X(Atanh,       1, atanhf(a))

/// These fold their operand over a row, and give all of the row the result. Each is a class in device/reducers.cuh.
/// An index is an int64, and counts along the row. Mean and Variance are for floats.
#define DNNCUDA_REDUCTIONS(X) \
  X(Sum, 1) X(Product, 1) X(Greatest, 1) X(Least, 1) X(Mean, 1) X(Variance, 1) \
  X(FirstGreatestIndex, 1) X(LastGreatestIndex, 1) X(FirstLeastIndex, 1) X(LastLeastIndex, 1)

#define DNNCUDA_FUNCTIONS(X) \
  X(Input, 0) X(Literal, 0) X(Lookup, 1) X(Cast, 1) X(Select, 3) \
  DNNCUDA_ARITHMETIC_FUNCTIONS(X) DNNCUDA_PREDICATES(X) DNNCUDA_FLOAT_FUNCTIONS(X) DNNCUDA_LONG_FUNCTIONS(X) \
  DNNCUDA_REDUCTIONS(X)

// clang-format on

namespace dnncuda::csl::nn {

/// Select is a != 0 ? b : c. Modulo has the sign of b, and takes the whole parts of floats; Remainder has the sign of
/// a. An integer divided by 0 gives 0. A cast from a float to an integer rounds towards zero and saturates, and one
/// between integers wraps around. Quantize rounds a into the whole bounds b and c, which are below 2^22, and takes NaN
/// for one of them. Lookup rounds a into 0 to 255 likewise, and gives that byte of its table.
enum class Function : std::uint8_t {
#define DNNCUDA_NAME(name, ...) name,
  DNNCUDA_FUNCTIONS(DNNCUDA_NAME)
#undef DNNCUDA_NAME
};

constexpr bool is_predicate(Function function) { return function >= Function::Equal && function <= Function::Xor; }
constexpr bool is_reduction(Function function) { return function >= Function::Sum; }
constexpr bool gives_index(Function function) { return function >= Function::FirstGreatestIndex; }
constexpr bool takes_only_floats(Function function) {
  return (function > Function::Xor && function < Function::Sum) || function == Function::Mean ||
         function == Function::Variance;
}

}  // namespace dnncuda::csl::nn
