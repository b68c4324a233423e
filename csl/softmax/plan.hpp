// The choice of a softmax kernel and its geometry. Plain host code, so it is tested without a GPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "csl/core/axes.hpp"
#include "csl/core/geometry.hpp"
#include "csl/core/validate.hpp"
#include "dnncuda/csl/softmax.hpp"

namespace dnncuda::csl::softmax {

/// A call with its axes merged. Operand 0 is the output, 1 is x or y, and 2 is dy (x again in a forward call).
struct Problem {
  DataType type;
  bool backward;
  bool log;
  Blend blend;
  std::array<void*, 3> data;
  std::array<std::int64_t, 3> extent;
  std::vector<Loop> reduced;
  std::vector<Loop> kept;
  std::int64_t rows;
  std::int64_t length;

  int inputs() const { return backward ? 2 : 1; }
};

/// `dy` is null in a forward call. Throws if the axes do not fit the rank.
Problem make_problem(const SoftmaxDescriptor& softmax, const AnyTensor& out, const AnyTensor& in, const AnyTensor* dy,
                     Blend blend);

enum class Kernel : std::uint8_t {
  Tile,        ///< Dense rows of a few elements: a tile passes through shared memory, a thread takes a row.
  Rows,        ///< A row in the registers of 8 to 1,024 threads.
  LongRows,    ///< A row in the shared memory of a block or a cluster. What does not fit is read twice.
  SplitRows,   ///< A few huge rows spread over the grid: two launches and a workspace.
  Columns,     ///< A strided axis, vectorized across the positions beside it.
  OddColumns,  ///< The same where the planes are not aligned: a warp takes a strip of them through shared memory.
  General,     ///< Any strides, and double.
};

/// How the threads of the Columns kernel share the axis.
enum class Sharing : std::uint8_t { None, Groups, Chunks };

struct Plan {
  Kernel kernel = Kernel::General;
  Geometry geometry;
  int vector = 1;      ///< Elements in one access.
  int per_thread = 1;  ///< Accesses (Rows), planes (both Columns) or elements of a row (Tile) that a thread holds.
  int tile_rows = 0;   ///< Tile: rows in a block.
  int parts = 1;       ///< LongRows, SplitRows: blocks to a row.
  int cached = 0;      ///< LongRows: accesses that a block keeps in shared memory, for each input.
  Sharing sharing = Sharing::None;
  std::size_t workspace_bytes = 0;

  /// Both Columns: the lanes that take a strip of positions together, and its width.
  int strip_lanes() const { return kernel == Kernel::OddColumns ? kWarp : 1; }
  int strip_width() const { return kernel == Kernel::OddColumns ? (kWarp - 1) * vector : vector; }
};

/// OddColumns: the shared memory for a warp's strip of one plane.
constexpr int kStripBytes = (kWarp + 1) * kVectorBytes;

Plan choose_plan(const Problem& problem, const Capabilities& gpu, std::size_t workspace_bytes);

/// Enough for any plan of this many rows of this length.
std::size_t most_workspace_bytes(std::int64_t rows, std::int64_t length);

void run(const Context& context, const Problem& problem, const Plan& plan);

void launch_tile(const Context& context, const Problem& problem, const Plan& plan);
void launch_rows(const Context& context, const Problem& problem, const Plan& plan);
void launch_long_rows(const Context& context, const Problem& problem, const Plan& plan);
void launch_columns(const Context& context, const Problem& problem, const Plan& plan);
void launch_odd_columns(const Context& context, const Problem& problem, const Plan& plan);
void launch_general(const Context& context, const Problem& problem, const Plan& plan);

/// The axes as indexes from 0. Throws if they do not fit the shape.
Axes resolve(Axes axes, const Dims& shape);

}  // namespace dnncuda::csl::softmax
