// A row is one class of one image. Its sorted candidates are cut into tiles, which blocks take in order. A block
// compares its tile with the survivors of the earlier tiles as they appear, and settles its own once the last of those
// is done. So one long row keeps the whole GPU busy, and memory is linear in the number of boxes. A block waits only
// for tiles that running blocks have taken.
#include "csl/detection/suppression.hpp"
#include "csl/index/sort.cuh"

namespace dnncuda::csl::nn {
namespace {

using Form = Suppression::Form;

constexpr int kTile = 256;
constexpr int kWords = kTile / kWarp;
/// Warp n answers for candidate n of each word, and its lanes hold the boxes that those are compared with. So a
/// candidate that is beaten costs nothing more.
constexpr int kBlock = kWarp * kWarp;

/// The sort clears it.
struct RowState {
  __device__ __forceinline__ static int survivors_in(unsigned long long progress) {
    return static_cast<int>(progress & 0xffffffffU);
  }
  __device__ __forceinline__ static int tiles_in(unsigned long long progress) {
    return static_cast<int>(progress >> 32);
  }

  unsigned long long progress;  ///< The number of finished tiles, above that of their survivors.
  int next_tile;
};

/// Floats of rank 3, or the first three axes of more.
struct Strided {
  Strided() = default;
  explicit Strided(const AnyTensor& tensor) : data(static_cast<float*>(tensor.data)) {
    for (int axis = 0; axis < 3; ++axis) step[axis] = tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis];
  }
  __device__ __forceinline__ float* at(std::int64_t image, std::int64_t label, int box) const {
    return data + image * step[0] + label * step[1] + box * step[2];
  }

  float* data = nullptr;
  std::int64_t step[3] = {};
};

/// A row has its state, and then each survivor's place plus one. So a place shows by itself whether it has arrived, and
/// no fence has to order it before the progress.
struct Survivors {
  static constexpr int kStateWords = sizeof(RowState) / sizeof(int);

  __host__ __device__ __forceinline__ int pitch() const { return kStateWords + (most + 1) / 2 * 2; }
  __device__ __forceinline__ RowState& state(std::int64_t row) const {
    return *reinterpret_cast<RowState*>(words + row * pitch());
  }
  __device__ __forceinline__ int* entries(std::int64_t row) const { return words + row * pitch() + kStateWords; }
  __device__ __forceinline__ int count(std::int64_t row) const { return RowState::survivors_in(state(row).progress); }
  __device__ __forceinline__ int place(std::int64_t row, std::int64_t rank) const { return entries(row)[rank] - 1; }

  int* words;
  int most;
  std::int64_t rows;
  Divisor classes;
};

struct SuppressParams {
  Form form;
  int ignored_class;
  Strided boxes;
  std::int64_t coordinate_step;
  const float* most_overlap;
  SortedRows sorted;
  Survivors survivors;
  Strided scores;
  Strided groups;       ///< It may have no data.
  Strided kept_scores;  ///< If it has data, the survivors' scores are copied there.
};

/// The two low coordinates, and then the two high ones.
__device__ __forceinline__ float4 corners_of(const float* box, std::int64_t step, Form form) {
  const float4 b{box[0], box[step], box[2 * step], box[3 * step]};
  if (form == Form::AnyCorners) {
    return {b.x < b.z ? b.x : b.z, b.y < b.w ? b.y : b.w, b.x < b.z ? b.z : b.x, b.y < b.w ? b.w : b.y};
  }
  if (form == Form::Corners || form == Form::Pixels) return b;
  constexpr float kFarAway = -1e6F;
  if (form == Form::Darknet && b.z * b.w <= Suppression::kPointArea) {
    return {kFarAway, kFarAway, kFarAway + 1, kFarAway + 1};
  }
  return {b.x - b.z / 2, b.y - b.w / 2, b.x + b.z / 2, b.y + b.w / 2};
}

struct Box {
  float4 corners;
  float area;
  float group;
};

/// In shared memory.
template <int Count>
struct Boxes {
  __device__ __forceinline__ Box operator[](int i) const { return {corners[i], rest[i].x, rest[i].y}; }
  __device__ __forceinline__ void set(int i, const Box& box) {
    corners[i] = box.corners;
    rest[i] = {box.area, box.group};
  }

  float4 corners[Count];
  float2 rest[Count];
};

struct Overlap {
  /// No product is fused with a sum, so an overlap at the threshold falls on the same side as on a CPU.
  __device__ __forceinline__ float area_of(float4 box) const {
    return __fmul_rn(box.z - box.x + margin, box.w - box.y + margin);
  }

  float margin;
  float most;
};

/// Tells whether two boxes overlap too much. It does without the division, and so without a branch, unless `Divides`.
template <bool Divides>
struct Judge {
  __device__ __forceinline__ bool clash(const Box& a, const Box& b) {
    const float4 common{fmaxf(a.corners.x, b.corners.x), fmaxf(a.corners.y, b.corners.y),
                        fminf(a.corners.z, b.corners.z), fminf(a.corners.w, b.corners.w)};
    const float shared = overlap.area_of(common);
    const float both = a.area + b.area - shared;
    const bool meet = common.z >= common.x && common.w >= common.y && shared > 0 && a.group == b.group;
    if constexpr (Divides) return meet && shared / both > overlap.most;
    const float excess = shared - overlap.most * both;
    if (meet && !(fabsf(excess) > 1e-5F * both + 1e-30F)) doubts = 1;
    return meet && excess > 0;
  }

  Overlap overlap;
  unsigned doubts = 0;  ///< Whether an overlap was too near the threshold for that.
};

/// The warp does `work` with the quick judge, and again with the exact one if a lane had doubts.
template <class Work>
__device__ __forceinline__ void judged(Overlap overlap, Work work) {
  Judge<false> quick{overlap};
  work(quick);
  Judge<true> exact{overlap};
  if (__any_sync(kAllLanes, quick.doubts) != 0) work(exact);
}

struct SharedTile {
  Boxes<kTile> own;
  Boxes<kBlock> earlier;
  /// For each candidate, a bit for each that it overlaps, up to its own word. The spare word avoids bank conflicts.
  unsigned rivals[kTile][kWords + 1];
  int places[kTile];
  unsigned unbeaten[kWarp];  ///< For each warp, a bit for each of its candidates that no earlier tile beats.
  unsigned long long progress;
  int tile;
};

__device__ __forceinline__ int lowest_bit(unsigned bits) { return __ffs(static_cast<int>(bits)) - 1; }

/// For the words that blocks tell each other.
template <class T>
__device__ __forceinline__ volatile T& between_blocks(T& word) {
  return word;
}

/// Those of the warp's `unbeaten` candidates that clash with none of `count` earlier survivors. It takes two candidates
/// at a time, so that their steps overlap.
__device__ __forceinline__ unsigned outlast(const SharedTile& shared, Overlap overlap, int warp, unsigned unbeaten,
                                            int count) {
#pragma unroll 1
  for (int first = 0; first < count && unbeaten != 0; first += kWarp) {
    const Box survivor = shared.earlier[min(first + static_cast<int>(threadIdx.x % kWarp), count - 1)];
    const unsigned before = unbeaten;
    judged(overlap, [&](auto& judge) {
      unbeaten = before;
#pragma unroll 1
      for (unsigned left = before; left != 0;) {
        const int words[2] = {lowest_bit(left), kWarp - 1 - __clz(static_cast<int>(left))};
#pragma unroll
        for (const int word : words) {
          const bool loses = judge.clash(shared.own[word * kWarp + warp], survivor);
          if (__any_sync(kAllLanes, loses) != 0) unbeaten &= ~(1U << word);
          left &= ~(1U << word);
        }
      }
    });
  }
  return unbeaten;
}

__device__ __forceinline__ void find_rivals(SharedTile& shared, Overlap overlap, int warp, unsigned unbeaten) {
  const auto lane = static_cast<int>(threadIdx.x % kWarp);
#pragma unroll 1
  for (; unbeaten != 0; unbeaten &= unbeaten - 1) {
    const int slot = lowest_bit(unbeaten) * kWarp + warp;
    const Box own = shared.own[slot];
    unsigned rivals = 0;  // Lane n keeps those of word n.
    judged(overlap, [&](auto& judge) {
#pragma unroll
      for (int word = 0; word < kWords; ++word) {
        if (word % 2 == 0 && word > slot / kWarp) break;
        const unsigned bits = __ballot_sync(kAllLanes, judge.clash(own, shared.own[word * kWarp + lane]));
        if (lane == word) rivals = bits;
      }
    });
    if (lane < kWords) shared.rivals[slot][lane] = rivals;
  }
}

struct Settled {
  unsigned kept;  ///< A bit for each word whose candidate in this lane is among the survivors.
  int total;      ///< Of the row, so far.
};

/// Finds the tile's survivors, and puts them after the `count` earlier ones, up to `most` in all. One warp does it all,
/// as the later tiles wait for this and barriers are slow.
__device__ __forceinline__ Settled settle(const SharedTile& shared, int* entries, int count, int most) {
  const auto lane = static_cast<int>(threadIdx.x);
  const unsigned unbeaten = shared.unbeaten[lane];
  const unsigned lanes_below = (1U << lane) - 1;
  // All is loaded first, as each step below waits for the one before.
  unsigned rivals[kWords][kWords];
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
#pragma unroll
    for (int other = 0; other <= word; ++other) rivals[word][other] = shared.rivals[word * kWarp + lane][other];
  }
  unsigned kept[kWords];
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
    unsigned beaters = ~unbeaten >> word & 1;
#pragma unroll
    for (int earlier = 0; earlier < word; ++earlier) beaters |= rivals[word][earlier] & kept[earlier];
    // Each round settles at least the first candidate that was still wrong.
    kept[word] = __ballot_sync(kAllLanes, beaters == 0);
    for (unsigned before = 0; kept[word] != before;) {
      before = kept[word];
      kept[word] = __ballot_sync(kAllLanes, (beaters | (rivals[word][word] & lanes_below & before)) == 0);
    }
  }
  unsigned own = 0;
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
    const int position = count + __popc(kept[word] & lanes_below);
    const int entry = shared.places[word * kWarp + lane] + 1;
    if ((kept[word] >> lane & 1) != 0 && position < most) {
      between_blocks(entries[position]) = entry;
      own |= 1U << word;
    }
    count += __popc(kept[word]);
  }
  return {own, min(count, most)};
}

__global__ void __launch_bounds__(kBlock, 1) suppress_tiles(const __grid_constant__ SuppressParams p) {
  SharedTile& shared = *reinterpret_cast<SharedTile*>(dynamic_shared_memory());
  const int thread = static_cast<int>(threadIdx.x);
  const int warp = uniform(thread / kWarp);
  const std::int64_t row = blockIdx.x % p.survivors.rows;
  std::int64_t image = row;
  const std::int64_t label = p.survivors.classes.take(image);
  RowState& state = p.survivors.state(row);
  int* entries = p.survivors.entries(row);
  await_previous_kernel();
  const int candidates = uniform(label == p.ignored_class ? 0 : p.sorted.counts[row]);
  if (blockIdx.x / p.survivors.rows * kTile >= candidates) return;
  const Overlap overlap{p.form == Form::Pixels ? 1.0F : 0.0F, *p.most_overlap};
  const auto box_at = [&](int place) {
    const float4 corners = corners_of(p.boxes.at(image, label, place), p.coordinate_step, p.form);
    return Box{corners, overlap.area_of(corners), p.groups.data != nullptr ? *p.groups.at(image, label, place) : 0};
  };

  for (;;) {
    if (thread == 0) shared.tile = atomicAdd(&state.next_tile, 1);
    __syncthreads();
    const int tile = uniform(shared.tile);
    if (std::int64_t{tile} * kTile >= candidates) return;
    const int size = min(candidates - tile * kTile, kTile);
    if (thread < kTile) {
      shared.places[thread] = thread < size ? p.sorted.place(row, tile * kTile + thread) : 0;
      shared.own.set(thread, box_at(shared.places[thread]));
    }
    __syncthreads();
    unsigned unbeaten = (1U << (size + kWarp - 1 - warp) / kWarp) - 1;
    int seen = 0;
    bool is_next = false;
    // Compares the tile with the survivors that have appeared. Returns false if there are enough of them.
    const auto meet_survivors = [&](bool waits) {
      // The first warp reads the next entries together with the progress, which saves a trip to memory.
      int entry = 0;
      for (bool polls = warp == 0; polls;) {
        const unsigned long long seen_by_lane = between_blocks(state.progress);
        if (seen + thread < p.survivors.most) entry = between_blocks(entries[seen + thread]);
        const unsigned long long now = uniform(seen_by_lane);
        polls = waits && RowState::tiles_in(now) != tile && RowState::survivors_in(now) == seen;
        if (thread == 0 && !polls) shared.progress = now;
      }
      __syncthreads();
      const unsigned long long progress = uniform(shared.progress);
      const int published = RowState::survivors_in(progress);
      if (published >= p.survivors.most) return false;
      const int count = min(published - seen, kBlock);
      is_next = RowState::tiles_in(progress) == tile && seen + count == published;
      if (thread < count) {
        while (entry == 0) entry = between_blocks(entries[seen + thread]);
        shared.earlier.set(thread, box_at(entry - 1));
      }
      seen += count;
      __syncthreads();
      unbeaten = outlast(shared, overlap, warp, unbeaten, count);
      return true;
    };

    // Late in a row most candidates are beaten already, and need not be compared with each other.
#pragma unroll 1
    for (bool is_first = true; !is_next; is_first = false) {
      if (!meet_survivors(!is_first)) return;
      if (is_first) find_rivals(shared, overlap, warp, unbeaten);
    }
    if (thread % kWarp == 0) shared.unbeaten[warp] = unbeaten;
    __syncthreads();

    if (warp > 0) continue;
    const Settled settled = settle(shared, entries, seen, p.survivors.most);
    if (thread == 0) between_blocks(state.progress) = static_cast<unsigned long long>(tile + 1) << 32 | settled.total;
    for (unsigned left = p.kept_scores.data != nullptr ? settled.kept : 0; left != 0; left &= left - 1) {
      const int place = shared.places[lowest_bit(left) * kWarp + thread];
      *p.kept_scores.at(image, label, place) = *p.scores.at(image, label, place);
    }
  }
}

constexpr int kListed = 8 * kThreads;  ///< By each block.

struct ListParams {
  Survivors survivors;
  std::int64_t* rows;
  std::int64_t* count;
};

__global__ void __launch_bounds__(kThreads) list_rows(const __grid_constant__ ListParams p) {
  const Survivors& all = p.survivors;
  const std::int64_t row = blockIdx.x % all.rows;
  const std::int64_t first = blockIdx.x / all.rows * kListed;
  std::int64_t image = row;
  const std::int64_t label = all.classes.take(image);
  await_previous_kernel();
  std::int64_t before = 0;
  std::int64_t total = 0;
  for (std::int64_t other = threadIdx.x; other < all.rows; other += kThreads) {
    const int count = all.count(other);
    total += count;
    if (other < row) before += count;
  }
  before = block_sum(before);
  total = block_sum(total);
  if (blockIdx.x == 0 && threadIdx.x == 0) *p.count = total;
  const int own = all.count(row);
  const auto write = [&](std::int64_t to, std::int64_t a, std::int64_t b, std::int64_t c) {
    p.rows[3 * to] = a;
    p.rows[3 * to + 1] = b;
    p.rows[3 * to + 2] = c;
  };
  for (std::int64_t i = first + threadIdx.x; i < first + kListed && i < all.most; i += kThreads) {
    if (i < own) write(before + i, image, label, all.place(row, i));
    if (row * all.most + i >= total) write(row * all.most + i, 0, 0, 0);
  }
}

struct GatherParams {
  Survivors survivors;
  Strided scores;
  Divisor record;
  Divisor most;
  float* y;
  float filler;
};

__global__ void __launch_bounds__(kThreads) gather_records(const __grid_constant__ GatherParams p) {
  const Survivors& all = p.survivors;
  const std::int64_t index = flat_thread_index();
  std::int64_t image = index;
  const std::int64_t field = p.record.take(image);
  const std::int64_t rank = p.most.take(image);
  await_previous_kernel();
  if (image >= all.rows) return;
  const bool exists = rank < all.count(image);
  p.y[index] = exists ? p.scores.at(image, 0, all.place(image, rank))[field] : p.filler;
}

struct FillParams {
  LoopNest<1> loops;
  float* y;
  float value;
};

__global__ void __launch_bounds__(kThreads) fill_scores(const __grid_constant__ FillParams p) {
  const std::int64_t index = flat_thread_index();
  std::int64_t offsets[1] = {};
  p.loops.advance(index, offsets);
  await_previous_kernel();
  if (index < p.loops.count()) p.y[offsets[0]] = p.value;
}

class Suppressor {
 public:
  Suppressor(const SuppressionInputs& inputs, WorkspaceLayout& workspace)
      : in_(inputs),
        candidates_(static_cast<int>(std::min(inputs.how.candidates, inputs.scores.shape()[2]))),
        sorter_({inputs.scores, 2, true, candidates_, inputs.score_threshold}, workspace) {
    const Dims& shape = inputs.scores.shape();
    const std::int64_t rows = shape[0] * shape[1];
    const auto most = static_cast<int>(inputs.how.most_survivors(shape[2]));
    survivors_ = {nullptr, most, rows, Divisor(shape[1])};
    survivors_.words = workspace.take<int>(rows * survivors_.pitch());
  }

  const Survivors& run(const Context& context, Strided kept_scores) const {
    const SuppressParams params{in_.how.form,
                                in_.how.ignored_class,
                                Strided(in_.boxes),
                                in_.boxes.strides()[3],
                                in_.most_overlap,
                                sorter_.run(context, {survivors_.words, survivors_.rows * survivors_.pitch()}),
                                survivors_,
                                Strided(in_.scores),
                                in_.groups ? Strided(*in_.groups) : Strided(),
                                kept_scores};
    const auto each_row = std::clamp<std::int64_t>(capabilities_for(context).multiprocessors / survivors_.rows, 1,
                                                   ceil_div(candidates_, kTile));
    launch(context, {survivors_.rows * each_row, kBlock, 1, sizeof(SharedTile)}, suppress_tiles, params);
    return survivors_;
  }

 private:
  const SuppressionInputs& in_;
  int candidates_;
  RowSorter sorter_;
  Survivors survivors_{};
};

}  // namespace

std::size_t workspace_bytes(const SuppressionInputs& inputs) {
  WorkspaceLayout workspace;
  const Suppressor suppressor(inputs, workspace);
  return workspace.bytes();
}

void list_survivors(const Context& context, const SuppressionInputs& inputs, const AnyTensor& rows,
                    const AnyTensor& count) {
  WorkspaceLayout workspace(context);
  const Survivors survivors = Suppressor(inputs, workspace).run(context, {});
  launch(context, {survivors.rows * ceil_div(survivors.most, kListed), kThreads}, list_rows,
         ListParams{survivors, static_cast<std::int64_t*>(rows.data), static_cast<std::int64_t*>(count.data)});
}

void gather_survivors(const Context& context, const SuppressionInputs& inputs, float filler, const AnyTensor& y) {
  WorkspaceLayout workspace(context);
  const Survivors survivors = Suppressor(inputs, workspace).run(context, {});
  launch(context, one_thread_each(y.descriptor.size()), gather_records,
         GatherParams{survivors, Strided(inputs.scores), Divisor(y.shape()[2]), Divisor(survivors.most),
                      static_cast<float*>(y.data), filler});
}

void keep_surviving_scores(const Context& context, const SuppressionInputs& inputs, float filler, const AnyTensor& y) {
  const FillParams fill{LoopNest<1>(loops_of({y.descriptor})), static_cast<float*>(y.data), filler};
  launch(context, one_thread_each(fill.loops.count()), fill_scores, fill);
  WorkspaceLayout workspace(context);
  Suppressor(inputs, workspace).run(context, Strided(y));
}

}  // namespace dnncuda::csl::nn
