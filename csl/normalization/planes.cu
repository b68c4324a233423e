// LRN over NCHW. A lane keeps a few positions and walks down a segment of the channels.
#include "csl/normalization/walk.cuh"

namespace dnncuda::csl::normalization {
namespace {

template <class T>
struct PlaneParams {
  Formula formula;
  WalkGrid grid;
  T* data[3];  ///< The output, x and dy.
  const T* end[3];
  Loop channels;
  Loop images;
};

/// How a group of lanes moves its strip of planes that start anywhere. `start` is each operand's first plane.
template <class T, int Lanes, int N, int Radius, bool Full, bool Backward>
class StripIo {
 public:
  static constexpr Walk kWalk = lrn_walk(Lanes, sizeof(T), Radius, Backward);

  __device__ __forceinline__ StripIo(const PlaneParams<T>& p, T* const (&start)[3], int count)
      : readers_{{start[1], p.channels.stride[1], count, p.end[1]}, {start[2], p.channels.stride[2], count, p.end[2]}},
        writer_(start[0], p.channels.stride[0], count) {}

  __device__ __forceinline__ void request(int input, int slot, bool present) {
    readers_[input].request(memory().input[input][slot].data, present);
  }
  __device__ __forceinline__ void read(int input, int slot, float (&values)[N]) {
    const T* run = readers_[input].take(memory().input[input][slot].data) + threadIdx.x % Lanes;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = static_cast<float>(run[i * Lanes]);
  }
  __device__ __forceinline__ void write(float (&values)[N], Scales scales, bool present) {
    writer_.template put<Lanes>(memory().output[0].run.data, threadIdx.x % Lanes, values, scales, present);
  }

 private:
  using Memory = Buffers<T, kWalk.span(), kWalk.ring(), kWalk.inputs, 1>;
  using Reader = RunReader<T, Lanes, kWalk.width(), Behind::Anything, Full>;
  static_assert(sizeof(Memory) == kWalk.shared_bytes());

  __device__ __forceinline__ static Memory& memory() { return Memory::template of_group<Lanes>(); }

  Reader readers_[2];
  RunWriter<T, Lanes> writer_;
};

/// Where all planes are aligned, a lane moves one vector of its own, through registers.
template <class T, int N, int Radius, bool Full, bool Backward>
class StripIo<T, 1, N, Radius, Full, Backward> {
 public:
  static constexpr Walk kWalk = lrn_walk(1, sizeof(T), Radius, Backward);

  __device__ __forceinline__ StripIo(const PlaneParams<T>& p, T* const (&start)[3], int /*count*/)
      : p_(p), next_{start[0], start[1], start[2]} {}

  __device__ __forceinline__ void request(int input, int slot, bool present) {
    arrived_[input][slot] = in_flight_[input][slot];
    in_flight_[input][slot] = present ? Vector::load(next_[input + 1]) : Vector::zeros();
    next_[input + 1] += p_.channels.stride[input + 1];
  }
  __device__ __forceinline__ void read(int input, int slot, float (&values)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = arrived_[input][slot][i];
  }
  __device__ __forceinline__ void write(float (&values)[N], Scales scales, bool present) {
    if (present) scales.store(next_[0], values);
    next_[0] += p_.channels.stride[0];
  }

 private:
  using Vector = Pack<T, N>;

  const PlaneParams<T>& p_;
  T* next_[3];
  Vector in_flight_[kWalk.inputs][kWalk.ring()] = {};
  Vector arrived_[kWalk.inputs][kWalk.ring()];
};

template <class T, int Lanes, int Radius, bool Full, bool Backward>
__global__ void __launch_bounds__(256) lrn_planes(const __grid_constant__ PlaneParams<T> p) {
  constexpr int N = lrn_walk(Lanes, sizeof(T), Radius, Backward).per_lane;
  using Io = StripIo<T, Lanes, N, Radius, Full, Backward>;
  constexpr int kRing = 2 * Radius + 1;
  constexpr int kLag = lag_of(Radius, Backward);
  const Share<Lanes, Io::kWalk.width(), kLag> share(p.grid);
  const auto plane = [&](int operand, int channel) {
    return p.data[operand] + share.image * p.images.stride[operand] + share.place +
           channel * p.channels.stride[operand];
  };
  // With x[c] comes dy[c - Radius], whose window x[c] completes.
  Io io(p, {plane(0, share.first), plane(1, share.start()), plane(2, share.start() - Radius)}, share.count);
  const auto request = [&](int slot, int turn) {
    io.request(0, slot, share.has(share.start() + turn));
    if constexpr (Backward) io.request(1, slot, share.has(share.start() + turn - Radius));
  };

  float x[kRing][N] = {};
  Gradient gradients[kRing][N] = {};
  await_previous_kernel();
  walk<Lanes, kRing>(share.length, request, [&](int slot, int turn) {
    const auto back = [slot](int turns) { return earlier<kRing>(slot, turns); };
    float dy[N];
    io.read(0, slot, x[slot]);
    if constexpr (Backward) io.read(1, slot, dy);
    if (turn < (share.lead > 0 ? 2 * Radius : Radius)) return;

    float results[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float centre = x[back(Radius)][i];
      const float squares = p.formula.template sum<Radius, Full>(
          centre * centre, [&](int distance) { return x[back(Radius - distance)][i] * x[back(Radius - distance)][i]; });
      if constexpr (Backward) {
        gradients[slot][i] = p.formula.gradient(squares, centre, dy[i]);
      } else {
        results[i] = centre * p.formula.factor(squares);
      }
    }
    if constexpr (Backward) {
      if (turn < share.lead + kLag) return;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Gradient own = gradients[back(Radius)][i];
        const float spread = p.formula.template sum<Radius, Full>(
            own.spread, [&](int distance) { return gradients[back(Radius + distance)][i].spread; });
        results[i] = own.direct + x[back(kLag)][i] * spread;
      }
    }
    io.write(results, p.formula.scales, share.has(share.start() + turn - kLag));
  });
}

template <class T>
PlaneParams<T> params_of(const Call& call, const Plan& plan, Blend blend) {
  const AnyTensor& dy = call.dy ? *call.dy : call.x;
  const auto begin = [](const AnyTensor& tensor) { return static_cast<T*>(tensor.data); };
  const auto end = [&](const AnyTensor& tensor) { return begin(tensor) + tensor.descriptor.extent(); };
  return {Formula(call, blend),
          WalkGrid(plan, plan.positions[1].size, plan.channels.size, plan.positions[0].size),
          {begin(call.out), begin(call.x), begin(dy)},
          {end(call.out), end(call.x), end(dy)},
          plan.channels,
          plan.positions[1]};
}

}  // namespace

void launch_planes(const Context& context, const Call& call, const Plan& plan, Blend blend) {
  if (plan.walk.bands) return launch_strips(context, call, plan, blend);
  with_type_and_window(call, plan, [&](auto element, auto radius, auto full) {
    using T = decltype(element);
    with_constant<1, 16, 32, 128>(plan.walk.lanes, [&](auto lanes) {
      with_constant<0, 1>(call.dy ? 1 : 0, [&](auto backward) {
        launch(context, plan.geometry,
               lrn_planes<T, decltype(lanes)::value, decltype(radius)::value, decltype(full)::value, backward() == 1>,
               params_of<T>(call, plan, blend));
      });
    });
  });
}

}  // namespace dnncuda::csl::normalization
