// A warp takes 16 or 32 queries, and meets the keys a tile at a time. It keeps each query's largest score so far, and
// scales its sums down whenever that grows much, so the scores never leave the registers. A quantized softmax needs
// each query's total before it can round a share, so the warp then meets the keys twice.
#pragma once

#include <cstdint>
#include <type_traits>

#include "csl/attention/tiles_kernel.cuh"
#include "csl/device/indexing.cuh"
#include "csl/matmul/parameters.hpp"

#ifdef __CUDACC__
#include "csl/attention/products_kernel.cuh"
#include "csl/device/formula.cuh"
#endif

namespace dnncuda::csl::nn {

template <class T>
struct AttentionParams {
  Heads<T> y;
  Heads<T> q;
  Heads<T> k;
  Heads<T> v;
  Divisor query_tiles;
  Divisor column_tiles;
  Divisor heads[kHeadAxes];
  Divisor query_width;
  Divisor key_width;
  float factor;  ///< From a difference of scores to a power of 2. It is positive.
  bool zeroes_undefined_rows;
  float share_step;
  float most_share_steps;
};

#ifdef __CUDACC__

/// The softmax so far of a lane's two queries, which are 8 apart. Four lanes share each.
struct RunningSoftmax {
  template <class Combine>
  __device__ __forceinline__ static float across_row(float value, Combine combine) {
    value = combine(value, __shfl_xor_sync(0xffffffff, value, 1));
    return combine(value, __shfl_xor_sync(0xffffffff, value, 2));
  }

  /// The difference comes first: a mask of the lowest float would overflow under the factor.
  __device__ __forceinline__ float share(int row, float score, float factor) const {
    return quick_exp2((score - most[row]) * factor);
  }

  template <int Columns>
  __device__ __forceinline__ void raise(int row, float top, float factor, float (&sums)[Columns][4]) {
    const float before = most[row];
    most[row] = fmaxf(before, top);
    const float shrink = share(row, before, factor);
    total[row] *= shrink;
#pragma unroll
    for (int i = 0; i < 2 * Columns; ++i) sums[i / 2][2 * row + i % 2] *= shrink;
  }

  /// Turns the scores of `count` keys into shares of `most`.
  template <int Keys, int Columns>
  __device__ __forceinline__ void update(float (&scores)[Keys][4], int count, float factor, float (&sums)[Columns][4]) {
    float top[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      top[row] = fmaxf(scores[0][2 * row], scores[0][2 * row + 1]);
#pragma unroll
      for (int j = 1; j < Keys; ++j) top[row] = fmaxf(top[row], fmaxf(scores[j][2 * row], scores[j][2 * row + 1]));
    }
    // Shares up to 2^8 do no harm, so most tiles need no rescaling.
    if (__any_sync(0xffffffff, fmaxf(top[0] - most[0], top[1] - most[1]) * factor > 8)) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        raise(row, across_row(top[row], [](float a, float b) { return fmaxf(a, b); }), factor, sums);
      }
    }
#pragma unroll
    for (int j = 0; j < Keys; j += 2) {
      if (j == 0 || 8 * j < count) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          float& score = scores[j + i / 4][i % 4];
          total[i / 2 % 2] += score = share(i / 2 % 2, score, factor);
        }
      } else {
#pragma unroll
        for (int i = 0; i < 8; ++i) scores[j + i / 4][i % 4] = 0;
      }
    }
  }

  __device__ __forceinline__ float4 state() const { return make_float4(most[0], most[1], total[0], total[1]); }

  /// Adds the totals in another warp's state(). Returns the factors for that warp's sums.
  template <int Columns>
  __device__ __forceinline__ float2 take_on(float4 other, float factor, float (&sums)[Columns][4]) {
    raise(0, other.x, factor, sums);
    raise(1, other.y, factor, sums);
    const float2 shares = make_float2(share(0, other.x, factor), share(1, other.y, factor));
    total[0] += other.z * shares.x;
    total[1] += other.w * shares.y;
    return shares;
  }

  /// After the last update(). From then on a lane has the whole of its queries' totals.
  __device__ __forceinline__ void join_lanes() {
#pragma unroll
    for (float& own : total) own = across_row(own, [](float a, float b) { return a + b; });
  }

  /// Turns scores into whole numbers of steps, which any operand holds exactly.
  template <int Keys>
  __device__ __forceinline__ void quantize(float (&scores)[Keys][4], float factor, float step, float most_steps) const {
    const float steps[2] = {quick_reciprocal(total[0] * step), quick_reciprocal(total[1] * step)};
#pragma unroll
    for (int i = 0; i < 4 * Keys; ++i) {
      float& score = scores[i / 4][i % 4];
      score = round_into(share(i / 2 % 2, score, factor) * steps[i / 2 % 2], 0, most_steps);
    }
  }

  float most[2] = {-3.40282347e38F, -3.40282347e38F};
  float total[2] = {};
};

/// What a pass over the keys is for.
enum class Sweep : std::uint8_t { Everything, Totals, QuantizedShares };

/// A block is `Warps` along the queries, times `Splits` that each take their own `Keys` of a tile.
template <Math M, int Steps, int Columns, int Tiles, int Warps, int Splits, int Keys, bool Aligned, bool Warpgroups,
          bool KeysInRows, bool Quantized, class Formula>
class AttentionBlock {
  using T = ElementOf<M>;
  static constexpr int kThreads = Warps * Splits * kWarp;
  static constexpr int kQueries = Warps * Tiles * 16;
  static constexpr int kTileKeys = Splits * Keys;
  using QueryTile = HeadTile<T, kQueries, 2 * Steps * kVectorOf<T>, Aligned>;
  using KeyTile = HeadTile<T, kTileKeys, 2 * Steps * kVectorOf<T>, Aligned>;
  using ValueTile = HeadTile<T, kTileKeys, Columns, Aligned>;
  using ResultTile = HeadTile<T, kQueries, Columns, Aligned>;
  using Products = std::conditional_t<Warpgroups, WarpgroupProducts<M, Steps, Tiles, Keys, Columns>,
                                      WarpProducts<M, Steps, Tiles, Keys, Columns>>;

 public:
  __device__ __forceinline__ AttentionBlock(const AttentionParams<T>& params, const Formula& formula)
      : p_(params), formula_(formula) {
    int index = static_cast<int>(blockIdx.x);
    first_query_ = p_.query_tiles.take(index) * kQueries;
    first_column_ = p_.column_tiles.take(index) * Columns;
#pragma unroll
    for (int axis = 0; axis < kHeadAxes; ++axis) head_[axis] = p_.heads[axis].take(index);
  }

  __device__ __forceinline__ void run() {
    if constexpr (Quantized) {
      sweep<Sweep::Totals>();
      if constexpr (Splits > 1) share_totals();
#pragma unroll
      for (RunningSoftmax& softmax : softmax_) softmax.join_lanes();
    }
    sweep<Quantized ? Sweep::QuantizedShares : Sweep::Everything>();
    if constexpr (Splits > 1) join_splits();
    if (has_queries() && split() == 0) store();
  }

 private:
  /// Shared memory has the queries, and then two stages of keys and values.
  template <Sweep S>
  __device__ __forceinline__ void sweep() {
    constexpr bool kIsFirst = S != Sweep::QuantizedShares;
    constexpr bool kMixes = S != Sweep::Totals;
    typename QueryTile::template Cursor<kThreads> q(p_.q, head_, first_query_, 0);
    typename KeyTile::template Cursor<kThreads> k(p_.k, head_, 0, 0);
    typename ValueTile::template Cursor<kThreads> v(p_.v, head_, 0, first_column_);
    const auto stage_of = [](unsigned first) {
      return memory() + QueryTile::kBytes + first / kTileKeys % 2 * (KeyTile::kBytes + ValueTile::kBytes);
    };
    const auto load_keys = [&](int first) {
      KeyTile{stage_of(first)}.template load<true>(k);
      if constexpr (kMixes) ValueTile{stage_of(first) + KeyTile::kBytes}.template load<true>(v);
      commit_copies();
    };
    if constexpr (kIsFirst) {
      await_previous_kernel();
      QueryTile{memory()}.template load<false>(q);
    }
    load_keys(0);
#pragma unroll 1
    for (int first = 0; first < p_.k.rows; first += kTileKeys) {
      await_batches<0>();
      if constexpr (M == Math::Tf32) {
        if (kIsFirst && first == 0) QueryTile{memory()}.template round_own<false>(q);
        KeyTile{stage_of(first)}.template round_own<true>(k);
        if constexpr (kMixes) ValueTile{stage_of(first) + KeyTile::kBytes}.template round_own<true>(v);
      }
      Products::publish_tiles();
      __syncthreads();
      if (first + kTileKeys < p_.k.rows) load_keys(first + kTileKeys);
      const int own = first + split() * Keys;
      if (!has_queries() || own >= p_.k.rows) continue;
      // In floats, a form for whole tiles would gain little and take seconds to compile.
      if (M == Math::Half && own + Keys <= p_.k.rows) {
        meet_keys<S, M == Math::Half>(stage_of(first), own);
      } else {
        meet_keys<S, false>(stage_of(first), own);
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ static unsigned char* memory() {
    return dynamic_shared_memory() + (0 - shared_address(dynamic_shared_memory())) % kTileAlignment;
  }
  __device__ __forceinline__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
  __device__ __forceinline__ static int row() { return static_cast<int>(threadIdx.x / kWarp % Warps) * Tiles * 16; }
  __device__ __forceinline__ static int split() {
    return Splits == 1 ? 0 : static_cast<int>(threadIdx.x / kWarp / Warps);
  }
  __device__ __forceinline__ bool has_queries() const {
    return first_query_ + row() / Products::kRowsInStep * Products::kRowsInStep < p_.q.rows;
  }

  template <Sweep S, bool Whole>
  __device__ __forceinline__ void meet_keys(unsigned char* stage, int first) {
    const int count = Whole ? Keys : p_.k.rows - first;
    float scores[Tiles][Keys / 8][4] = {};
    Products::score(scores, QueryTile{memory()}, row(), KeyTile{stage}, split() * Keys, count);
#pragma unroll
    for (int t = 0; t < Tiles; ++t) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        apply_formula<Whole>(scores[t], half, first_query_ + row() + 16 * t + 8 * half + lane() / 4, first);
      }
      float no_sums[1][4] = {};
      if constexpr (S == Sweep::Everything) softmax_[t].update(scores[t], count, p_.factor, sums_[t]);
      if constexpr (S == Sweep::Totals) softmax_[t].update(scores[t], count, p_.factor, no_sums);
      if constexpr (S == Sweep::QuantizedShares)
        softmax_[t].quantize(scores[t], p_.factor, p_.share_step, p_.most_share_steps);
    }
    if constexpr (S != Sweep::Totals)
      Products::mix(sums_, scores, ValueTile{stage + KeyTile::kBytes}, split() * Keys, count);
  }

  /// To one query's scores. Those of keys that do not exist become minus infinity.
  template <bool Whole>
  __device__ __forceinline__ void apply_formula(float (&scores)[Keys / 8][4], int half, int query, int first) const {
    constexpr int kN = Formula::kN;
    int at[4 + kHeadAxes] = {0, 0, 0, min(query, p_.q.rows - 1), head_[0], head_[1], head_[2], head_[3]};
    at[2] = p_.query_width.take(at[3]);
#pragma unroll
    for (int n = 0; n < Keys / 4; n += kN) {
      const int key = first + n / 4 * 16 + lane() % 4 * 4 + n % 4;
      at[0] = at[1] = Whole ? key : min(key, (p_.k.rows - 1) & -kN);
      if constexpr (KeysInRows) at[0] = p_.key_width.take(at[1]);
      float own[kN];
      float results[kN];
#pragma unroll
      for (int i = 0; i < kN; ++i) own[i] = scores[(n + i) / 2][2 * half + (n + i) % 2];
      formula_.compute(formula_.load(at), own, nullptr, results);
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        scores[(n + i) / 2][2 * half + (n + i) % 2] =
            Whole || key + i < p_.k.rows ? results[i] : __uint_as_float(0xff800000U);
      }
    }
  }

  /// Each split takes on the totals of the others, by way of the first stage's memory.
  __device__ __forceinline__ void share_totals() {
    static_assert(Tiles == 1 && kThreads * sizeof(float4) <= KeyTile::kBytes);
    RunningSoftmax& softmax = softmax_[0];
    auto* states = reinterpret_cast<float4*>(memory() + QueryTile::kBytes);
    states[threadIdx.x] = softmax.state();
    __syncthreads();
    softmax = {};
    float no_sums[1][4] = {};
#pragma unroll
    for (int other = 0; other < Splits; ++other)
      softmax.take_on(states[other * Warps * kWarp + threadIdx.x % (Warps * kWarp)], p_.factor, no_sums);
    __syncthreads();
  }

  /// The first split takes on the sums of the others. Those of quantized shares have one largest score already.
  __device__ __forceinline__ void join_splits() {
    static_assert(Tiles == 1);
    constexpr int kStride = Warps * kWarp;
    RunningSoftmax& softmax = softmax_[0];
    auto* parts = reinterpret_cast<float4*>(memory() + ResultTile::kBytes) + threadIdx.x % kStride;
    if (split() > 0) {
      parts += (split() - 1) * (Columns / 8 + 1) * kStride;
      *parts = softmax.state();
#pragma unroll
      for (const auto& four : sums_[0]) *(parts += kStride) = make_float4(four[0], four[1], four[2], four[3]);
    }
    __syncthreads();
    if (split() > 0) return;
#pragma unroll
    for (int other = 1; other < Splits; ++other, parts += kStride) {
      const float2 shares = softmax.take_on(*parts, p_.factor, sums_[0]);
#pragma unroll
      for (auto& four : sums_[0]) {
        const float4 part = *(parts += kStride);
        four[0] += part.x * shares.x;
        four[1] += part.y * shares.x;
        four[2] += part.z * shares.y;
        four[3] += part.w * shares.y;
      }
    }
  }

  /// By way of shared memory, so that whole vectors go out.
  __device__ __forceinline__ void store() const {
    const ResultTile tile{memory()};
#pragma unroll
    for (int i = 0; i < 2 * Tiles; ++i) {
      const float total =
          RunningSoftmax::across_row(softmax_[i / 2].total[i % 2], [](float a, float b) { return a + b; });
      const bool is_zero = p_.zeroes_undefined_rows && !(total > 0);
      const float factor = Quantized ? p_.share_step : quick_reciprocal(total);
#pragma unroll
      for (int j = 0; j < Columns / 8; ++j) {
        const float* sums = sums_[i / 2][j] + i % 2 * 2;
        const float pair[2] = {sums[0] * factor, sums[1] * factor};
        (is_zero ? Pack<T, 2>::zeros() : Pack<T, 2>::from(pair))
            .store(tile.at(row() + 8 * i, lane() / 4, 8 * j + lane() % 4 * 2));
      }
    }
    __syncwarp();
    tile.template store<16 * Tiles>({p_.y, head_, first_query_ + row(), first_column_}, row());
  }

  const AttentionParams<T>& p_;
  const Formula& formula_;
  int first_query_;
  int first_column_;
  int head_[kHeadAxes];
  RunningSoftmax softmax_[Tiles];
  float sums_[Tiles][Columns / 8][4] = {};
};

/// The formula's coordinates are a key's column and row, a query's column and row, and then the head's.
template <int Arithmetic, int Steps, int Columns, int Tiles, int Warps, int Splits, int Keys, int Aligned,
          int Warpgroups, int KeysInRows, int Quantized, class T, class Formula>
__device__ __forceinline__ void attend(const AttentionParams<T>& p, const Formula& formula) {
  AttentionBlock<static_cast<Math>(Arithmetic), Steps, Columns, Tiles, Warps, Splits, Keys, Aligned != 0,
                 Warpgroups != 0, KeysInRows != 0, Quantized != 0, Formula>(p, formula)
      .run();
}

#endif

}  // namespace dnncuda::csl::nn
