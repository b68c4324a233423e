#include "csl/softmax/plan.hpp"

#include <algorithm>
#include <string>

namespace dnncuda::csl::softmax {
namespace {

constexpr int kStatBytes = 8;
constexpr int kTileThreads = 128;
constexpr int kLongestTileRow = 32;
constexpr int kLeastRowThreads = 128;
constexpr int kMostRowAccesses = 1024;
constexpr int kMostColumnThreads = 512;
constexpr int kSplitThreads = 256;
constexpr std::int64_t kShortestSplitRow = 1 << 16;
constexpr std::int64_t kMostSplitRows = 1024;
constexpr std::int64_t kMostSplitBlocks = 4096;

/// A row may start anywhere, but vectors need it to start at the same offset from a boundary in all operands.
int row_vector(const Problem& problem) {
  const int vector = widest_vector(problem.type);
  const auto address = [&](int operand) { return reinterpret_cast<std::uintptr_t>(problem.data[operand]); };
  for (int operand = 1; operand < 3; ++operand) {
    if ((address(operand) - address(0)) % kVectorBytes != 0) return 1;
    if ((problem.kept[0].stride[operand] - problem.kept[0].stride[0]) % vector != 0) return 1;
  }
  return vector;
}

std::int64_t row_bytes(const Problem& problem) { return problem.length * size_of(problem.type) * problem.inputs(); }

Plan general_plan(const Problem& problem) {
  const bool rows_are_neighbours = problem.rows > 1 && problem.kept[0].stride[0] < problem.reduced[0].stride[0];
  const std::int64_t wanted = rows_are_neighbours && problem.rows >= 4096 ? 1 : next_power_of_two(problem.length / 4);
  Plan plan;
  plan.geometry.threads_x = static_cast<int>(std::min<std::int64_t>(wanted, 256));
  plan.geometry.threads_y = 256 / plan.geometry.threads_x;
  plan.geometry.blocks = std::min(ceil_div<std::int64_t>(problem.rows, plan.geometry.threads_y), kMaxBlocks);
  plan.geometry.shared_bytes = 256 * sizeof(double);
  return plan;
}

Plan tile_plan(const Problem& problem, int rows_per_thread) {
  Plan plan;
  plan.kernel = Kernel::Tile;
  plan.vector = widest_vector(problem.type);
  for (const int capacity : {kLongestTileRow, 20, 12, 4}) {
    if (problem.length <= capacity) plan.per_thread = capacity;
  }
  plan.tile_rows = kTileThreads * rows_per_thread;
  const int tile_bytes = plan.tile_rows * static_cast<int>(problem.length) * size_of(problem.type) + kVectorBytes;
  plan.geometry = {ceil_div<std::int64_t>(problem.rows, plan.tile_rows), kTileThreads, 1,
                   tile_bytes * (problem.inputs() + 1)};
  return plan;
}

Plan rows_plan(const Problem& problem, int per_thread) {
  Plan plan;
  plan.kernel = Kernel::Rows;
  plan.vector = row_vector(problem);
  plan.per_thread = per_thread;
  // At least 8 lanes, as one lane takes each element before the first whole vector and after the last.
  const std::int64_t lanes = next_power_of_two(ceil_div<std::int64_t>(problem.length / plan.vector, per_thread));
  plan.geometry.threads_x = static_cast<int>(std::max<std::int64_t>(lanes, 8));
  plan.geometry.threads_y = std::max(kLeastRowThreads / plan.geometry.threads_x, 1);
  plan.geometry.blocks = ceil_div<std::int64_t>(problem.rows, plan.geometry.threads_y);
  return plan;
}

Plan long_rows_plan(const Problem& problem, int parts, int threads, int cache_bytes) {
  Plan plan;
  plan.kernel = Kernel::LongRows;
  plan.vector = row_vector(problem);
  plan.parts = parts;
  const int access_bytes = plan.vector * size_of(problem.type) * problem.inputs();
  const std::int64_t accesses = ceil_div<std::int64_t>(problem.length / plan.vector, parts);
  plan.cached = accesses <= cache_bytes / access_bytes ? static_cast<int>(accesses)
                                                       : cache_bytes / access_bytes / threads * threads;
  plan.geometry = {problem.rows * parts, threads, 1, plan.cached * access_bytes, parts};
  return plan;
}

Plan split_rows_plan(const Problem& problem, int parts) {
  Plan plan;
  plan.kernel = Kernel::SplitRows;
  plan.vector = row_vector(problem);
  plan.parts = parts;
  plan.geometry = {problem.rows * parts, kSplitThreads};
  plan.workspace_bytes = plan.geometry.blocks * kStatBytes;
  return plan;
}

Plan choose_long_rows(const Problem& problem, const Capabilities& gpu, std::size_t workspace_bytes) {
  // Several blocks must share a multiprocessor, so that one loads while another reduces and stores.
  const int cache_bytes = shared_bytes_each(gpu, 2);
  const std::int64_t bytes = row_bytes(problem);
  int parts = 1;
  const auto should_halve = [&] {
    const bool fills_gpu = problem.rows * parts >= gpu.multiprocessors;
    return bytes / parts > (fills_gpu ? cache_bytes : 16 << 10);
  };
  while (parts * 2 <= gpu.cluster_blocks && should_halve()) parts *= 2;

  const bool mostly_read_twice = bytes / parts > std::int64_t{2} * cache_bytes;
  if (mostly_read_twice && most_workspace_bytes(problem.rows, problem.length) > 0) {
    const std::int64_t split = std::min(kMostSplitBlocks / problem.rows, ceil_div<std::int64_t>(bytes, 32 << 10));
    const Plan plan = split_rows_plan(problem, static_cast<int>(split));
    if (plan.workspace_bytes <= workspace_bytes) return plan;
  }
  return long_rows_plan(problem, parts, bytes / parts > 64 << 10 ? 512 : 256, cache_bytes);
}

Plan choose_rows(const Problem& problem, const Capabilities& gpu, std::size_t workspace_bytes) {
  const auto& step = problem.kept[0].stride;
  const bool dense = step[0] == problem.length && step[1] == problem.length && step[2] == problem.length;
  if (dense && problem.length <= kLongestTileRow && problem.rows >= 256) {
    const auto rows_per_thread = static_cast<int>(std::clamp<std::int64_t>(128 / row_bytes(problem), 1, 8));
    const bool fills_gpu = problem.rows >= std::int64_t{kTileThreads} * rows_per_thread * gpu.multiprocessors;
    return tile_plan(problem, fills_gpu ? rows_per_thread : 1);
  }
  const std::int64_t accesses = problem.length / row_vector(problem);
  if (accesses > kMostRowAccesses) return choose_long_rows(problem, gpu, workspace_bytes);

  // With little work, latency counts: spread it over as many threads as there are.
  int per_thread = problem.backward ? 2 : 4;
  const std::int64_t resident_threads = std::int64_t{gpu.multiprocessors} * 512;
  while (per_thread > 1 &&
         (accesses <= 8 * per_thread / 2 || problem.rows * accesses / per_thread < resident_threads)) {
    per_thread /= 2;
  }
  return rows_plan(problem, per_thread);
}

Loop outer_loop(const Problem& problem) { return problem.kept.size() > 1 ? problem.kept[1] : Loop{}; }

bool planes_are_aligned(const Problem& problem, int vector) {
  return problem.kept[0].size % vector == 0 &&
         runs_are_aligned({problem.data[0], problem.data[1], problem.data[2]},
                          {problem.reduced[0], outer_loop(problem)}, problem.type, vector);
}

/// `lanes` threads in x take positions, and up to `most_groups` in y share the axis.
Plan strips_plan(const Problem& problem, Kernel kernel, int vector, int per_thread, int lanes, int most_groups) {
  Plan plan;
  plan.kernel = kernel;
  plan.vector = vector;
  plan.per_thread = per_thread;
  const auto groups = std::min<std::int64_t>(ceil_div<std::int64_t>(problem.length, per_thread), most_groups);
  const std::int64_t strips =
      outer_loop(problem).size * ceil_div<std::int64_t>(problem.kept[0].size, plan.strip_width());
  plan.geometry = {ceil_div<std::int64_t>(strips * plan.strip_lanes(), lanes), lanes, static_cast<int>(groups)};
  return plan;
}

int statistics_bytes(const Plan& plan) {
  return plan.geometry.threads_x * plan.geometry.threads_y * plan.vector * kStatBytes;
}

Plan columns_plan(const Problem& problem, int vector, int per_thread, int lanes, Sharing sharing) {
  Plan plan = strips_plan(problem, Kernel::Columns, vector, per_thread, lanes, kMostColumnThreads / lanes);
  plan.sharing = sharing;
  if (sharing != Sharing::None) plan.geometry.shared_bytes = statistics_bytes(plan);
  return plan;
}

Plan odd_columns_plan(const Problem& problem, const Capabilities& gpu) {
  const int vector = widest_vector(problem.type);
  const int most_planes = 24 / problem.inputs();
  const auto warp_bytes = [&](int planes) { return (planes * problem.inputs() + 1) * kStripBytes; };
  const int most_groups =
      std::min(shared_bytes_each(gpu, 2) / (warp_bytes(most_planes) + kWarp * vector * kStatBytes), 16);
  const std::int64_t groups = ceil_div<std::int64_t>(problem.length, most_planes);
  const auto planes = static_cast<int>(ceil_div(problem.length, groups));
  Plan plan = strips_plan(problem, Kernel::OddColumns, vector, planes, groups == 1 ? 2 * kWarp : kWarp, most_groups);
  Geometry& geometry = plan.geometry;
  geometry.shared_bytes = geometry.threads_x / kWarp * geometry.threads_y * warp_bytes(planes);
  if (geometry.threads_y > 1) geometry.shared_bytes += statistics_bytes(plan);
  return plan;
}

/// The more planes a thread holds, the fewer positions: its work for each position is then spread over more of them.
Plan columns_in_registers(const Problem& problem) {
  const int widest = widest_vector(problem.type);
  if (problem.length <= 2) return columns_plan(problem, widest, 2, 128, Sharing::None);
  if (problem.length <= 4) return columns_plan(problem, widest / 2, 4, 128, Sharing::None);
  if (problem.length <= 24) {
    return columns_plan(problem, 2, round_up(static_cast<int>(problem.length), 8), 128, Sharing::None);
  }
  const std::int64_t groups = next_power_of_two(ceil_div<std::int64_t>(problem.length, 16));
  const std::int64_t lanes = std::clamp<std::int64_t>(kMostColumnThreads / groups, 8, groups <= 2 ? 64 : 32);
  return columns_plan(problem, widest / 2, 16, static_cast<int>(lanes), Sharing::Groups);
}

Plan choose_columns(const Problem& problem, const Capabilities& gpu) {
  const Plan plan = columns_in_registers(problem);
  const bool holds_axis = problem.length <= plan.per_thread * plan.geometry.threads_y;
  if (holds_axis && planes_are_aligned(problem, plan.vector)) return plan;

  const int lanes = problem.length <= 16 ? 128 : kWarp;
  if (planes_are_aligned(problem, 4)) return columns_plan(problem, 4, 8, lanes, Sharing::Chunks);
  const Plan odd = odd_columns_plan(problem, gpu);
  const bool fills_warp = problem.kept[0].size * 2 >= odd.strip_width();
  return fills_warp ? odd : columns_plan(problem, 1, 8, lanes, Sharing::Chunks);
}

}  // namespace

Axes resolve(Axes axes, const Dims& shape) {
  const int rank = std::max(static_cast<int>(shape.size()), 1);
  const Axes resolved{axes.first < 0 ? axes.first + rank : axes.first, axes.last < 0 ? axes.last + rank : axes.last};
  if (resolved.first < 0 || resolved.first > resolved.last || resolved.last >= rank) {
    throw BadParamError("softmax: axes " + std::to_string(axes.first) + " to " + std::to_string(axes.last) +
                        " are no run of axes of shape " + to_string(shape));
  }
  return shape.empty() ? Axes{0, -1} : resolved;
}

Problem make_problem(const SoftmaxDescriptor& softmax, const AnyTensor& out, const AnyTensor& in, const AnyTensor* dy,
                     Blend blend) {
  const Axes axes = resolve(softmax.axes, out.shape());
  const AnyTensor& second = dy != nullptr ? *dy : in;
  const std::vector<const TensorDescriptor*> operands{&out.descriptor, &in.descriptor, &second.descriptor};
  Problem problem{out.type,
                  dy != nullptr,
                  softmax.algorithm == SoftmaxAlgorithm::Log,
                  blend,
                  {out.data, in.data, second.data},
                  {out.descriptor.extent(), in.descriptor.extent(), second.descriptor.extent()},
                  merge_axes(operands, axes_inside(axes.first, axes.last)),
                  merge_axes(operands, axes_outside(axes.first, axes.last, out.descriptor.rank())),
                  1,
                  1};
  for (const Loop& loop : problem.kept) problem.rows *= loop.size;
  for (const Loop& loop : problem.reduced) problem.length *= loop.size;
  return problem;
}

std::size_t most_workspace_bytes(std::int64_t rows, std::int64_t length) {
  return length >= kShortestSplitRow && rows >= 1 && rows <= kMostSplitRows ? kMostSplitBlocks * kStatBytes : 0;
}

Plan choose_plan(const Problem& problem, const Capabilities& gpu, std::size_t workspace_bytes) {
  if (problem.type == DataType::Double || problem.reduced.size() > 1) return general_plan(problem);
  Plan plan = general_plan(problem);
  if (is_contiguous(problem.reduced[0]) && problem.kept.size() == 1) {
    plan = choose_rows(problem, gpu, workspace_bytes);
  } else if (is_contiguous(problem.kept[0]) && problem.kept.size() <= 2 && problem.length < 1 << 30) {
    plan = choose_columns(problem, gpu);
  }
  return plan.geometry.fits(gpu) ? plan : general_plan(problem);
}

}  // namespace dnncuda::csl::softmax
