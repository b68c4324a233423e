#include "csl/normalization/plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace dnncuda::csl::normalization {
namespace {

constexpr int kThreads = 256;
constexpr int kLargestRegisterWindow = 9;

bool is_in_place(const Call& call) { return !overwritten_by(call).empty(); }

std::vector<const void*> lrn_pointers(const Call& call) {
  return {call.out.data, call.x.data, call.dy.value_or(call.x).data};
}

bool ends_aligned(const AnyTensor& tensor) {
  const auto bytes = tensor.descriptor.extent() * size_of(tensor.type);
  return (reinterpret_cast<std::uintptr_t>(tensor.data) + bytes) % kVectorBytes == 0;
}

/// For a second pass: the factor s^-b (times dy), and backward also t and the means.
std::size_t scratch_bytes(const Call& call) {
  const int arrays = !call.dy ? 1 : (call.means ? 3 : 2);
  return call.x.descriptor.size() * arrays * (call.x.type == DataType::Double ? sizeof(double) : sizeof(float));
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
  if (call.dy || is_in_place(call)) plan.workspace_bytes = scratch_bytes(call);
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
  // In place, a block must hold whole pixels.
  const std::int64_t threads = kThreads - (is_in_place(call) ? kThreads % (plan.channels.size / vector) : 0);
  if (threads == 0) return std::nullopt;
  plan.geometry = {ceil_div(call.x.descriptor.size() / vector, threads), static_cast<int>(threads)};
  return plan;
}

bool has_contiguous_rows(const Call& call) {
  const std::vector<Argument> arguments = arguments_of(call);
  return call.x.descriptor.rank() == 4 && std::all_of(arguments.begin(), arguments.end(), [](const Argument& argument) {
           return argument.tensor == nullptr || argument.tensor->strides()[3] == 1 || argument.tensor->shape()[3] == 1;
         });
}

/// Whole warps, made of whole teams.
std::int64_t band_threads(std::int64_t strips) {
  return std::max<std::int64_t>(std::lcm(strips * strips::kLanes, kWarp), 64);
}

/// Short segments read and compute more of their neighbours' steps again, but keep more of the GPU busy.
std::optional<Plan> walking_plan(const Call& call, Plan plan, const Walk& walk, int longest, const Capabilities& gpu) {
  const Dims& shape = call.x.shape();
  const bool lrn = call.across == Across::Channels;
  const std::int64_t images = lrn ? plan.positions[1].size : shape[0] * shape[1];
  const std::int64_t steps = lrn ? shape[1] : shape[2];
  const std::int64_t strips = ceil_div<std::int64_t>(lrn ? plan.positions[0].size : shape[3], walk.width());
  const int threads = walk.bands ? static_cast<int>(band_threads(strips)) : std::max(walk.lanes, 64);
  const auto cut_into = [&](std::int64_t segment) {
    plan.segment = static_cast<int>(ceil_div(steps, ceil_div(steps, segment)));
    const std::int64_t groups = images * ceil_div<std::int64_t>(steps, plan.segment) * strips;
    plan.geometry = {ceil_div<std::int64_t>(groups * walk.lanes, threads), threads, 1,
                     threads / walk.lanes * walk.shared_bytes()};
  };
  plan.walk = walk;
  if (is_in_place(call)) {
    // A group writes behind its own reads. So it must have the whole axis, and no halo in another block's strip.
    cut_into(steps);
    const bool leaves_gpu_idle = plan.geometry.blocks < gpu.multiprocessors && steps > 32;
    return leaves_gpu_idle || (walk.halo > 0 && strips > 1 && !walk.bands) ? std::nullopt : std::optional(plan);
  }
  const std::int64_t enough_blocks = std::int64_t{640} * gpu.multiprocessors / threads;
  cut_into(longest);
  for (int segment = longest / 2; segment >= 3 && plan.geometry.blocks < enough_blocks; segment /= 2) cut_into(segment);
  return plan;
}

/// For rows of `width` elements that lie along `axis`. Floats are bound by memory already.
std::optional<Plan> band_plan(const Call& call, const Plan& axes, int axis, std::int64_t width, int longest,
                              const Capabilities& gpu) {
  const Walk walk = in_bands(strip_walk(size_of(call.x.type), radius_of(call), call.across == Across::Space,
                                        call.means.has_value(), call.dy.has_value()));
  const std::vector<Argument> arguments = arguments_of(call);
  const auto has_gaps = [&](const Argument& each) {
    return each.tensor != nullptr && each.tensor->strides()[axis] != width;
  };
  if (!axes.usual || walk.element_bytes != 2 || std::any_of(arguments.begin(), arguments.end(), has_gaps) ||
      band_threads(ceil_div<std::int64_t>(width, walk.width())) > kMostBandThreads) {
    return std::nullopt;
  }
  const std::optional<Plan> plan = walking_plan(call, axes, walk, longest, gpu);
  return plan && plan->geometry.fits(gpu) ? plan : std::nullopt;
}

// Forward has arithmetic to spare, and is fastest in short segments: the blocks in flight then cover one compact range
// of memory. Backward is bound by its instructions, and wants long ones.

std::optional<Plan> choose_strips(const Call& call, const Capabilities& gpu) {
  if (!has_contiguous_rows(call)) return std::nullopt;
  const Plan axes = tuned_plan(call, Kernel::Strips);
  if (auto plan = band_plan(call, axes, 2, call.x.shape()[3], call.dy ? 256 : 56, gpu)) return plan;
  const Walk walk =
      strip_walk(size_of(call.x.type), radius_of(call), true, call.means.has_value(), call.dy.has_value());
  const int forward_rows = size_of(call.x.type) == 2 || call.means ? 32 : 8;
  return walking_plan(call, axes, walk, call.dy ? 256 : forward_rows, gpu);
}

std::optional<Plan> choose_planes(const Call& call, const Capabilities& gpu) {
  Plan axes = tuned_plan(call, Kernel::Planes);
  if (!is_contiguous(axes.positions[0]) || axes.positions.size() > 2) return std::nullopt;
  axes.positions.resize(2);
  const std::int64_t places = axes.positions[0].size;
  const auto walk_of = [&](int lanes) {
    return lrn_walk(lanes, size_of(call.x.type), radius_of(call), call.dy.has_value());
  };
  const int forward_channels = size_of(call.x.type) == 2 ? 12 : 8;
  if (places % 4 == 0 && runs_are_aligned(lrn_pointers(call), {axes.channels, axes.positions[1]}, call.x.type, 4)) {
    return walking_plan(call, axes, walk_of(1), call.dy ? 256 : forward_channels, gpu);
  }
  // Bands need the outer loop to be the images, and nothing else.
  const Loop& outer = axes.positions[1];
  if (outer.size == call.x.shape()[0] && (outer.size == 1 || outer.stride[0] == call.out.strides()[0])) {
    if (auto plan = band_plan(call, axes, 1, places, call.dy ? 128 : 26, gpu)) return plan;
  }
  // The widest strips are the fastest, as long as few of their lanes are idle.
  const bool fills_blocks = places * 10 >= round_up<std::int64_t>(places, walk_of(128).width()) * 9;
  const int narrow_lanes = places > 128 ? kWarp : 16;
  return walking_plan(call, axes, walk_of(fills_blocks ? 128 : narrow_lanes), call.dy ? 128 : forward_channels, gpu);
}

/// The kernels that keep the window in registers.
std::optional<Plan> choose_for_narrow_window(const Call& call, const Capabilities& gpu) {
  if (call.across == Across::Space) return choose_strips(call, gpu);
  std::optional<Plan> pixels = pixels_plan(call);
  return pixels ? pixels : choose_planes(call, gpu);
}

std::optional<Plan> choose_tiles(const Call& call, const Capabilities& gpu) {
  const std::optional<Tiling> tiling = choose_tiling(call, is_in_place(call), gpu);
  if (!tiling) return std::nullopt;
  Plan plan;
  plan.kernel = Kernel::Tiles;
  plan.tiling = *tiling;
  plan.geometry = tiling->geometry;
  if (tiling->two_passes) plan.workspace_bytes = scratch_bytes(call);
  return plan;
}

std::optional<Plan> choose_tuned(const Call& call, const Capabilities& gpu) {
  if (call.lrn.window() <= kLargestRegisterWindow) {
    std::optional<Plan> plan = choose_for_narrow_window(call, gpu);
    if (plan && plan->geometry.fits(gpu)) return plan;
  }
  return choose_tiles(call, gpu);
}

/// Out of place, after a copy of each overwritten input. Those must have no gaps.
std::optional<Plan> choose_with_copies(const Call& call, const Capabilities& gpu) {
  const std::size_t bytes = call.x.descriptor.size() * size_of(call.x.type);
  std::size_t workspace_bytes = 0;
  Call apart = call;
  for (const AnyTensor& tensor : overwritten_by(call)) {
    if (tensor.descriptor.extent() != tensor.descriptor.size()) return std::nullopt;
    apart = redirected(apart, tensor.data, nullptr);  // As aligned as the copy will be.
    workspace_bytes = round_up<std::size_t>(workspace_bytes, kVectorBytes) + bytes;
  }
  std::optional<Plan> plan = choose_tuned(apart, gpu);
  if (!plan || plan->workspace_bytes > 0) return std::nullopt;
  plan->copies_inputs = true;
  plan->workspace_bytes = workspace_bytes;
  return plan;
}

}  // namespace

double weight_of_squares(const Call& call) {
  const int axes = call.across == Across::Channels ? 1 : call.x.descriptor.rank() - 2;
  return call.lrn.alpha() / std::pow(call.lrn.window(), axes);
}

Plan choose_plan(const Call& call, const Capabilities& gpu) {
  const Dims& shape = call.x.shape();
  if (call.x.type == DataType::Double || *std::max_element(shape.begin() + 1, shape.end()) >= kLargestTunedAxis) {
    return general_plan(call);
  }
  const std::optional<Plan> direct = choose_tuned(call, gpu);
  if (is_in_place(call) && (!direct || direct->kernel == Kernel::Tiles)) {
    const std::optional<Plan> copying = choose_with_copies(call, gpu);
    if (copying && (!direct || copying->kernel != Kernel::Tiles || 1.7 * copying->tiling.cost < direct->tiling.cost)) {
      return *copying;
    }
  }
  return direct ? *direct : general_plan(call);
}

}  // namespace dnncuda::csl::normalization
