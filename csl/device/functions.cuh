// The functions of elementwise/parameters.hpp, under their names in namespace `of`.
#pragma once

#include <cstdint>

#include "csl/device/math.cuh"
#include "csl/device/pack.cuh"
#include "csl/elementwise/parameters.hpp"

namespace dnncuda::csl::nn {

using Integer = std::int64_t;

__device__ __forceinline__ float sigmoid(float x) { return quick_reciprocal(1 + quick_exp(-x)); }

/// Keeps NaN, which fminf and fmaxf would drop.
template <class T>
__device__ __forceinline__ T clip(T x, T low, T high) {
  const T above = x < low ? low : x;
  return above > high ? high : above;
}

__device__ __forceinline__ float mish(float x) {
  const float e = quick_exp(fminf(x, 20));
  return x * (e * (e + 2) * quick_reciprocal(e * (e + 2) + 2));
}

/// With the normal distribution's tail by formula 26.2.17 of Abramowitz and Stegun, which is good to 7.5e-8.
__device__ __forceinline__ float gelu(float x) {
  const float t = quick_reciprocal(1 + 0.2316419F * fabsf(x));
  const float series =
      t * (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  const float tail = 0.39894228F * series * quick_exp2(-0.72134752F * x * x);
  return x * (x > 0 ? 1 - tail : tail);
}

template <class T>
__device__ __forceinline__ T sign(T x) {
  return static_cast<T>(static_cast<int>(x > 0) - static_cast<int>(x < 0));
}

__device__ __forceinline__ std::uint64_t wrapping(Integer x) { return static_cast<std::uint64_t>(x); }

inline __device__ __noinline__ Integer quotient(Integer a, Integer b) {
  if (b == -1) return static_cast<Integer>(0 - wrapping(a));
  return b == 0 ? 0 : a / b;
}

inline __device__ __noinline__ float rest(float a, float b) { return fmodf(a, b); }
__device__ __forceinline__ Integer rest(Integer a, Integer b) {
  return b == 0 ? 0 : static_cast<Integer>(wrapping(a) - wrapping(quotient(a, b)) * wrapping(b));
}

__device__ __forceinline__ float modulo(float a, float b) {
  const float left = rest(truncf(a), truncf(b));
  return left * b < 0 ? left + truncf(b) : left;
}
__device__ __forceinline__ Integer modulo(Integer a, Integer b) {
  const Integer left = rest(a, b);
  return left != 0 && (left < 0) != (b < 0) ? left + b : left;
}

inline __device__ __noinline__ float power(float a, float b) { return powf(a, b); }
inline __device__ __noinline__ Integer power(Integer a, Integer b) {
  if (b < 0 && a != 1 && a != -1) return 0;
  std::uint64_t result = 1;
  std::uint64_t base = wrapping(a);
  for (std::uint64_t bits = wrapping(b); bits != 0; bits /= 2, base *= base) result *= bits % 2 == 1 ? base : 1;
  return static_cast<Integer>(result);
}

template <class T>
__device__ __forceinline__ float rounded_to(float x) {
  return unpack_pair<T>(pack_pair<T>(x, x), 0);
}

/// A float near this one has no fraction, and the whole number in its low bits. Adding it is several times as fast as
/// the instructions that round and convert.
constexpr float kRounder = 12582912;
constexpr int kRounderBits = 0x4b400000;

__device__ __forceinline__ float with_rounder(float x, float least, float most) {
  return __fadd_rn(fminf(fmaxf(x, least), most), kRounder);
}

__device__ __forceinline__ float round_into(float x, float least, float most) {
  return with_rounder(x, least, most) - kRounder;
}

/// x rounded, if that is from 0 to 2^23, and else some number beyond that end. The bits of a denormal are its multiple
/// of the least float.
__device__ __forceinline__ Integer rounded_if_small(float x) { return __float_as_int(__fmul_rn(x, __int_as_float(1))); }

__device__ __forceinline__ float float_of_byte(Integer x) {
  return __int_as_float(kRounderBits + static_cast<int>(x)) - kRounder;
}

/// `table` lies in a __grid_constant__ argument, which PTX also maps into global memory. Read as a constant, it would
/// give a warp only one address at a time.
template <class T>
__device__ __forceinline__ Integer looked_up(const Integer* table, float x) {
  unsigned place;
  asm("cvt.rni.u8.f32 %0, %1;" : "=r"(place) : "f"(x));
  const T* entry = reinterpret_cast<const T*>(table) + place;
  int value;
  if constexpr (T(-1) < 0) asm("ld.global.nc.s8 %0, [%1];" : "=r"(value) : "l"(entry));
  if constexpr (T(-1) > 0) asm("ld.global.nc.u8 %0, [%1];" : "=r"(value) : "l"(entry));
  return value;
}

/// Towards zero, and into the range. NaN gives 0.
__device__ __forceinline__ Integer saturated(float x, Integer least, Integer most) {
  if (most <= 0x7fffffff) return clip(__float2int_rz(x), static_cast<int>(least), static_cast<int>(most));
  return isnan(x) ? 0 : clip<Integer>(__float2ll_rz(x), least, most);
}

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses, misc-unused-parameters)
namespace of {

#define DNNCUDA_DEFINE(inlining, Result, Operand, name, formula)                                               \
  __device__ inlining Result name(Operand a, [[maybe_unused]] Operand b = 0, [[maybe_unused]] Operand c = 0) { \
    return static_cast<Result>(formula);                                                                       \
  }
#define DNNCUDA_ARITHMETIC(name, count, of_floats, of_integers)  \
  DNNCUDA_DEFINE(__forceinline__, float, float, name, of_floats) \
  DNNCUDA_DEFINE(__forceinline__, Integer, Integer, name, of_integers)
#define DNNCUDA_PREDICATE(name, count, formula)                  \
  DNNCUDA_DEFINE(__forceinline__, Integer, float, name, formula) \
  DNNCUDA_DEFINE(__forceinline__, Integer, Integer, name, formula)
#define DNNCUDA_SHORT(name, count, formula) DNNCUDA_DEFINE(__forceinline__, float, float, name, formula)
#define DNNCUDA_LONG(name, count, formula) inline DNNCUDA_DEFINE(__noinline__, float, float, name, formula)

DNNCUDA_ARITHMETIC_FUNCTIONS(DNNCUDA_ARITHMETIC)
DNNCUDA_PREDICATES(DNNCUDA_PREDICATE)
DNNCUDA_FLOAT_FUNCTIONS(DNNCUDA_SHORT)
DNNCUDA_LONG_FUNCTIONS(DNNCUDA_LONG)

#undef DNNCUDA_DEFINE
#undef DNNCUDA_ARITHMETIC
#undef DNNCUDA_PREDICATE
#undef DNNCUDA_SHORT
#undef DNNCUDA_LONG

}  // namespace of
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses, misc-unused-parameters)

}  // namespace dnncuda::csl::nn
