// A strided axis. A thread keeps a few neighbouring positions of many planes in registers. A long axis is shared among
// the threads in y, and one too long even for that is taken in chunks, all but the last of which are read twice.
#include "csl/softmax/columns.cuh"

namespace dnncuda::csl::softmax {
namespace {

/// A thread's positions in `Planes` neighbouring planes.
template <class Math, class T, int N, int Planes>
class Chunk {
 public:
  __device__ __forceinline__ explicit Chunk(const ColumnParams<T>& params)
      : p_(params), outer_(flat_thread_index()), position_(p_.strips.take(outer_) * N) {}

  __device__ __forceinline__ int length() const { return outer_ < p_.outer.size ? static_cast<int>(p_.axis.size) : 0; }

  __device__ __forceinline__ void load(int first) {
    first_ = first;
    const int count = length() - first;
#pragma unroll
    for (int i = 0; i < Math::kInputs; ++i) {
      const T* from = p_.in[i] + offset(i + 1);
#pragma unroll
      for (int k = 0; k < Planes; ++k, from += p_.axis.stride[i + 1]) {
        planes_[k].input[i] = k < count ? Pack<T, N>::load(from) : Math::template filler<Pack<T, N>>();
      }
    }
  }

  __device__ __forceinline__ typename Math::Stat stat(int position) const {
    return Math::template stat_of<Planes>(p_.options, [&](int k) { return planes_[k](position); });
  }

  __device__ __forceinline__ void forget_derived_values() {
#pragma unroll
    for (auto& plane : planes_) plane.forget_derived_values();
  }

  __device__ __forceinline__ void store(const typename Math::Stat (&stats)[N]) const {
    // The usual call has its own copy of the loop, free of tests.
    if (p_.options.log || p_.options.prior_scale != 0) return store_with(stats, p_.options);
    store_with(stats, {false, p_.options.result_scale, 0});
  }

 private:
  __device__ __forceinline__ std::int64_t offset(int operand) const {
    return outer_ * p_.outer.stride[operand] + position_ + first_ * p_.axis.stride[operand];
  }

  __device__ __forceinline__ void store_with(const typename Math::Stat (&stats)[N], Options options) const {
    typename Math::Stat finished[N];
#pragma unroll
    for (int i = 0; i < N; ++i) finished[i] = Math::finish(stats[i], options);
    const int count = length() - first_;
    T* to = p_.out + offset(0);
#pragma unroll
    for (int k = 0; k < Planes; ++k, to += p_.axis.stride[0]) {
      float results[N];
      map_elements<Math>(results, options, [&](int i) { return finished[i]; }, planes_[k]);
      if (k < count) store_blended(to, results, options.prior_scale);
    }
  }

  const ColumnParams<T>& p_;
  std::int64_t outer_;
  std::int64_t position_;
  int first_ = 0;
  Fragment<Math, T, N> planes_[Planes];
};

template <class Math, class T, int N, int Planes, Sharing How>
__global__ void __launch_bounds__(512) softmax_columns(const __grid_constant__ ColumnParams<T> p) {
  Chunk<Math, T, N, Planes> chunk(p);
  const int chunk_size = static_cast<int>(blockDim.y) * Planes;
  int first = How == Sharing::None ? 0 : static_cast<int>(threadIdx.y) * Planes;
  await_previous_kernel();

  typename Math::Stat stats[N];
  chunk.load(first);
#pragma unroll
  for (int i = 0; i < N; ++i) stats[i] = chunk.stat(i);
  while (How == Sharing::Chunks && first + chunk_size < chunk.length()) {
    chunk.load(first += chunk_size);
#pragma unroll
    for (int i = 0; i < N; ++i) stats[i] = Math::merge(stats[i], chunk.stat(i));
  }
  if (How != Sharing::None) {
    merge_groups<Math>(stats);
    chunk.forget_derived_values();
  }
  while (true) {
    chunk.store(stats);
    if (How != Sharing::Chunks || first < chunk_size) break;
    chunk.load(first -= chunk_size);
  }
}

}  // namespace

void launch_columns(const Context& context, const Problem& problem, const Plan& plan) {
  with_type_and_math(problem, [&](auto element, auto math) {
    using T = decltype(element);
    using Math = decltype(math);
    constexpr int kV = kVectorOf<T>;
    const auto start = [&](auto kernel) { launch(context, plan.geometry, kernel, ColumnParams<T>(problem, plan)); };
    if (plan.vector == 1) return start(softmax_columns<Math, T, 1, 8, Sharing::Chunks>);
    if (plan.sharing == Sharing::Chunks) return start(softmax_columns<Math, T, 4, 8, Sharing::Chunks>);
    if (plan.sharing == Sharing::Groups) return start(softmax_columns<Math, T, kV / 2, 16, Sharing::Groups>);
    with_constant<2, 4, 8, 16, 24>(plan.per_thread, [&](auto planes) {
      start(softmax_columns<Math, T, (planes() <= 4 ? kV * 2 / planes() : 2), planes(), Sharing::None>);
    });
  });
}

}  // namespace dnncuda::csl::softmax
