// LRN over NCHW. A lane keeps a few positions and walks down a segment of the channels, with the window in a ring of
// registers. The walk is unrolled by the ring's size, so that every register index is a constant.
#include "csl/kernel/strip.cuh"
#include "csl/normalization/math.cuh"

namespace dnncuda::csl::normalization {
namespace {

template <class T>
struct PlaneParams {
  Formula formula;
  T* out;
  const T* in[2];  ///< x and dy.
  Bounds<T> bounds[3];
  std::int64_t channel_stride[3];
  std::int64_t image_stride[3];
  std::int64_t images;
  std::int64_t positions;
  Divisor strips;
  Divisor segments;
  int channels;
  int segment;
};

template <class T, int N, bool Shifted, int Radius, bool Full, bool Backward>
__global__ void __launch_bounds__(256) lrn_planes(const PlaneParams<T> p) {
  using Lanes = Strip<T, N, Shifted>;
  using Vector = Pack<T, N>;
  constexpr int kRing = 2 * Radius + 1;
  constexpr int kInputs = Backward ? 2 : 1;
  constexpr int kLag = Backward ? 2 * Radius : Radius;  // From the channel just read to the one written.

  std::int64_t image = flat_thread_index() / Lanes::kLanes;
  const std::int64_t position = p.strips.take(image) * Lanes::kWidth;
  const int first = static_cast<int>(p.segments.take(image)) * p.segment;
  const int end = min(first + p.segment, p.channels);
  const Lanes strip(p.positions - position);
  await_previous_kernel();
  if (image >= p.images) return;

  // With x[c] comes dy[c - Radius], whose window x[c] completes.
  const auto plane = [&](int input, int step) {
    return p.in[input] + image * p.image_stride[input + 1] + position +
           (step - input * Radius) * p.channel_stride[input + 1];
  };
  Vector next[kRing][kInputs];
  const auto fetch = [&](int base) {
#pragma unroll
    for (int slot = 0; slot < kRing; ++slot) {
#pragma unroll
      for (int input = 0; input < kInputs; ++input) {
        const int channel = base + slot - input * Radius;
        const int reach = kLag - input * Radius;
        const bool needed = channel >= max(first - reach, 0) && channel < min(end + reach, p.channels);
        next[slot][input] = needed ? strip.fetch(plane(input, base + slot), p.bounds[input + 1]) : Vector::zeros();
      }
    }
  };

  float x[kRing][N] = {};
  Gradient gradients[kRing][N] = {};
  fetch(first - kLag);
  for (int base = first - kLag; base < end + kLag; base += kRing) {
    Vector current[kRing][kInputs];
#pragma unroll
    for (int slot = 0; slot < kRing; ++slot) {
#pragma unroll
      for (int input = 0; input < kInputs; ++input) current[slot][input] = next[slot][input];
    }
    fetch(base + kRing);

#pragma unroll
    for (int slot = 0; slot < kRing; ++slot) {
      const int step = base + slot;
      if (step >= end + kLag) break;
      const auto back = [slot](int steps) { return (slot + kRing - steps) % kRing; };
      const Vector fresh = strip.align(current[slot][0], plane(0, step));
#pragma unroll
      for (int i = 0; i < N; ++i) x[slot][i] = fresh[i];
      if (step < first - kLag + 2 * Radius) continue;

      float squares[N] = {};
#pragma unroll
      for (int distance = -Radius; distance <= Radius; ++distance) {
        if (!p.formula.template covers<Full>(distance)) continue;
#pragma unroll
        for (int i = 0; i < N; ++i) squares[i] += x[back(Radius - distance)][i] * x[back(Radius - distance)][i];
      }
      float results[N];
      if constexpr (Backward) {
        const Vector dy = strip.align(current[slot][1], plane(1, step));
#pragma unroll
        for (int i = 0; i < N; ++i) gradients[slot][i] = p.formula.gradient(squares[i], x[back(Radius)][i], dy[i]);
        if (step < first + kLag) continue;
        float spread[N] = {};
#pragma unroll
        for (int distance = -Radius; distance <= Radius; ++distance) {
          if (!p.formula.template covers<Full>(-distance)) continue;
#pragma unroll
          for (int i = 0; i < N; ++i) spread[i] += gradients[back(Radius - distance)][i].spread;
        }
#pragma unroll
        for (int i = 0; i < N; ++i) results[i] = gradients[back(Radius)][i].direct + x[back(kLag)][i] * spread[i];
      } else {
#pragma unroll
        for (int i = 0; i < N; ++i) results[i] = x[back(Radius)][i] * p.formula.factor(squares[i]);
      }
      T* out = p.out + image * p.image_stride[0] + position + (step - kLag) * p.channel_stride[0];
      strip.store(out, results, p.formula.prior_scale, p.bounds[0]);
    }
  }
}

template <class T>
PlaneParams<T> params_of(const Call& call, const Plan& plan, Blend blend) {
  PlaneParams<T> params{Formula(call, blend), static_cast<T*>(call.out.data)};
  const AnyTensor* operands[3] = {&call.out, &call.x, call.dy ? &*call.dy : &call.x};
  for (int i = 0; i < 3; ++i) {
    if (i > 0) params.in[i - 1] = static_cast<const T*>(operands[i]->data);
    params.bounds[i] = bounds_of<T>(operands[i]->data, operands[i]->descriptor.extent());
    params.channel_stride[i] = plan.channels.stride[i];
    params.image_stride[i] = plan.positions[1].stride[i];
  }
  params.images = plan.positions[1].size;
  params.positions = plan.positions[0].size;
  params.strips = Divisor(plan.strip.strips_in(params.positions));
  params.channels = static_cast<int>(plan.channels.size);
  params.segment = plan.segment;
  params.segments = Divisor(ceil_div(params.channels, params.segment));
  return params;
}

template <class T, int Radius, bool Full, bool Backward>
void launch_for_strip(const Context& context, const Plan& plan, const PlaneParams<T>& params) {
  const auto start = [&](auto kernel) { launch(context, plan.geometry, kernel, params); };
  if (plan.strip.kind == StripKind::Scalar) return start(lrn_planes<T, 1, false, Radius, Full, Backward>);
  // The rings of eight halves to a lane fit the registers only for the smaller window.
  constexpr int kWidest = Radius == 2 ? kVectorOf<T> : 4;
  with_constant<4, kWidest>(plan.strip.vector, [&](auto vector) {
    if (plan.strip.kind == StripKind::Shifted) return start(lrn_planes<T, vector(), true, Radius, Full, Backward>);
    start(lrn_planes<T, vector(), false, Radius, Full, Backward>);
  });
}

}  // namespace

void launch_planes(const Context& context, const Call& call, const Plan& plan, Blend blend) {
  with_type_and_window(call, plan, [&](auto element, auto radius, auto full) {
    using T = decltype(element);
    const PlaneParams<T> params = params_of<T>(call, plan, blend);
    if (call.dy) return launch_for_strip<T, radius(), full(), true>(context, plan, params);
    launch_for_strip<T, radius(), full(), false>(context, plan, params);
  });
}

}  // namespace dnncuda::csl::normalization
