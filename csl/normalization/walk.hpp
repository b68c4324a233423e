// What the planner and the two walking kernels must agree on.
#pragma once

#include <algorithm>

#include "csl/core/axes.hpp"
#include "csl/core/geometry.hpp"

namespace dnncuda::csl::normalization {

namespace strips {
constexpr int kLanes = 16;  ///< Of a group in strips.cu.
constexpr int kN = 4;       ///< The columns of each.
}  // namespace strips

/// Two turns of the ring for a window of 5.
constexpr int kBandRows = 10;
/// A block holds all strips of a plane, and a thread needs up to 255 registers.
constexpr int kMostBandThreads = 256;

/// A group of lanes that walks down a strip of channels or of rows, with the window in a ring of registers.
struct Walk {
  int lanes;  ///< 1 where all is aligned: a lane then moves a vector of its own, without shared memory.
  int per_lane;
  int element_bytes;
  int radius;
  int inputs;
  int outputs;
  int halo;  ///< Places on either side of the strip that are read but not written.
  /// Whether the groups of all strips move kBandRows whole rows together, instead of each its part of one row.
  bool bands = false;

  constexpr int span() const { return lanes * per_lane; }
  /// The places that a group writes.
  constexpr int width() const {
    return lanes == 1 ? per_lane : std::min(span() - 2 * halo, (lanes - 1) * (kVectorBytes / element_bytes));
  }
  constexpr int ring() const { return 2 * radius + 1; }
  constexpr int band_bytes() const { return kBandRows * width() * element_bytes + 2 * kVectorBytes; }
  /// Of a group. Without bands, a buffer for each input and slot of the ring, and a larger one for each output.
  constexpr int shared_bytes() const {
    if (lanes == 1) return 0;
    if (bands) return (2 * inputs + outputs) * band_bytes();
    const int buffer = round_up(span() * element_bytes, kVectorBytes) + kVectorBytes;
    return inputs * ring() * buffer + outputs * (buffer + 2 * kVectorBytes);
  }
};

/// From the step that is read to the one that is written.
constexpr int lag_of(int radius, bool backward) { return backward ? 2 * radius : radius; }

constexpr Walk lrn_walk(int lanes, int element_bytes, int radius, bool backward) {
  // Eight halves to a lane halve the cost of realigning, but their rings fit the registers only for the smaller window.
  const int per_lane = lanes >= kWarp && radius == 2 ? kVectorBytes / element_bytes : 4;
  return {lanes, per_lane, element_bytes, radius, backward ? 2 : 1, 1, 0};
}

/// With `spatial`, a window also reaches along the row.
constexpr Walk strip_walk(int element_bytes, int radius, bool spatial, bool means, bool backward) {
  const int inputs = 1 + (means ? 1 : 0) + (backward ? 1 : 0);
  const int outputs = means && backward ? 2 : 1;
  const int halo = spatial ? round_up(lag_of(radius, backward), strips::kN) : 0;
  return {strips::kLanes, strips::kN, element_bytes, radius, inputs, outputs, halo};
}

constexpr Walk in_bands(Walk walk) {
  walk.bands = true;
  return walk;
}

}  // namespace dnncuda::csl::normalization
