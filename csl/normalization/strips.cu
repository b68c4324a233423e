// Divisive normalization of planes with contiguous rows. Half a warp walks down a strip of a plane, four columns to a
// lane, and gets the columns beside them from its neighbours. The cost is linear in the window. Backward runs both of
// its windows in the one walk.
//
// LRN over small planes is the same with a window of one column: an image's channels are its rows.
#include "csl/normalization/strip_io.cuh"
#include "csl/normalization/strip_windows.cuh"

namespace dnncuda::csl::normalization {
namespace strips {
namespace {

template <class T, int Radius, bool Full, bool Spatial, bool HasMeans, bool Backward, bool InBands>
__global__ void __launch_bounds__(kMostBandThreads, 1) normalize(const __grid_constant__ Params<T> p) {
  using Own = Strip<T, Radius, Spatial, HasMeans, Backward>;
  using Io = std::conditional_t<InBands, BandIo<Own>, RowIo<Own, Full>>;
  constexpr int kRing = Own::kWalk.ring();
  constexpr int kReach = Spatial ? Radius : 0;
  constexpr int kLag = lag_of(Radius, Backward);
  const Own strip(p);
  const auto& share = strip.share;
  Io io(strip);

  Squares<T, Radius, kReach, Full, HasMeans> squares(p.formula, strip.left + strip.place, strip.width());
  Spreads<Radius, kReach, Full, HasMeans> spreads(p.formula);
  float direct[kRing][kN] = {};
  await_previous_kernel();
  io.for_each_turn([&](int slot, int turn, bool is_plain) {
    float x[kN];
    float means[kN] = {};
    float dy[kN];
    io.read(0, slot, turn, x);
    if (HasMeans) io.read(1, slot, turn, means);
    if (Backward) io.read(Own::kWalk.inputs - 1, slot, turn, dy);
    squares.add_row(slot, x, share.has(share.start() + turn));
    if (Io::kCallerSkipsRows && turn < (share.lead > 0 ? 2 * Radius : Radius)) return;

    float results[kN];
    float spread[kN];
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      const float2 moments = squares.moments(slot, i, means[i]);
      if constexpr (Backward) {
        const Gradient gradient = p.formula.gradient(moments.x, squares.x(slot, Radius, i), dy[i]);
        direct[slot][i] = gradient.direct;
        spread[i] = gradient.spread;
        results[i] = -gradient.spread * moments.y;
      } else {
        results[i] = squares.x(slot, Radius, i) * p.formula.factor(moments.x);
      }
    }
    if constexpr (Backward) {
      if constexpr (HasMeans) {
        const bool is_wanted =
            p.outputs[1].data != nullptr && turn >= share.lead + Radius && turn < share.length - Radius;
        if (is_wanted || !Io::kCallerSkipsRows) io.write(1, turn, results, is_plain);
      }
      spreads.add_row(slot, spread, means);
      if (Io::kCallerSkipsRows && turn < share.lead + kLag) return;
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        results[i] = direct[earlier<kRing>(slot, Radius)][i] + spreads.total(slot, i, squares.x(slot, kLag, i));
      }
    }
    io.write(0, turn, results, is_plain);
  });
}

template <class T>
Params<T> params_of(const Call& call, const Plan& plan, Blend blend) {
  const bool lrn = call.across == Across::Channels;
  const auto planes_of = [&](const std::optional<AnyTensor>& tensor) -> Planes<T> {
    if (!tensor) return {};
    auto* data = static_cast<T*>(tensor->data);
    const Dims& strides = tensor->strides();
    return {data, data + tensor->descriptor.extent(), strides[0], strides[1], strides[lrn ? 1 : 2]};
  };
  const Dims& shape = call.x.shape();
  return {Formula(call, blend),
          lrn ? WalkGrid(plan, shape[0], shape[1], plan.positions[0].size)
              : WalkGrid(plan, shape[0] * shape[1], shape[2], shape[3]),
          Divisor(lrn ? 1 : shape[1]),
          {planes_of(call.x), planes_of(call.means ? call.means : call.dy), planes_of(call.dy)},
          {planes_of(call.out), planes_of(call.dmeans)}};
}

template <class T, int Radius, bool Full, bool Backward>
auto kernel_for(const Call& call, const Plan& plan) {
  if constexpr (Full && sizeof(T) == 2) {
    if (call.across == Across::Channels) return normalize<T, Radius, Full, false, false, Backward, true>;
    if (plan.walk.bands && call.means) return normalize<T, Radius, Full, true, true, Backward, true>;
    if (plan.walk.bands) return normalize<T, Radius, Full, true, false, Backward, true>;
  }
  return call.means ? normalize<T, Radius, Full, true, true, Backward, false>
                    : normalize<T, Radius, Full, true, false, Backward, false>;
}

}  // namespace
}  // namespace strips

void launch_strips(const Context& context, const Call& call, const Plan& plan, Blend blend) {
  with_type_and_window(call, plan, [&](auto element, auto radius, auto full) {
    using T = decltype(element);
    with_constant<0, 1>(call.dy ? 1 : 0, [&](auto backward) {
      launch(context, plan.geometry,
             strips::kernel_for<T, decltype(radius)::value, decltype(full)::value, backward() == 1>(call, plan),
             strips::params_of<T>(call, plan, blend));
    });
  });
}

}  // namespace dnncuda::csl::normalization
