// How a contiguous run of positions is dealt to lanes: the host's side of kernel/strip.cuh.
#pragma once

#include <cstdint>
#include <vector>

#include "csl/core/axes.hpp"
#include "csl/core/geometry.hpp"

namespace dnncuda::csl {

enum class StripKind : std::uint8_t {
  Aligned,  ///< One vector to a lane.
  Shifted,  ///< 31 vectors to a warp, at any alignment.
  Scalar,   ///< One element to a lane, for runs too short to fill a warp.
};

struct StripShape {
  StripKind kind = StripKind::Scalar;
  int vector = 1;  ///< Elements to a lane.

  int lanes() const { return kind == StripKind::Shifted ? kWarp : 1; }
  int width() const { return kind == StripKind::Shifted ? (kWarp - 1) * vector : vector; }
  std::int64_t strips_in(std::int64_t positions) const { return ceil_div<std::int64_t>(positions, width()); }
};

inline StripShape strip_shape(const std::vector<const void*>& operands, const std::vector<Loop>& steps,
                              std::int64_t positions, DataType type, int vector) {
  if (positions % vector == 0 && runs_are_aligned(operands, steps, type, vector)) return {StripKind::Aligned, vector};
  const StripShape shifted{StripKind::Shifted, vector};
  return positions * 2 >= shifted.width() ? shifted : StripShape{};
}

}  // namespace dnncuda::csl
