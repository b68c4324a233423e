// Divisive normalization of dense planes. A block takes a band of rows, or a few whole planes: either is one contiguous
// run, so it moves in vectors whatever the width. A thread walks down a column in shared memory. It condenses each row
// of the window once and keeps those summaries in a ring of registers, which makes the cost linear in the window.
#include "csl/kernel/indexing.cuh"
#include "csl/kernel/staging.cuh"
#include "csl/normalization/math.cuh"

namespace dnncuda::csl::normalization {
namespace {

template <class T>
struct BandParams {
  Formula formula;
  const T* x;
  const T* means;
  const T* dy;
  T* out;
  T* dmeans;
  std::int64_t all_planes;
  int height;
  Divisor width;
  Divisor bands;
  Divisor segments;
  int band_rows;
  int planes;
  int area_size;
};

struct Rows {
  int first;
  int end;

  __device__ __forceinline__ Rows widened(int by, int height) const {
    return {max(first - by, 0), min(end + by, height)};
  }
  __device__ __forceinline__ bool holds(int row) const { return row >= first && row < end; }
};

/// Which columns around a thread's own lie in both the plane and the window. A mirrored window is the set of elements
/// whose own windows hold the centre.
template <int Radius, bool Full, bool Mirrored>
struct Window {
  __device__ __forceinline__ Window(const Formula& formula, int column, int width) {
#pragma unroll
    for (int distance = -Radius; distance <= Radius; ++distance) {
      const bool inside = distance == 0 || static_cast<unsigned>(column + distance) < static_cast<unsigned>(width);
      has[distance + Radius] = inside && formula.covers<Full>(Mirrored ? -distance : distance);
      count += has[distance + Radius] ? 1.0F : 0.0F;
    }
  }

  template <class T>
  __device__ __forceinline__ float read(const T* centre, int distance, float otherwise) const {
    return has[distance + Radius] ? static_cast<float>(centre[distance]) : otherwise;
  }

  /// `summarize(at)` condenses the window's row around an element. `emit(row, at, centre, for_rows)` follows for each
  /// of `rows`, where `for_rows(visit)` passes the summaries of its window. Rows outside the plane are all zeros.
  template <class Summarize, class Emit>
  __device__ __forceinline__ static void walk(const Formula& formula, Rows rows, int top, int width, int height,
                                              Summarize summarize, Emit emit) {
    using Summary = decltype(summarize(0));
    constexpr int kRing = 2 * Radius + 1;
    const auto summary_of = [&](int row) {
      return static_cast<unsigned>(row) < static_cast<unsigned>(height) ? summarize(top + row * width) : Summary{};
    };
    Summary ring[kRing];
#pragma unroll
    for (int slot = 0; slot < kRing - 1; ++slot) ring[slot] = summary_of(rows.first - Radius + slot);
    for (int base = rows.first; base < rows.end; base += kRing) {
#pragma unroll
      for (int slot = 0; slot < kRing; ++slot) {
        const int row = base + slot;
        if (row >= rows.end) break;
        ring[(slot + kRing - 1) % kRing] = summary_of(row + Radius);
        emit(row, top + row * width, ring[(slot + Radius) % kRing], [&](auto visit) {
#pragma unroll
          for (int distance = -Radius; distance <= Radius; ++distance) {
            if (formula.covers<Full>(Mirrored ? -distance : distance)) visit(ring[(slot + Radius + distance) % kRing]);
          }
        });
      }
    }
  }

  bool has[2 * Radius + 1];
  float count = 0;
};

/// A row of x. With means, its moments are taken about its own centre and mean, so that a large offset cancels nothing.
struct RowOfX {
  float centre;
  float mean_minus_centre;
  float squares;  ///< About the row's mean, or about zero without means.
  float present;  ///< 1, or 0 outside the plane.
};

/// Calls `emit(row, at, x, Σ (x - mean)², Σ (x - mean))` down a column.
template <int Radius, bool Full, bool HasMeans, class T, class Emit>
__device__ __forceinline__ void walk_squares(const BandParams<T>& p, const T* x, const T* means, Rows rows, int top,
                                             int column, Emit emit) {
  const int width = static_cast<int>(p.width.value());
  const Window<Radius, Full, false> window(p.formula, column, width);
  const float inverse_count = 1 / window.count;
  const auto summarize = [&](int at) {
    const auto centre = static_cast<float>(x[at]);
    float sum = 0;
    float squares = HasMeans ? 0 : centre * centre;
#pragma unroll
    for (int distance = -Radius; distance <= Radius; ++distance) {
      if (distance == 0) continue;
      const float value = HasMeans ? window.read(x + at, distance, centre) - centre : window.read(x + at, distance, 0);
      sum += value;
      squares += value * value;
    }
    if (!HasMeans) return RowOfX{centre, 0, squares, 1};
    return RowOfX{centre, sum * inverse_count, squares - sum * (sum * inverse_count), 1};
  };
  window.walk(p.formula, rows, top, width, p.height, summarize, [&](int row, int at, RowOfX own, auto for_rows) {
    const float mean = HasMeans ? static_cast<float>(means[at]) : 0;
    float within = 0;
    float between = 0;
    float sum = 0;
    for_rows([&](RowOfX other) {
      within += other.squares;
      if (!HasMeans) return;
      const float gap = other.centre - other.present * mean + other.mean_minus_centre;
      between += gap * gap;
      sum += gap;
    });
    emit(row, at, own.centre, HasMeans ? within + window.count * between : within, window.count * sum);
  });
}

/// A row of t, with the means taken about the row's central one.
struct RowOfSpread {
  float central_mean;
  float sum;
  float moment;  ///< Σ t * (central_mean - mean)
};

/// Calls `emit(at, Σ t[i] * (x - means[i]))` down a column.
template <int Radius, bool Full, bool HasMeans, class T, class Emit>
__device__ __forceinline__ void walk_spread(const BandParams<T>& p, const T* x, const T* means, const float* spread,
                                            Rows rows, int top, int column, Emit emit) {
  const int width = static_cast<int>(p.width.value());
  const Window<Radius, Full, true> window(p.formula, column, width);
  const auto summarize = [&](int at) {
    RowOfSpread row{HasMeans ? static_cast<float>(means[at]) : 0, spread[at], 0};
#pragma unroll
    for (int distance = -Radius; distance <= Radius; ++distance) {
      if (distance == 0) continue;
      const float t = window.read(spread + at, distance, 0);
      row.sum += t;
      if (HasMeans) row.moment += t * (row.central_mean - window.read(means + at, distance, 0));
    }
    return row;
  };
  window.walk(p.formula, rows, top, width, p.height, summarize, [&](int, int at, RowOfSpread, auto for_rows) {
    const auto own = static_cast<float>(x[at]);
    float total = 0;
    for_rows([&](RowOfSpread other) {
      total += HasMeans ? (own - other.central_mean) * other.sum + other.moment : own * other.sum;
    });
    emit(at, total);
  });
}

template <class T, int Radius, bool Full, bool HasMeans, bool Backward>
__global__ void __launch_bounds__(512) divisive_bands(const __grid_constant__ BandParams<T> p) {
  const int width = static_cast<int>(p.width.value());
  int plane_group = static_cast<int>(blockIdx.x);
  const int first_row = p.bands.take(plane_group) * p.band_rows;
  const std::int64_t first_plane = static_cast<std::int64_t>(plane_group) * p.planes;
  const int planes = static_cast<int>(min(p.all_planes - first_plane, static_cast<std::int64_t>(p.planes)));
  const Rows band{first_row, min(first_row + p.band_rows, p.height)};
  const Rows normalized = band.widened(Backward ? Radius : 0, p.height);
  const Rows staged = normalized.widened(Radius, p.height);

  // Every tensor has an area of shared memory, indexed like the run of global memory that starts at the staged rows.
  const std::int64_t origin = (first_plane * p.height + staged.first) * width;
  const int other_planes = (planes - 1) * p.height;
  const auto start_of = [&](Rows rows) { return (rows.first - staged.first) * width; };
  const auto size_of = [&](Rows rows) { return (other_planes + rows.end - rows.first) * width; };
  unsigned char* free_area = dynamic_shared_memory();
  const auto mirror = [&](const T* tensor, Rows rows, bool load) {
    T* area = mirror_of(tensor + origin, free_area);
    free_area += p.area_size * sizeof(T);
    if (load) stage_in(area + start_of(rows), tensor + origin + start_of(rows), size_of(rows));
    return area;
  };
  await_previous_kernel();
  const float prior_scale = p.formula.prior_scale;
  const bool has_dmeans = HasMeans && Backward && p.dmeans != nullptr;
  const T* x = mirror(p.x, staged, true);
  const T* means = HasMeans ? mirror(p.means, normalized, true) : nullptr;
  const T* dy = Backward ? mirror(p.dy, normalized, true) : nullptr;
  T* out = mirror(p.out, band, prior_scale != 0);
  T* dmeans = has_dmeans ? mirror(p.dmeans, band, prior_scale != 0) : nullptr;
  float* spread = reinterpret_cast<float*>(free_area);
  finish_copies();
  __syncthreads();

  const auto put = [&](T* to, float value) {
    if (prior_scale != 0) value += prior_scale * static_cast<float>(*to);
    *to = static_cast<T>(value);
  };
  const auto for_columns = [&](Rows rows, auto visit) {
    const int segments = static_cast<int>(p.segments.value());
    const int segment = (rows.end - rows.first + segments - 1) / segments;
    for (int walk = static_cast<int>(threadIdx.x); walk < planes * segments * width;
         walk += static_cast<int>(blockDim.x)) {
      int plane = walk;
      const int column = p.width.take(plane);
      const int first = rows.first + p.segments.take(plane) * segment;
      const int top = (plane * p.height - staged.first) * width + column;
      if (first < rows.end) visit(Rows{first, min(first + segment, rows.end)}, top, column);
    }
  };
  const auto write_back = [&](T* tensor, const T* area) {
    stage_out(tensor + origin + start_of(band), area + start_of(band), size_of(band));
  };

  for_columns(normalized, [&](Rows rows, int top, int column) {
    walk_squares<Radius, Full, HasMeans>(
        p, x, means, rows, top, column, [&](int row, int at, float own, float squares, float sum) {
          if constexpr (Backward) {
            const Gradient gradient = p.formula.gradient(squares, own, static_cast<float>(dy[at]));
            spread[at] = gradient.spread;
            spread[p.area_size + at] = gradient.direct;
            if (has_dmeans && band.holds(row)) put(dmeans + at, -gradient.spread * sum);
          } else {
            put(out + at, own * p.formula.factor(squares));
          }
        });
  });
  __syncthreads();
  if constexpr (Backward) {
    if (has_dmeans) write_back(p.dmeans, dmeans);
    for_columns(band, [&](Rows rows, int top, int column) {
      walk_spread<Radius, Full, HasMeans>(p, x, means, spread, rows, top, column,
                                          [&](int at, float sum) { put(out + at, spread[p.area_size + at] + sum); });
    });
    __syncthreads();
  }
  write_back(p.out, out);
}

}  // namespace

void launch_bands(const Context& context, const Call& call, const Plan& plan, Blend blend) {
  with_type_and_window(call, plan, [&](auto element, auto radius, auto full) {
    using T = decltype(element);
    const auto data_of = [](const std::optional<AnyTensor>& tensor) {
      return static_cast<T*>(tensor ? tensor->data : nullptr);
    };
    const Dims& shape = call.x.shape();
    const BandParams<T> params{Formula(call, blend),
                               data_of(call.x),
                               data_of(call.means),
                               data_of(call.dy),
                               data_of(call.out),
                               data_of(call.dmeans),
                               shape[0] * shape[1],
                               static_cast<int>(shape[2]),
                               Divisor(shape[3]),
                               Divisor(ceil_div<std::int64_t>(shape[2], plan.band_rows)),
                               Divisor(ceil_div(plan.band_rows, plan.segment)),
                               plan.band_rows,
                               plan.planes,
                               plan.area_size};
    with_constant<0, 1>(call.means ? 1 : 0, [&](auto means) {
      with_constant<0, 1>(call.dy ? 1 : 0, [&](auto backward) {
        launch(context, plan.geometry, divisive_bands<T, radius(), full(), means() == 1, backward() == 1>, params);
      });
    });
  });
}

}  // namespace dnncuda::csl::normalization
