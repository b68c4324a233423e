// A key holds an element's order above its place, so no two keys of a row are equal. A block sorts tiles of them with a
// bitonic network. In a merge, each key finds its rank by a binary search in every run of its group.
#include "csl/index/sort.cuh"

namespace dnncuda::csl::nn {
namespace {

using NarrowKey = std::uint64_t;
using WideKey = __uint128_t;  ///< For int64.

template <class Key>
struct Runs {
  Key* keys;
  int* counts;
  Divisor each_row;
  Divisor capacity;
};

template <class Key>
struct TileParams {
  LoopNest<2> rows;  ///< Their numbers, and x.
  Elements x;
  std::int64_t step;
  int length;
  Divisor tile;
  bool largest_first;
  const float* threshold;
  Runs<Key> to;
  Cleared cleared;
};

/// All ones for an element that takes no part.
template <class Key>
__device__ __forceinline__ Key key_of(const TileParams<Key>& p, std::int64_t offset, std::uint32_t place) {
  if constexpr (std::is_same_v<Key, WideKey>) {
    const std::uint64_t order = p.x.template at<std::uint64_t>(offset) ^ std::uint64_t{1} << 63;
    return Key{p.largest_first ? ~order : order} << 32 | place;
  } else {
    constexpr std::uint32_t kSign = 0x80000000U;
    std::uint32_t order = 0;
    if (p.x.floating) {
      const float value = p.x[offset];
      if (p.threshold != nullptr && !(value > *p.threshold)) return ~Key{0};
      const std::uint32_t bits = value == 0 ? 0 : isnan(value) ? ~kSign : __float_as_uint(value);
      order = (bits & kSign) != 0 ? ~bits : bits | kSign;
    } else {
      order = static_cast<std::uint32_t>(p.x.integer(offset)) ^ kSign;
    }
    return Key{p.largest_first ? ~order : order} << 32 | place;
  }
}

__device__ __forceinline__ NarrowKey of_other_lane(NarrowKey key, int distance) {
  return __shfl_xor_sync(kAllLanes, key, distance);
}
__device__ __forceinline__ WideKey of_other_lane(WideKey key, int distance) {
  return WideKey{of_other_lane(static_cast<NarrowKey>(key >> 64), distance)} << 64 |
         of_other_lane(static_cast<NarrowKey>(key), distance);
}

/// A thread has one key. A block has one tile of a long row, or several short rows.
template <class Key>
__global__ void __launch_bounds__(kSortTile) sort_tiles(const __grid_constant__ TileParams<Key> p) {
  constexpr Key kNone = ~Key{0};
  const int tile = static_cast<int>(p.tile.value());
  std::int64_t run = flat_thread_index();
  const int slot = static_cast<int>(p.tile.take(run));
  std::int64_t row = run;
  const std::int64_t place = p.to.each_row.take(row) * tile + slot;
  std::int64_t offsets[2] = {};
  p.rows.advance(row, offsets);
  await_previous_kernel();
  for (std::int64_t i = flat_thread_index(); i < p.cleared.count; i += std::int64_t{gridDim.x} * kSortTile)
    p.cleared.words[i] = 0;
  Key key = kNone;
  if (row < p.rows.count() && place < p.length) key = key_of(p, offsets[1] + place * p.step, place);

  // Two buffers in turn need only one barrier for each exchange.
  int turn = 0;
  const auto of_thread = [&](unsigned thread) {
    Key* buffer = reinterpret_cast<Key*>(dynamic_shared_memory()) + (turn ^= 1) * kSortTile;
    buffer[threadIdx.x] = key;
    __syncthreads();
    return buffer[thread % kSortTile];
  };
  const bool is_last = slot == tile - 1;
  Key next = of_thread(threadIdx.x + 1);
  if (__syncthreads_or(!is_last && next < key) != 0) {
#pragma unroll
    for (int level = 1; 1 << level <= kSortTile; ++level) {
      const int size = 1 << level;
      if (size > tile) break;
#pragma unroll
      for (int bit = level - 1; bit >= 0; --bit) {
        const int distance = 1 << bit;
        const Key other = distance < kWarp ? of_other_lane(key, distance) : of_thread(threadIdx.x ^ distance);
        const bool takes_less = ((slot & size) == 0) == ((slot & distance) == 0);
        if ((other < key) == takes_less) key = other;
      }
    }
    next = of_thread(threadIdx.x + 1);
  }

  if (row >= p.rows.count()) return;
  const int capacity = static_cast<int>(p.to.capacity.value());
  if (key == kNone) {
    if (slot == 0) p.to.counts[run] = 0;
    return;
  }
  if (slot < capacity) p.to.keys[run * capacity + slot] = key;
  if (is_last || next == kNone) p.to.counts[run] = min(slot + 1, capacity);
}

template <class Key>
struct MergeParams {
  Runs<Key> from;
  Runs<Key> to;
  std::int64_t rows;
};

template <class Key>
__global__ void __launch_bounds__(kThreads) merge_runs(const __grid_constant__ MergeParams<Key> p) {
  std::int64_t run = flat_thread_index();
  const int slot = static_cast<int>(p.from.capacity.take(run));
  std::int64_t row = run;
  const int run_in_row = static_cast<int>(p.from.each_row.take(row));
  const int way = run_in_row % kMergeWays;
  await_previous_kernel();
  if (row >= p.rows) return;
  const bool has_key = slot < p.from.counts[run];
  const bool is_first = slot == 0 && way == 0;
  if (!has_key && !is_first) return;

  // The search in each run is at `next`, and ends at `last`. That in an empty one stays at the thread's own key.
  const auto pitch = static_cast<unsigned>(p.from.capacity.value());
  const unsigned own = way * pitch + slot;
  const int ways = min(kMergeWays, static_cast<int>(p.from.each_row.value()) - (run_in_row - way));
  const int* counts = p.from.counts + (run - way);
  unsigned next[kMergeWays];
  unsigned last[kMergeWays];
  unsigned starts = 0;
  int total = 0;
  int longest = 0;
#pragma unroll
  for (int i = 0; i < kMergeWays; ++i) {
    const int count = counts[min(i, ways - 1)] * static_cast<int>(i < ways);
    next[i] = count > 0 ? i * pitch : own;
    last[i] = next[i] + max(count - 1, 0);
    starts += next[i];
    total += count;
    longest = max(longest, count);
  }
  const std::int64_t target = row * p.to.each_row.value() + run_in_row / kMergeWays;
  const int room = static_cast<int>(p.to.capacity.value());
  if (is_first) p.to.counts[target] = min(total, room);
  if (!has_key) return;

  // The searches advance together and without branches, so their loads overlap. Most keys soon turn out to lie beyond
  // the head.
  const Key* group = p.from.keys + (run - way) * pitch;
  const Key key = group[own];
  int rank = 0;
  for (unsigned step = 1U << (31 - __clz(longest)); step > 0 && rank < room; step /= 2) {
    Key probes[kMergeWays];
#pragma unroll
    for (int i = 0; i < kMergeWays; ++i) probes[i] = group[min(next[i] + step - 1, last[i])];
    unsigned sum = 0;
#pragma unroll
    for (int i = 0; i < kMergeWays; ++i) {
      next[i] = probes[i] < key ? min(next[i] + step, last[i] + 1) : next[i];
      sum += next[i];
    }
    rank = static_cast<int>(sum - starts);
  }
  if (rank < room) p.to.keys[target * room + rank] = key;
}

}  // namespace

RowSorter::RowSorter(const RowSort& sort, WorkspaceLayout& workspace)
    : sort_(sort), rows_(rows_along(sort.axis, sort.x.shape()).size()) {
  const std::int64_t length = sort.x.shape()[sort.axis];
  tile_ = static_cast<int>(std::min<std::int64_t>(next_power_of_two(length), kSortTile));
  levels_.push_back({ceil_div<std::int64_t>(length, tile_), std::min(tile_, sort.kept)});
  while (levels_.back().runs > 1) {
    const Level last = levels_.back();
    levels_.push_back({ceil_div<std::int64_t>(last.runs, kMergeWays),
                       static_cast<int>(std::min<std::int64_t>(std::int64_t{last.capacity} * kMergeWays, sort.kept))});
  }
  const std::int64_t key_bytes = sort.x.type == DataType::Int64 ? sizeof(WideKey) : sizeof(NarrowKey);
  for (std::size_t side = 0; side < 2 && side < levels_.size(); ++side) {
    std::int64_t keys = 0;
    for (std::size_t i = side; i < levels_.size(); i += 2) keys = std::max(keys, levels_[i].runs * levels_[i].capacity);
    keys_[side] = workspace.take<std::byte>(rows_ * keys * key_bytes);
    counts_[side] = workspace.take<int>(rows_ * levels_[side].runs);
  }
}

template <class Key>
SortedRows RowSorter::run_with(const Context& context, Cleared cleared) const {
  const auto runs_at = [&](std::size_t i) {
    return Runs<Key>{static_cast<Key*>(keys_[i % 2]), counts_[i % 2], Divisor(levels_[i].runs),
                     Divisor(levels_[i].capacity)};
  };
  const AnyTensor& x = sort_.x;
  const TensorDescriptor rows = rows_along(sort_.axis, x.shape());
  const TileParams<Key> params{LoopNest<2>(loops_of({rows, across(x.descriptor, sort_.axis, rows.shape())})),
                               Elements(x),
                               x.strides()[sort_.axis],
                               static_cast<int>(x.shape()[sort_.axis]),
                               Divisor(tile_),
                               sort_.largest_first,
                               sort_.threshold,
                               runs_at(0),
                               cleared};
  const auto blocks = ceil_div<std::int64_t>(rows_ * levels_[0].runs * tile_, kSortTile);
  launch(context, {blocks, kSortTile, 1, 2 * kSortTile * sizeof(Key)}, sort_tiles<Key>, params);
  for (std::size_t i = 0; i + 1 < levels_.size(); ++i) {
    launch(context, one_thread_each(rows_ * levels_[i].runs * levels_[i].capacity), merge_runs<Key>,
           MergeParams<Key>{runs_at(i), runs_at(i + 1), rows_});
  }
  const Runs<Key> last = runs_at(levels_.size() - 1);
  return {reinterpret_cast<const int*>(last.keys), sizeof(Key) / sizeof(int), sort_.kept, last.counts};
}

SortedRows RowSorter::run(const Context& context, Cleared cleared) const {
  return sort_.x.type == DataType::Int64 ? run_with<WideKey>(context, cleared) : run_with<NarrowKey>(context, cleared);
}

}  // namespace dnncuda::csl::nn
