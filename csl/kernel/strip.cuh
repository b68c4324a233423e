// A run of neighbouring positions that a group of lanes reads and writes, N to a lane, in many planes.
//
// When the plane size is odd, as 55x55 is, each plane starts at another offset from a vector boundary. A shifted strip
// still moves aligned vectors, and passes elements between lanes, so that a lane sees the same positions in every
// plane. It takes a whole warp, whose last lane only supplies the overhang.
#pragma once

#include "csl/core/strip_shape.hpp"
#include "csl/kernel/indexing.cuh"
#include "csl/kernel/pack.cuh"

namespace dnncuda::csl {

template <class T, int N, bool Shifted>
class Strip {
 public:
  using Vector = Pack<T, N>;

  static constexpr int kLanes = Shifted ? kWarp : 1;
  static constexpr int kWidth = Shifted ? (kWarp - 1) * N : N;

  /// `remaining` positions lie between the start of the strip and the end of the run.
  __device__ __forceinline__ explicit Strip(std::int64_t remaining)
      : first_(static_cast<int>(threadIdx.x % kLanes) * N),
        count_(remaining < kWidth ? static_cast<int>(remaining) : kWidth) {}

  /// Starts the load of the strip at `start`. Its result means nothing until it has passed through align().
  /// Nothing is read from `end` on, where the tensor ends. Bytes before its start may be, within one vector.
  __device__ __forceinline__ Vector fetch(const T* start, const T* end) const {
    const int offset = Shifted ? first_ - phase_of<N>(start) : first_;
    const T* from = start + offset;
    if (Shifted && offset >= count_) return Vector::zeros();
    if (Shifted && from + N > end) return load_clipped(from, end);
    return Vector::load(from);
  }

  /// All lanes call this together.
  __device__ __forceinline__ Vector align(Vector fetched, const T* start) const {
    if constexpr (Shifted) {
      Vector next;
#pragma unroll
      for (int i = 0; i < kWords; ++i) next.word[i] = __shfl_down_sync(~0U, fetched.word[i], 1);
      return window(fetched, next, phase_of<N>(start));
    } else {
      return fetched;
    }
  }

  /// Adds `prior_scale` times what is there. All lanes call this together.
  __device__ __forceinline__ void store(T* start, float (&values)[N], float prior_scale, const T* end) const {
    if constexpr (!Shifted) {
      store_blended(start, values, prior_scale);
    } else {
      if (prior_scale != 0) {
        const Vector prior = align(fetch(start, end), start);
#pragma unroll
        for (int i = 0; i < N; ++i) values[i] += prior_scale * prior[i];
      }
      const int phase = phase_of<N>(start);
      const Vector own = Vector::from(values);
      Vector previous;
#pragma unroll
      for (int i = 0; i < kWords; ++i) previous.word[i] = __shfl_up_sync(~0U, own.word[i], phase == 0 ? 0 : 1);
      const Vector moved = window(previous, own, -phase & (N - 1));

      const int offset = first_ - phase;
      T* to = start + offset;
      if (offset >= 0 && offset + N <= count_) {
        moved.store(to);
      } else {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (static_cast<unsigned>(offset + i) < static_cast<unsigned>(count_)) moved.store_one(to, i);
        }
      }
    }
  }

 private:
  static constexpr int kWords = Vector::kWords;

  /// Elements `shift` to `shift + N` of low followed by high. Registers cannot be indexed, so it moves them by stages.
  __device__ __forceinline__ static Vector window(Vector low, Vector high, int shift) {
    std::uint32_t words[2 * kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] = low.word[i];
      words[kWords + i] = high.word[i];
    }
    const int whole_words = Vector::kHalf ? shift / 2 : shift;
#pragma unroll
    for (int step = kWords / 2; step >= 1; step /= 2) {
      const bool move = (whole_words & step) != 0;
#pragma unroll
      for (int i = 0; i < kWords + step; ++i) words[i] = move ? words[i + step] : words[i];
    }
    Vector result;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      result.word[i] = Vector::kHalf ? __funnelshift_r(words[i], words[i + 1], shift * 16) : words[i];
    }
    return result;
  }

  __device__ __noinline__ static Vector load_clipped(const T* from, const T* end) {
    float values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = from + i < end ? static_cast<float>(from[i]) : 0.0F;
    }
    return Vector::from(values);
  }

  int first_;
  int count_;
};

}  // namespace dnncuda::csl
