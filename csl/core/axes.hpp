// Reduces tensors of one shape to the fewest loops that visit all their elements.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "csl/core/geometry.hpp"
#include "dnncuda/csl/descriptor.hpp"

namespace dnncuda::csl {

constexpr int kMaxOperands = 5;

/// One loop: its length, and each operand's step.
struct Loop {
  std::int64_t size = 1;
  std::array<std::int64_t, kMaxOperands> stride{};
};

/// Loops over the given axes, innermost first by the strides of operand 0. Axes of size 1 are dropped, and axes that
/// follow on from each other in every operand are merged. There is always at least one loop.
std::vector<Loop> merge_axes(const std::vector<const TensorDescriptor*>& operands, const std::vector<int>& axes);

/// The axes below `rank` that lie inside, or outside, the run from `first` to `last`.
std::vector<int> axes_inside(int first, int last);
std::vector<int> axes_outside(int first, int last, int rank);

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr std::int64_t next_power_of_two(std::int64_t value) {
  std::int64_t power = 1;
  while (power < value) power *= 2;
  return power;
}

inline bool is_aligned(const void* address, int bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

/// Elements in a 16-byte vector.
constexpr int widest_vector(DataType type) { return kVectorBytes / size_of(type); }

/// Whether operands 0 to 2, an output and two inputs, all step by one element.
inline bool is_contiguous(const Loop& loop) {
  return loop.stride[0] == 1 && loop.stride[1] == 1 && loop.stride[2] == 1;
}

/// Whether every run starts on a boundary of `vector` elements, whatever steps the loops take.
bool runs_are_aligned(const std::vector<const void*>& operands, const std::vector<Loop>& steps, DataType type,
                      int vector);

}  // namespace dnncuda::csl
