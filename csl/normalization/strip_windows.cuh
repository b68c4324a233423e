// The sums over the windows of strips.cu. Each row is condensed once, and those summaries wait in a ring of registers.
// A window has `Radius` rows on either side, and `Reach` columns.
#pragma once

#include "csl/normalization/walk.cuh"

namespace dnncuda::csl::normalization::strips {

/// A lane's own columns and `Radius` more on either side, indexed from -Radius.
template <int Radius>
struct Neighbourhood {
  __device__ __forceinline__ explicit Neighbourhood(const float (&own)[kN]) {
#pragma unroll
    for (int i = -Radius; i < kN + Radius; ++i) {
      if (i < 0) value[i + Radius] = __shfl_up_sync(~0U, own[i + kN], 1);
      if (i >= 0 && i < kN) value[i + Radius] = own[i];
      if (i >= kN) value[i + Radius] = __shfl_down_sync(~0U, own[i - kN], 1);
    }
  }
  __device__ __forceinline__ float operator[](int i) const { return value[i + Radius]; }

  float value[kN + 2 * Radius];
};

/// Windows over x. With means, a row's moments are taken about its own centre, so that a large offset cancels nothing.
template <class T, int Radius, int Reach, bool Full, bool HasMeans>
class Squares {
 public:
  static constexpr int kRing = 2 * Radius + 1;

  __device__ __forceinline__ Squares(const Formula& formula, int column, int width) : formula_(formula) {
#pragma unroll
    for (int i = -Reach; i < kN + Reach; ++i) inside_[i + Reach] = column + i >= 0 && column + i < width ? 1 : 0;
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      count_[i] = formula_.sum<Reach, Full>(inside_[i + Reach], [&](int d) { return inside_[i + Reach + d]; });
      inverse_count_[i] = quick_reciprocal(fmaxf(count_[i], 1));
    }
  }

  /// Outside the plane, x is zero.
  __device__ __forceinline__ void add_row(int slot, const float (&own)[kN], bool present) {
    const Neighbourhood<Reach> x(own);
    present_[slot] = present ? 1 : 0;
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      const auto centred = [&](int d) { return HasMeans ? x[i + d] - inside_[i + Reach + d] * x[i] : x[i + d]; };
      const float sum = formula_.sum<Reach, Full>(-0.0F, centred);
      const float squares =
          formula_.sum<Reach, Full>(HasMeans ? -0.0F : x[i] * x[i], [&](int d) { return centred(d) * centred(d); });
      const float offset = sum * inverse_count_[i];
      ring_[slot][i] = {x[i], kWholeMean ? x[i] + offset : offset, HasMeans ? squares - sum * offset : squares};
    }
  }

  __device__ __forceinline__ float x(int slot, int rows_back, int i) const {
    return ring_[earlier<kRing>(slot, rows_back)][i].centre;
  }

  /// Σ (x - mean)² and Σ (x - mean) over the window that the row in `slot` completes.
  __device__ __forceinline__ float2 moments(int slot, int i, float mean) const {
    const auto at = [&](int d) { return earlier<kRing>(slot, Radius - d); };
    const auto over_rows = [&](auto term) { return formula_.sum<Radius, Full>(term(0), term); };
    const float within = over_rows([&](int d) { return ring_[at(d)][i].squares; });
    if (!HasMeans) return {within, 0};
    const auto gap = [&](int d) {
      const Row& row = ring_[at(d)][i];
      return kWholeMean ? row.offset - present_[at(d)] * mean : row.centre - present_[at(d)] * mean + row.offset;
    };
    return {within + count_[i] * over_rows([&](int d) { return gap(d) * gap(d); }), count_[i] * over_rows(gap)};
  }

 private:
  /// A float holds the mean of some halves with bits to spare.
  static constexpr bool kWholeMean = sizeof(T) < sizeof(float);

  struct Row {
    float centre;
    float offset;   ///< From the centre to the row's mean, or from zero if kWholeMean.
    float squares;  ///< About the row's mean, or about zero without means.
  };

  const Formula& formula_;
  float inside_[kN + 2 * Reach];
  float count_[kN];
  float inverse_count_[kN];
  float present_[kRing] = {};
  Row ring_[kRing][kN] = {};
};

/// The mirrored windows over t, which is zero outside the plane.
template <int Radius, int Reach, bool Full, bool HasMeans>
class Spreads {
 public:
  static constexpr int kRing = 2 * Radius + 1;

  __device__ __forceinline__ explicit Spreads(const Formula& formula) : formula_(formula) {}

  __device__ __forceinline__ void add_row(int slot, const float (&own_spread)[kN], const float (&own_means)[kN]) {
    const Neighbourhood<Reach> t(own_spread);
#pragma unroll
    for (int i = 0; i < kN; ++i) ring_[slot][i].sum = formula_.sum<Reach, Full>(t[i], [&](int d) { return t[i - d]; });
    if constexpr (HasMeans) {
      const Neighbourhood<Reach> means(own_means);
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        ring_[slot][i].central_mean = means[i];
        ring_[slot][i].moment =
            formula_.sum<Reach, Full>(-0.0F, [&](int d) { return t[i - d] * (means[i] - means[i - d]); });
      }
    }
  }

  /// Σ t * (x - mean) over the window that the row in `slot` completes.
  __device__ __forceinline__ float total(int slot, int i, float x) const {
    const auto term = [&](int d) {
      const Row& row = ring_[earlier<kRing>(slot, Radius + d)][i];
      return HasMeans ? (x - row.central_mean) * row.sum + row.moment : row.sum;
    };
    return formula_.sum<Radius, Full>(term(0), term) * (HasMeans ? 1 : x);
  }

 private:
  struct Row {
    float sum;
    float central_mean;
    float moment;  ///< Σ t * (central_mean - mean)
  };

  const Formula& formula_;
  Row ring_[kRing][kN] = {};
};

}  // namespace dnncuda::csl::normalization::strips
