// The choice of a kernel for LRN and divisive normalization. Plain host code, so it is tested without a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "csl/core/axes.hpp"
#include "csl/core/geometry.hpp"
#include "csl/core/validate.hpp"
#include "csl/normalization/tiling.hpp"
#include "csl/normalization/walk.hpp"
#include "dnncuda/csl/normalization_call.hpp"

namespace dnncuda::csl::normalization {

using detail::Across;
using Call = detail::NormalizationCall;

constexpr std::int64_t kLargestTunedAxis = 1 << 30;

enum class Kernel : std::uint8_t {
  Planes,   ///< LRN with contiguous positions (NCHW): a lane walks down the channels, the window in its registers.
  Pixels,   ///< LRN with contiguous channels (NHWC): a lane takes one vector of channels.
  Strips,   ///< Divisive normalization of 2D planes with contiguous rows: a lane walks down a few columns.
  Tiles,    ///< Other layouts, volumes and wide windows: a block takes a box through shared memory.
  General,  ///< Double, and what fits no tile.
};

struct Plan {
  Kernel kernel = Kernel::General;
  Geometry geometry;
  /// A window of 5, over inputs that end on a vector boundary, has kernels of its own. The others mask a window of 5 or
  /// 9, and test their reads against the end.
  bool usual = false;
  /// Planes, Pixels: the loops over all axes but C. Operand 0 is the output, 1 is x, and 2 is dy (or x again).
  std::vector<Loop> positions;
  Loop channels;
  Walk walk{};      ///< Planes, Strips.
  int segment = 0;  ///< Planes, Strips: the channels or rows that a group of lanes writes.
  Tiling tiling;    ///< Tiles.
  /// The kernel cannot run in place, and reads copies of the overwritten inputs from the workspace.
  bool copies_inputs = false;
  std::size_t workspace_bytes = 0;
};

Plan choose_plan(const Call& call, const Capabilities& gpu);

/// The window's reach behind an element and ahead of it.
inline int reach_behind(const LrnDescriptor& lrn) { return (lrn.window() - 1) / 2; }
inline int reach_ahead(const LrnDescriptor& lrn) { return lrn.window() / 2; }

/// The kernels that keep a window in registers are compiled for this reach either way.
inline int radius_of(const Call& call) { return reach_ahead(call.lrn) <= 2 ? 2 : 4; }

/// a / n for LRN, a / n^d for divisive normalization.
double weight_of_squares(const Call& call);

/// Checks the rank, shapes and overlaps. Needs no GPU. Returns whether there is any element.
bool check_call(const Call& call);
std::vector<Argument> arguments_of(const Call& call);
const char* name_of(const Call& call);

/// The outputs that are also inputs.
std::vector<AnyTensor> overwritten_by(const Call& call);
/// The call with the inputs that lie at `from` read at `to`.
Call redirected(Call call, const void* from, void* to);

void run(const Context& context, const Call& call, const Plan& plan, Blend blend);

void launch_planes(const Context& context, const Call& call, const Plan& plan, Blend blend);
void launch_pixels(const Context& context, const Call& call, const Plan& plan, Blend blend);
void launch_strips(const Context& context, const Call& call, const Plan& plan, Blend blend);
void launch_tiles(const Context& context, const Call& call, const Plan& plan, Blend blend);
void launch_general(const Context& context, const Call& call, const Plan& plan, Blend blend);

}  // namespace dnncuda::csl::normalization
