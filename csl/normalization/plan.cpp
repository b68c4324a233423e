#include "csl/normalization/plan.hpp"

#include <algorithm>
#include <cmath>

namespace dnncuda::csl::normalization {
namespace {

constexpr int kThreads = 256;
constexpr int kLargestTunedWindow = 9;
constexpr std::int64_t kLargestTunedAxis = 1 << 30;

bool is_in_place(const Call& call) {
  std::vector<const void*> pointers;
  for (const Argument& argument : arguments_of(call)) {
    if (argument.tensor != nullptr) pointers.push_back(argument.tensor->data);
  }
  const auto is_shared = [&](const void* output) { return std::count(pointers.begin(), pointers.end(), output) > 1; };
  return is_shared(call.out.data) || (call.dmeans && is_shared(call.dmeans->data));
}

int widest_vector(const Call& call) { return kVectorBytes / size_of(call.x.type); }

std::vector<const void*> lrn_pointers(const Call& call) {
  return {call.out.data, call.x.data, call.dy.value_or(call.x).data};
}

bool is_contiguous(const Loop& loop) { return loop.stride[0] == 1 && loop.stride[1] == 1 && loop.stride[2] == 1; }

Plan tuned_plan(const Call& call, Kernel kernel) {
  Plan plan;
  plan.kernel = kernel;
  plan.radius = reach_ahead(call.lrn) <= 2 ? 2 : 4;
  if (call.across == Across::Channels) {
    const std::vector<const TensorDescriptor*> operands{&call.out.descriptor, &call.x.descriptor,
                                                        call.dy ? &call.dy->descriptor : &call.x.descriptor};
    plan.positions = merge_axes(operands, axes_outside(1, 1, call.x.descriptor.rank()));
    plan.channels = merge_axes(operands, {1})[0];
  }
  return plan;
}

Plan general_plan(const Call& call) {
  Plan plan;
  const std::int64_t size = call.x.descriptor.size();
  plan.geometry = {std::min(ceil_div<std::int64_t>(size, kThreads), kMaxBlocks), kThreads};
  int arrays = is_in_place(call) ? 1 : 0;
  if (call.dy) arrays = call.means ? 3 : 2;
  plan.workspace_bytes = size * arrays * (call.x.type == DataType::Double ? sizeof(double) : sizeof(float));
  return plan;
}

std::optional<Plan> pixels_plan(const Call& call) {
  Plan plan = tuned_plan(call, Kernel::Pixels);
  const int vector = widest_vector(call);
  const bool window_in_neighbours = plan.radius * (call.dy ? 2 : 1) <= vector;
  if (!is_contiguous(plan.channels) || plan.channels.size % vector != 0 || !window_in_neighbours ||
      plan.positions.size() > 1 || !runs_are_aligned(lrn_pointers(call), plan.positions, call.x.type, vector)) {
    return std::nullopt;
  }
  plan.geometry = {ceil_div<std::int64_t>(call.x.descriptor.size() / vector, kThreads), kThreads};
  return plan;
}

std::optional<Plan> choose_planes(const Call& call, const Capabilities& gpu) {
  constexpr int kPlaneThreads = 128;
  const int vector = call.dy || reach_ahead(call.lrn) > 2 ? 4 : widest_vector(call);
  // Short segments re-read and recompute more of their neighbours' channels, but keep more threads busy.
  int segment = 64;
  std::optional<Plan> plan = planes_plan(call, vector, segment, kPlaneThreads);
  while (plan && segment > 4 && plan->geometry.blocks < std::int64_t{16} * gpu.multiprocessors) {
    segment /= 2;
    plan = planes_plan(call, vector, segment, kPlaneThreads);
  }
  return plan;
}

std::optional<Plan> choose_tuned(const Call& call, const Capabilities& gpu) {
  if (call.across == Across::Channels) {
    std::optional<Plan> pixels = pixels_plan(call);
    return pixels ? pixels : choose_planes(call, gpu);
  }
  // Blocks that share a multiprocessor hide each other's loads. Wide planes must do with fewer of them.
  for (int blocks = call.dy ? 2 : 6; blocks >= 1; blocks /= 2) {
    std::optional<Plan> plan = bands_plan(call, shared_bytes_each(gpu, blocks), call.dy ? 2 * kThreads : kThreads);
    if (plan) return plan;
  }
  return std::nullopt;
}

}  // namespace

double weight_of_squares(const Call& call) {
  const int axes = call.across == Across::Channels ? 1 : call.x.descriptor.rank() - 2;
  return call.lrn.alpha() / std::pow(call.lrn.window(), axes);
}

std::optional<Plan> planes_plan(const Call& call, int vector, int segment, int threads) {
  Plan plan = tuned_plan(call, Kernel::Planes);
  if (!is_contiguous(plan.positions[0]) || plan.positions.size() > 2) return std::nullopt;
  plan.positions.resize(2);
  plan.strip = strip_shape(lrn_pointers(call), {plan.channels, plan.positions[1]}, plan.positions[0].size, call.x.type,
                           vector);
  const std::int64_t segments = ceil_div<std::int64_t>(plan.channels.size, segment);
  plan.segment = static_cast<int>(ceil_div(plan.channels.size, segments));
  const std::int64_t lanes = plan.strip.strips_in(plan.positions[0].size) * plan.strip.lanes() *
                             ceil_div<std::int64_t>(plan.channels.size, plan.segment) * plan.positions[1].size;
  plan.geometry = {ceil_div<std::int64_t>(lanes, threads), threads};
  return plan;
}

std::optional<Plan> bands_plan(const Call& call, int shared_bytes, int threads) {
  if (call.x.descriptor.rank() != 4) return std::nullopt;
  for (const Argument& argument : arguments_of(call)) {
    if (argument.tensor != nullptr && !argument.tensor->descriptor.is_dense(Layout::RowMajor)) return std::nullopt;
  }
  Plan plan = tuned_plan(call, Kernel::Bands);
  const Dims& shape = call.x.shape();
  const std::int64_t height = shape[2];
  const std::int64_t width = shape[3];
  const int element = size_of(call.x.type);
  const int tensors = 2 + (call.means ? 1 : 0) + (call.dy ? 1 : 0) + (call.dmeans ? 1 : 0);
  const int bytes_per_element = tensors * element + (call.dy ? 8 : 0);  // Backward keeps two floats.
  const int slack = 2 * widest_vector(call);
  const std::int64_t rows_that_fit = (shared_bytes / bytes_per_element - slack) / width;

  std::int64_t staged_rows = 0;
  if (rows_that_fit >= height) {
    plan.band_rows = static_cast<int>(height);
    // Several small planes make a block's work worth its start.
    plan.planes = static_cast<int>(std::clamp<std::int64_t>(threads * 32 / (height * width), 1, rows_that_fit / height));
    staged_rows = height * plan.planes;
  } else {
    const int halo = 2 * plan.radius * (call.dy ? 2 : 1);
    if (rows_that_fit < halo + 2) return std::nullopt;
    plan.band_rows = static_cast<int>(ceil_div(height, ceil_div(height, rows_that_fit - halo)));
    staged_rows = plan.band_rows + halo;
  }
  plan.area_size = round_up(static_cast<int>(staged_rows * width) + slack / 2, slack / 2);

  // A thread walks down a column. Narrow planes are cut into several segments to occupy the block.
  const std::int64_t columns = width * plan.planes;
  const std::int64_t segments = std::clamp<std::int64_t>(threads / columns, 1, ceil_div(plan.band_rows, 4));
  plan.segment = static_cast<int>(ceil_div<std::int64_t>(plan.band_rows, segments));
  const std::int64_t walks = columns * segments;
  const std::int64_t rounds = ceil_div<std::int64_t>(walks, threads);
  const std::int64_t bands = ceil_div<std::int64_t>(height, plan.band_rows);
  plan.geometry = {ceil_div<std::int64_t>(shape[0] * shape[1], plan.planes) * bands,
                   round_up(static_cast<int>(ceil_div(walks, rounds)), kWarp), 1, plan.area_size * bytes_per_element};
  return plan;
}

Plan choose_plan(const Call& call, const Capabilities& gpu) {
  const Dims& shape = call.x.shape();
  const bool tunable = call.x.type != DataType::Double && call.lrn.window() <= kLargestTunedWindow &&
                       !is_in_place(call) && *std::max_element(shape.begin() + 1, shape.end()) < kLargestTunedAxis;
  const std::optional<Plan> tuned = tunable ? choose_tuned(call, gpu) : std::nullopt;
  return tuned && tuned->geometry.fits(gpu) ? *tuned : general_plan(call);
}

}  // namespace dnncuda::csl::normalization
