// A convolution as a matrix product on Hopper: a row for each output pixel, a column for each filter. A block takes one
// tile after another. One warp has the TMA fill a ring of stages with pixels, and another fills a ring with filters.
// Teams of warpgroups take the tiles in turn, so that one multiplies while the others run their epilogues. Where tiles
// are few, the blocks of a cluster share the depth of one.
#pragma once

#include "csl/conv/wgmma_epilogue_kernel.cuh"
#include "csl/conv/wgmma_params_kernel.cuh"
#include "csl/device/async_copy.cuh"

namespace dnncuda::csl::nn {

/// A position in a ring.
struct Cursor {
  /// After `count` stages.
  __device__ __forceinline__ Cursor(const Ring& of, unsigned shared, int count = 0)
      : ring(of), start(shared + of.start), stage(of.stages.take(count)), lap(count) {}

  __device__ __forceinline__ unsigned address() const { return start + stage * ring.stage_bytes; }
  __device__ __forceinline__ void advance() {
    if (++stage != static_cast<int>(ring.stages.value())) return;
    stage = 0;
    ++lap;
  }

  const Ring& ring;
  unsigned start;
  int stage;
  int lap;
};

template <Math M, int ChunkBytes, int Columns, int Stack, int Warpgroups, int Teams, int Blocks>
class WgmmaBlock {
  static constexpr WgmmaTile kTile{Columns, Stack, Warpgroups, Teams, Blocks};
  static constexpr int kRows = kTile.rows();
  static constexpr int kTeamWarps = 4 * Warpgroups;
  static constexpr int kChunk = ChunkBytes / (is_of_bytes(M) ? 1 : (M == Math::Half ? 2 : 4));
  static constexpr int kSliceBytes = Columns * ChunkBytes;
  static constexpr int kWarps = kTile.threads() / kWarp;
  // The places of the barriers. Those of the pixels' full stages come first.
  static constexpr int kFreePixels = kMostStages;
  static constexpr int kFullFilters = 2 * kMostStages;
  static constexpr int kFreeFilters = 3 * kMostStages;
  static constexpr int kPartialSums = 4 * kMostStages;
  static constexpr int kTurns = kPartialSums + 1;
  static_assert((kTurns + Teams) * kBarrierBytes <= kAllBarriersBytes);

  using Sums = float[Stack][Columns / 2];

 public:
  __device__ __forceinline__ explicit WgmmaBlock(const WgmmaParams& p)
      : p_(p),
        shared_(uniform((shared_address(dynamic_shared_memory()) + kSwizzleAlignment - 1) & ~(kSwizzleAlignment - 1U))),
        first_tile_(static_cast<int>(blockIdx.x)),
        rank_(Teams == 1 ? p.splits.take(first_tile_) : 0),
        first_slice_(rank_ * p.slices_per_split),
        slices_(min(p.slices_per_split, p.slices - first_slice_)),
        loads_(slices_ + static_cast<int>(p.slices_per_load.value()) - 1) {
    p.slices_per_load.take(loads_);
  }

  template <bool ByPixel, class Formula>
  __device__ __forceinline__ void run(const Formula& epilogue) const {
    const int warp = uniform(static_cast<int>(threadIdx.x) / kWarp);
    if (is_elected()) prepare(warp);
    publish_barriers();
    __syncthreads();
    if (is_split()) meet_cluster();

    if (warp >= Teams * kTeamWarps) {
      set_registers<kTile.first_registers(), WgmmaTile::kLoaderRegisters>();
      if (warp % 4 == 0) is_im2col(p_.gathering) ? load_pixels<true>() : load_pixels<false>();
      if (warp % 4 == 1) load_filters();
    } else {
      set_registers<kTile.first_registers(), kTile.registers()>();
      compute<ByPixel>(epilogue, warp / kTeamWarps, warp % kTeamWarps);
    }
  }

 private:
  __device__ __forceinline__ Barrier barrier(int index) const { return {shared_ + index * kBarrierBytes}; }
  __device__ __forceinline__ int splits() const { return static_cast<int>(p_.splits.value()); }
  __device__ __forceinline__ bool is_split() const { return Teams == 1 && splits() > 1; }

  /// The warps share this work, as the lanes of one would initialize their barriers one after another.
  __device__ __forceinline__ void prepare(int warp) const {
    if (warp == kWarps - 1) prefetch(p_.x);
#pragma unroll
    for (int first = 0; first < kMostStages; first += kWarps) {
      if (first + warp >= kMostStages) break;
      barrier(first + warp).initialize(1);
      barrier(kFreePixels + first + warp).initialize(kTeamWarps);
      barrier(kFullFilters + first + warp).initialize(1);
      barrier(kFreeFilters + first + warp).initialize(kTeamWarps);
    }
    if (warp <= Teams) barrier(kPartialSums + warp).initialize(warp == 0 ? 1 : kTeamWarps);
  }

  /// Returns the column tile, and leaves the row tile in `tile`.
  __device__ __forceinline__ int take_column_tile(int& tile) const {
    if (p_.backwards) tile = p_.tiles - 1 - tile;
    return p_.column_tiles.take(tile);
  }

  template <bool Im2col>
  __device__ __forceinline__ void load_pixels() const {
    const bool by_tap = Im2col && p_.gathering == Gathering::Taps;
    const bool by_slice = !has_halo(p_.gathering);
    const int width = by_tap ? p_.window.size[1] * p_.window.dilation[1] : 0;
    const int height = by_tap ? p_.window.size[0] * p_.window.dilation[0] : 0;
    const int copies_per_load = by_slice ? p_.slices_per_step : 1;
    Cursor at(p_.pixel_ring, shared_);
#pragma unroll 1
    for (int tile = first_tile_; tile < p_.tiles; tile += p_.clusters) {
      int row_tile = tile;
      int bundle = take_column_tile(row_tile);
      p_.bundle_tiles.take(bundle);
      Pixel first = p_.gathering == Gathering::Matrix ? Pixel{row_tile * kRows, 0, 0} : p_.pixel_of(row_tile * kRows);
      first.column = first.column * p_.window.stride[1] - p_.window.pad_begin[1];
      first.row = first.row * p_.window.stride[0] - p_.window.pad_begin[0];
      int chunk = first_slice_;
      int across = p_.window_width.take(chunk) * p_.window.dilation[1];
      int down = p_.window_height.take(chunk) * p_.window.dilation[0];
      int channel = bundle * p_.bundle_channels + chunk * kChunk;
      if (tile == first_tile_) await_previous_kernel();
#pragma unroll 1
      for (int left = by_slice ? slices_ : loads_; left > 0; left -= copies_per_load, at.advance()) {
        const int bytes = min(left, copies_per_load) * p_.copy_bytes;
        const unsigned end = at.address() + bytes;
        const Barrier full = barrier(at.stage);
        if (at.lap > 0) barrier(kFreePixels + at.stage).wait(~at.lap & 1);
#pragma unroll 1
        for (unsigned to = at.address(); to < end; to += p_.copy_bytes) {
          if (is_elected()) {
            if (Im2col) start_im2col_copy(to, p_.x, channel, first.column, first.row, first.image, across, down, full);
            if (!Im2col) start_box_copy(to, p_.x, channel, first.column, first.row, first.image, full);
          }
          if (Im2col && (across += p_.window.dilation[1]) < width) continue;
          across = 0;
          if (Im2col && (down += p_.window.dilation[0]) < height) continue;
          down = 0;
          channel += kChunk;
        }
        if (is_elected()) full.arrive_expecting(bytes);
      }
    }
  }

  /// It does not wait for the previous kernel. Columns beyond the last filter keep what they held, and are not stored.
  __device__ __forceinline__ void load_filters() const {
    Cursor at(p_.filter_ring, shared_);
    const int stride = p_.padded_filters * ChunkBytes;
#pragma unroll 1
    for (int tile = first_tile_; tile < p_.tiles; tile += p_.clusters) {
      int row_tile = tile;
      const int first = take_column_tile(row_tile) * Columns;
      const int bytes = min(Columns, p_.padded_filters - first) * ChunkBytes;
      const unsigned char* from = p_.filters + (first_slice_ * stride + first * ChunkBytes);
#pragma unroll 1
      for (int left = slices_; left > 0; left -= p_.slices_per_step, at.advance()) {
        const int slices = min(left, p_.slices_per_step);
        const Barrier full = barrier(kFullFilters + at.stage);
        if (at.lap > 0) barrier(kFreeFilters + at.stage).wait(~at.lap & 1);
#pragma unroll 1
        for (int slice = 0; slice < slices; ++slice, from += stride) {
          if (is_elected()) start_bulk_copy(at.address() + slice * kSliceBytes, from, bytes, full);
        }
        if (is_elected()) full.arrive_expecting(bytes * slices);
      }
      if (p_.filters_stay) return;
    }
  }

  /// Adds the products of the block's tile number `turn`. A parity tells only neighbouring phases apart, so a team may
  /// wait for its stages only once the team before it has seen all of its own.
  template <class Totals>
  __device__ __forceinline__ void multiply(Totals& sums, int turn, int team, int warp) const {
    const bool is_leader = threadIdx.x % kWarp == 0;
    const bool awaits_filters = !p_.filters_stay || turn < Teams;
    const unsigned stack_stride = kWgmmaRows / 8 * p_.group_stride;
    Cursor pixels(p_.pixel_ring, shared_, turn * loads_);
    Cursor filters(p_.filter_ring, shared_, p_.filters_stay ? 0 : turn * loads_ * p_.steps_per_load);
    int used_pixels = -1;  // The stages that are free once the products of the step before have ended.
    int used_filters = -1;
    const auto release = [&] {
      if (is_leader && used_pixels >= 0) barrier(kFreePixels + used_pixels).arrive();
      if (is_leader && used_filters >= 0) barrier(kFreeFilters + used_filters).arrive();
    };
    if (Teams > 1) barrier(kTurns + team).wait((turn / Teams + (team == 0 ? 1 : 0)) & 1);

#pragma unroll
    for (auto& part : sums) pin(part);
    int remaining = slices_;
#pragma unroll 1
    do {
      unsigned left = in_vectors(pixels.address()) + warp / 4 * Stack * stack_stride;
      int in_row = p_.window.size[1];
      int steps = p_.steps_per_load;
#pragma unroll 1
      do {
        unsigned right = in_vectors(filters.address());
        int slices = min(remaining, p_.slices_per_step);
        remaining -= slices;
        if (awaits_filters) barrier(kFullFilters + filters.stage).wait(filters.lap & 1);
        if (steps == p_.steps_per_load) barrier(pixels.stage).wait(pixels.lap & 1);
#pragma unroll 1
        do {
          start_slice(sums, left, stack_stride, right);
          right += kSliceBytes / kVectorBytes;
          left += --in_row == 0 ? p_.next_row : p_.next_slice;
          if (in_row == 0) in_row = p_.window.size[1];
        } while (--slices > 0);
        if (Teams > 1 && remaining == 0 && is_leader) barrier(kTurns + (team + 1) % Teams).arrive();
        await_products<1>();
        release();
        used_pixels = -1;
        used_filters = p_.filters_stay ? -1 : filters.stage;
        filters.advance();
      } while (--steps > 0);
      used_pixels = pixels.stage;
      pixels.advance();
    } while (remaining > 0);
    await_products<0>();
#pragma unroll
    for (auto& part : sums) pin(part);
    release();
  }

  template <class Totals>
  __device__ __forceinline__ void start_slice(Totals& sums, unsigned left, unsigned stack_stride,
                                              unsigned right) const {
    begin_products();
#pragma unroll
    for (int depth = 0; depth < ChunkBytes / kVectorBytes; depth += kStepBytes / kVectorBytes) {
#pragma unroll
      for (int i = 0; i < Stack; ++i) {
        start_product<M>(sums[i], matrix_descriptor<ChunkBytes>(left + i * stack_stride + depth, p_.group_stride),
                         matrix_descriptor<ChunkBytes>(right + depth, 8 * ChunkBytes / kVectorBytes));
      }
    }
    commit_products();
  }

  /// Each warp's rows belong to one block of the cluster, which gets the others' sums. Returns whether it is this one.
  __device__ __forceinline__ bool gather_sums(Sums& sums, int warp) const {
    constexpr int kWarpBytes = kTile.sums() * kWarp * sizeof(float);
    int slot = warp;
    const int owner = p_.splits.take(slot);
    const int others = splits() - 1;
    unsigned place = shared_ + p_.partial_sums + slot * others * kWarpBytes + threadIdx.x % kWarp * kVectorBytes;
    if (owner != rank_) {
      place = in_block(place + (rank_ - (rank_ > owner ? 1 : 0)) * kWarpBytes, owner);
      const Barrier done{in_block(barrier(kPartialSums).address, owner)};
#pragma unroll
      for (int i = 0; i < kTile.sums(); i += 4) {
        send_four(place + i * kWarp * sizeof(float), &sums[i / (Columns / 2)][i % (Columns / 2)], done);
      }
      return false;
    }
    int owned = kTeamWarps - rank_ + others;
    p_.splits.take(owned);
    if (slot == 0 && threadIdx.x % kWarp == 0) barrier(kPartialSums).arrive_expecting(owned * others * kWarpBytes);
    barrier(kPartialSums).wait(0);
    const auto* from = static_cast<const float*>(__cvta_shared_to_generic(place));
#pragma unroll 1
    for (int other = 0; other < others; ++other, from += kTile.sums() * kWarp) {
#pragma unroll
      for (int i = 0; i < kTile.sums(); i += 4) {
        const auto four = Pack<float, 4>::load(from + i * kWarp);
#pragma unroll
        for (int k = 0; k < 4; ++k) sums[i / (Columns / 2)][i % (Columns / 2) + k] += four[k];
      }
    }
    return true;
  }

  template <bool ByPixel, class Formula>
  __device__ __forceinline__ void compute(const Formula& formula, int team, int warp) const {
    auto* staging = static_cast<float*>(
        __cvta_shared_to_generic(shared_ + p_.staging + (team * kTeamWarps + warp) * kStagingBytes));
    int slot = warp;
    const bool stores = Teams > 1 || p_.splits.take(slot) == rank_;
#pragma unroll 1
    for (int turn = team, tile = first_tile_ + team * p_.clusters; tile < p_.tiles;
         turn += Teams, tile += Teams * p_.clusters) {
      int row_tile = tile;
      const int first_channel = take_column_tile(row_tile) * Columns;
      const int first_row = row_tile * kRows + warp / 4 * Stack * kWgmmaRows + warp % 4 * 16;
      WarpEpilogue<Stack, Columns, kTile.registers(), ByPixel, Formula> epilogue(p_, formula, first_row, first_channel,
                                                                                 stores);
      Sums sums;
      const float* bias = rank_ == 0 ? p_.bias : nullptr;
      if constexpr (!is_of_bytes(M)) epilogue.start(sums, bias);
      if (turn == team) await_previous_kernel();
      epilogue.load_ahead();
      if constexpr (is_of_bytes(M)) {
        int whole[Stack][Columns / 2] = {};
        multiply(whole, turn, team, warp);
        epilogue.dequantize(sums, whole, p_.gain, bias);
      } else {
        multiply(sums, turn, team, warp);
      }
      if (is_split() && !gather_sums(sums, warp)) return;
      epilogue.finish(sums, staging);
    }
  }

  const WgmmaParams& p_;
  unsigned shared_;
  int first_tile_;
  int rank_;  ///< In the cluster.
  int first_slice_;
  int slices_;
  int loads_;
};

template <int Arithmetic, int ChunkBytes, int Columns, int Stack, int Warpgroups, int Teams, int Blocks, int ByPixel,
          class Formula>
__device__ __forceinline__ void convolve_by_warpgroups(const WgmmaParams& p, const Formula& epilogue) {
  const WgmmaBlock<static_cast<Math>(Arithmetic), ChunkBytes, Columns, Stack, Warpgroups, Teams, Blocks> block(p);
  block.template run<ByPixel != 0>(epilogue);
}

}  // namespace dnncuda::csl::nn
