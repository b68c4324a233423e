#include "csl/normalization/plan.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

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

std::vector<const void*> lrn_pointers(const Call& call) {
  return {call.out.data, call.x.data, call.dy.value_or(call.x).data};
}

bool ends_aligned(const AnyTensor& tensor) {
  return is_aligned(static_cast<const char*>(tensor.data) + tensor.descriptor.extent() * size_of(tensor.type),
                    kVectorBytes);
}

Plan tuned_plan(const Call& call, Kernel kernel) {
  Plan plan;
  plan.kernel = kernel;
  plan.usual = call.lrn.window() == 5 && ends_aligned(call.x) && ends_aligned(call.means.value_or(call.x)) &&
               ends_aligned(call.dy.value_or(call.x));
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
  const int vector = widest_vector(call.x.type);
  const bool window_in_neighbours = radius_of(call) * (call.dy ? 2 : 1) <= vector;
  if (!is_contiguous(plan.channels) || plan.channels.size % vector != 0 || !window_in_neighbours ||
      plan.positions.size() > 1 || !runs_are_aligned(lrn_pointers(call), plan.positions, call.x.type, vector)) {
    return std::nullopt;
  }
  plan.geometry = {ceil_div<std::int64_t>(call.x.descriptor.size() / vector, kThreads), kThreads};
  return plan;
}

bool has_contiguous_rows(const Call& call) {
  const std::vector<Argument> arguments = arguments_of(call);
  return call.x.descriptor.rank() == 4 && std::all_of(arguments.begin(), arguments.end(), [](const Argument& argument) {
           return argument.tensor == nullptr || argument.tensor->strides()[3] == 1 || argument.tensor->shape()[3] == 1;
         });
}

/// Short segments read and compute more of their neighbours' steps again, but keep more of the GPU busy.
Plan walking_plan(const Call& call, Plan plan, const Walk& walk, int longest, const Capabilities& gpu) {
  const Dims& shape = call.x.shape();
  const bool lrn = call.across == Across::Channels;
  const std::int64_t images = lrn ? plan.positions[1].size : shape[0] * shape[1];
  const std::int64_t steps = lrn ? shape[1] : shape[2];
  const std::int64_t strips = ceil_div<std::int64_t>(lrn ? plan.positions[0].size : shape[3], walk.width());
  const int threads = std::max(walk.lanes, 64);
  const auto cut_into = [&](std::int64_t segment) {
    plan.segment = static_cast<int>(ceil_div(steps, ceil_div(steps, segment)));
    const std::int64_t groups = images * ceil_div<std::int64_t>(steps, plan.segment) * strips;
    plan.geometry = {ceil_div<std::int64_t>(groups * walk.lanes, threads), threads, 1,
                     threads / walk.lanes * walk.shared_bytes()};
  };
  plan.walk = walk;
  const std::int64_t enough_blocks = std::int64_t{640} * gpu.multiprocessors / threads;
  cut_into(longest);
  for (int segment = longest / 2; segment >= 3 && plan.geometry.blocks < enough_blocks; segment /= 2) cut_into(segment);
  return plan;
}

// Forward has arithmetic to spare, and is fastest in short segments: the blocks in flight then cover one compact range
// of memory. Backward is bound by its instructions, and wants long ones.

std::optional<Plan> choose_strips(const Call& call, const Capabilities& gpu) {
  if (!has_contiguous_rows(call)) return std::nullopt;
  const Walk walk = divisive_walk(size_of(call.x.type), radius_of(call), call.means.has_value(), call.dy.has_value());
  const int forward_rows = call.x.type == DataType::Half || call.means ? 32 : 8;
  return walking_plan(call, tuned_plan(call, Kernel::Strips), walk, call.dy ? 256 : forward_rows, gpu);
}

std::optional<Plan> choose_planes(const Call& call, const Capabilities& gpu) {
  Plan axes = tuned_plan(call, Kernel::Planes);
  if (!is_contiguous(axes.positions[0]) || axes.positions.size() > 2) return std::nullopt;
  axes.positions.resize(2);
  const std::int64_t places = axes.positions[0].size;
  const auto walk_of = [&](int lanes) {
    return lrn_walk(lanes, size_of(call.x.type), radius_of(call), call.dy.has_value());
  };
  const int forward_channels = call.x.type == DataType::Half ? 12 : 8;
  if (places % 4 == 0 && runs_are_aligned(lrn_pointers(call), {axes.channels, axes.positions[1]}, call.x.type, 4)) {
    return walking_plan(call, axes, walk_of(1), call.dy ? 64 : forward_channels, gpu);
  }
  // The widest strips are the fastest, as long as few of their lanes are idle.
  const bool fills_blocks = places * 10 >= round_up<std::int64_t>(places, walk_of(128).width()) * 9;
  const int narrow_lanes = places > 128 ? kWarp : 16;
  return walking_plan(call, axes, walk_of(fills_blocks ? 128 : narrow_lanes), call.dy ? 128 : forward_channels, gpu);
}

std::optional<Plan> choose_tuned(const Call& call, const Capabilities& gpu) {
  if (call.across == Across::Space) return choose_strips(call, gpu);
  std::optional<Plan> pixels = pixels_plan(call);
  return pixels ? pixels : choose_planes(call, gpu);
}

}  // namespace

double weight_of_squares(const Call& call) {
  const int axes = call.across == Across::Channels ? 1 : call.x.descriptor.rank() - 2;
  return call.lrn.alpha() / std::pow(call.lrn.window(), axes);
}

Plan choose_plan(const Call& call, const Capabilities& gpu) {
  const Dims& shape = call.x.shape();
  const bool tunable = call.x.type != DataType::Double && call.lrn.window() <= kLargestTunedWindow &&
                       !is_in_place(call) && *std::max_element(shape.begin() + 1, shape.end()) < kLargestTunedAxis;
  const std::optional<Plan> tuned = tunable ? choose_tuned(call, gpu) : std::nullopt;
  return tuned && tuned->geometry.fits(gpu) ? *tuned : general_plan(call);
}

}  // namespace dnncuda::csl::normalization
