// How the Tiles kernel cuts a tensor into boxes, one to a block: what its planner and the kernel must agree on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "csl/core/axes.hpp"
#include "csl/core/geometry.hpp"
#include "dnncuda/csl/normalization_call.hpp"

namespace dnncuda::csl::normalization {

/// The elements that a thread holds: long runs spread its set-up over more of them, but need more registers.
constexpr int kShortRun = 8;
constexpr int kLongRun = 16;

/// The floats of shared memory for each element.
constexpr int summary_size(bool means) { return means ? 3 : 1; }

/// Tile i starts at `i * step`. It overlaps the next by its halo, `extent - step`.
struct TileAxis {
  Loop loop;                        ///< The operands are the output, x, means, dy and dmeans.
  std::int64_t scratch_stride = 0;  ///< In a dense array with the output's order of axes.
  int behind = 0;                   ///< The window's reach, cut to the axis. Both are 0 if it has no window.
  int ahead = 0;
  int threads = 1;
  int extent = 1;
  int step = 1;
  int tiles = 1;

  /// Between the elements of a run. Where no window needs them side by side, runs interleave, so that a warp's access
  /// is contiguous however short the innermost axis is.
  int spacing() const { return ahead > 0 ? 1 : threads; }
  int per_thread() const { return extent / threads; }
};

/// A thread holds a run of elements along one axis, and one place on each of the others.
struct Tiling {
  TileAxis run;
  std::vector<TileAxis> across;  ///< At most four, innermost first.
  int margin = 0;                ///< Zeros at both ends of a row of runs in shared memory.
  int pitch = 0;                 ///< Floats from one such row to the next.
  bool two_passes = false;       ///< Backward leaves t in the workspace between two launches, which halves the halo.
  Geometry geometry;
  double cost = 0;  ///< An estimate of the time, to compare tilings of one call.
};

/// Nothing, if no tile has room for the window and a fair share of results, or if the call is a forward one `in_place`
/// and no tile holds the window's axes whole.
std::optional<Tiling> choose_tiling(const detail::NormalizationCall& call, bool in_place, const Capabilities& gpu);

}  // namespace dnncuda::csl::normalization
