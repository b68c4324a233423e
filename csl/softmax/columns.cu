// A strided axis. Threads lie along the contiguous positions in x and share the axis in y, each with a few planes in
// registers. An axis too long for that is taken in chunks, all but the last of which are read twice.
#include "csl/kernel/staging.cuh"
#include "csl/kernel/strip.cuh"
#include "csl/softmax/math.cuh"

namespace dnncuda::csl::softmax {
namespace {

template <class T>
struct ColumnParams {
  T* out;
  const T* in[2];
  Bounds<T> bounds[3];
  std::int64_t axis_stride[3];
  std::int64_t outer_stride[3];
  std::int64_t outer;
  std::int64_t positions;
  Divisor strips;
  int length;
  Options options;
};

/// Merges each position's statistic over threadIdx.y.
template <class Math, int N>
__device__ __forceinline__ void merge_groups(typename Math::Stat (&stats)[N]) {
  const int groups = static_cast<int>(blockDim.y);
  const auto slot = [](int group, int i) -> typename Math::Stat& {
    return reinterpret_cast<typename Math::Stat*>(dynamic_shared_memory())[(group * N + i) * blockDim.x + threadIdx.x];
  };
#pragma unroll
  for (int i = 0; i < N; ++i) slot(threadIdx.y, i) = stats[i];
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.y); i < N; i += groups) {
    auto stat = slot(0, i);
#pragma unroll 4
    for (int group = 1; group < groups; ++group) stat = Math::merge(stat, slot(group, i));
    slot(0, i) = stat;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < N; ++i) stats[i] = slot(0, i);
}

template <class Math, class T, int N, bool Shifted, int PerThread>
__global__ void __launch_bounds__(512) softmax_columns(const ColumnParams<T> p) {
  using Lanes = Strip<T, N, Shifted>;
  using Plane = Fragment<Math, T, N>;
  std::int64_t outer = flat_thread_index() / Lanes::kLanes;
  const std::int64_t position = p.strips.take(outer) * Lanes::kWidth;
  const Lanes strip(p.positions - position);
  const int length = outer < p.outer ? p.length : 0;
  const int groups = static_cast<int>(blockDim.y);
  const int chunk_size = groups * PerThread;
  const auto offset = [&](int operand, int plane) {
    return outer * p.outer_stride[operand] + position + plane * p.axis_stride[operand];
  };

  Plane planes[PerThread];
  const auto load = [&](int first) {
#pragma unroll
    for (int k = 0; k < PerThread; ++k) {
      planes[k] = Plane::filler();
      if (first + k >= length) continue;
#pragma unroll
      for (int i = 0; i < Math::kInputs; ++i) {
        planes[k].input[i] = strip.fetch(p.in[i] + offset(i + 1, first + k), p.bounds[i + 1]);
      }
    }
#pragma unroll
    for (int k = 0; k < PerThread; ++k) {
#pragma unroll
      for (int i = 0; i < Math::kInputs; ++i) {
        planes[k].input[i] = strip.align(planes[k].input[i], p.in[i] + offset(i + 1, first + k));
      }
    }
  };
  await_previous_kernel();

  typename Math::Stat stats[N];
#pragma unroll
  for (auto& stat : stats) stat = Math::empty();
  int first = static_cast<int>(threadIdx.y) * PerThread;
  for (;; first += chunk_size) {
    load(first);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Math::template gather<PerThread>(stats[i], p.options, [&](int k) { return planes[k](i); });
    }
    if (first + chunk_size >= length) break;
  }
  if (groups > 1) merge_groups<Math>(stats);
#pragma unroll
  for (auto& stat : stats) stat = Math::finish(stat, p.options);

  while (true) {
#pragma unroll
    for (int k = 0; k < PerThread; ++k) {
      if (first + k >= length) break;
      float results[N];
      planes[k].forget_derived_values();
      map_elements<Math>(results, p.options, [&](int i) { return stats[i]; }, planes[k]);
      strip.store(p.out + offset(0, first + k), results, p.options.prior_scale, p.bounds[0]);
    }
    first -= chunk_size;
    if (first < 0) break;
    load(first);
  }
}

template <class T>
ColumnParams<T> params_of(const Problem& problem, const Plan& plan) {
  const Loop outer = problem.kept.size() > 1 ? problem.kept[1] : Loop{};
  ColumnParams<T> params{};
  params.out = static_cast<T*>(problem.data[0]);
  for (int i = 0; i < 3; ++i) {
    if (i > 0) params.in[i - 1] = static_cast<const T*>(problem.data[i]);
    params.bounds[i] = bounds_of<T>(problem.data[i], problem.extent[i]);
    params.axis_stride[i] = problem.reduced[0].stride[i];
    params.outer_stride[i] = outer.stride[i];
  }
  params.outer = outer.size;
  params.positions = problem.kept[0].size;
  params.strips = Divisor(plan.strip.strips_in(params.positions));
  params.length = static_cast<int>(problem.length);
  params.options = options_of(problem);
  return params;
}

}  // namespace

void launch_columns(const Context& context, const Problem& problem, const Plan& plan) {
  with_type_and_math(problem, [&](auto element, auto math) {
    using T = decltype(element);
    using Math = decltype(math);
    const auto start = [&](auto kernel) { launch(context, plan.geometry, kernel, params_of<T>(problem, plan)); };
    switch (plan.strip.kind) {
      case StripKind::Scalar: return start(softmax_columns<Math, T, 1, false, 4>);
      case StripKind::Shifted: return start(softmax_columns<Math, T, kVectorOf<T>, true, 4>);
      case StripKind::Aligned:
        with_constant<2, 4, 8>(plan.per_thread, [&](auto per_thread) {
          start(softmax_columns<Math, T, kVectorOf<T>, false, per_thread()>);
        });
    }
  });
}

}  // namespace dnncuda::csl::softmax
