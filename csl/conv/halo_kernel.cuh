// A convolution with few filters over a large image. A block keeps its filters in shared memory, and takes one tile of
// pixels after another. It reads each tile once, with the halo around it, and the tensor cores take every tap from
// there.
#pragma once

#include <array>
#include <cstdint>

#include "csl/conv/parameters.hpp"
#include "csl/device/image.cuh"
#include "csl/matmul/parameters.hpp"

#ifdef __CUDACC__
#include "csl/device/formula.cuh"
#include "csl/device/mma.cuh"
#endif

namespace dnncuda::csl::nn {

/// A row of a tile is one fragment.
constexpr int kTileWidth = 16;
constexpr int kMostFirstChannels = 4;

/// Shared memory holds the filters, the input of a tile, and for each vector of a filter its offset in that input.
/// Pitches are an odd number of vectors, so that eight rows fall into different banks.
struct SharedLayout {
  int channel_vectors;
  int depth_vectors;
  int steps;
  int filter_pitch;
  int pixel_pitch;
  int height;
  int width;
  int input;
  int offsets;
  int bytes;
};

struct FirstInput {
  Image<void> image;
  std::int64_t channel_stride;
  int channels;
  Divisor width;  ///< Of its part under a tile.
  Divisor block_height;
  Divisor block_width;
  Pair pad;
};

template <class T>
struct HaloParams {
  Image<T> x;
  const T* filters;
  const float* bias;
  int channels;  ///< Of y.
  int height;
  int width;
  int tiles;
  SharedLayout layout;
  Divisor filter_groups;
  Divisor tiles_across;
  Divisor tiles_down;
  Divisor channel_vectors;
  Divisor layout_width;
  Divisor window_width;
  Window window;
  FirstInput source;
};

#ifdef __CUDACC__

/// A lane ends up with two columns of each step. The filters are so ordered that those of four steps are neighbours.
template <int Filters>
constexpr int kRun = Filters < 32 ? Filters / 4 : 8;

template <int Filters>
__device__ __forceinline__ int filter_in_column(int column) {
  constexpr int kGroup = 4 * kRun<Filters>;
  return column / kGroup * kGroup + column % 8 / 2 * kRun<Filters> + column % kGroup / 8 * 2 + column % 2;
}

template <int Filters, class T>
__device__ __forceinline__ void load_filters(const HaloParams<T>& p, int first_filter) {
  const SharedLayout& layout = p.layout;
  const unsigned shared = shared_address(dynamic_shared_memory());
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  for (int column = thread / 8; column < Filters; column += threads / 8) {
    const int filter = first_filter + filter_in_column<Filters>(column);
    for (int vector = thread % 8; vector < 2 * layout.steps; vector += 8) {
      const bool exists = vector < layout.depth_vectors && filter < p.channels;
      start_copy_or_zeros(shared + column * layout.filter_pitch + vector * kVectorBytes,
                          p.filters + (exists ? (filter * layout.depth_vectors + vector) * kVectorOf<T> : 0), exists);
    }
  }
  for (int vector = thread; vector < 2 * layout.steps; vector += threads) {
    int tap = min(vector, layout.depth_vectors - 1);
    const int channel = p.channel_vectors.take(tap);
    const int across = p.window_width.take(tap) * p.window.dilation[1];
    reinterpret_cast<int*>(dynamic_shared_memory() + layout.offsets)[vector] =
        (tap * p.window.dilation[0] * layout.width + across) * layout.pixel_pitch + channel * kVectorBytes;
  }
}

template <class T>
__device__ __forceinline__ void load_input(const HaloParams<T>& p, int image, int top, int left) {
  const SharedLayout& layout = p.layout;
  const unsigned input = shared_address(dynamic_shared_memory()) + layout.input;
  const T* corner = p.x.at(image, top, left, 0);
  for (int index = threadIdx.x; index < layout.height * layout.width * layout.channel_vectors; index += blockDim.x) {
    int row = index;
    const int vector = p.channel_vectors.take(row);
    const int place = row * layout.pixel_pitch + vector * kVectorBytes;
    const int column = p.layout_width.take(row);
    const bool inside = static_cast<unsigned>(top + row) < static_cast<unsigned>(p.x.height) &&
                        static_cast<unsigned>(left + column) < static_cast<unsigned>(p.x.width);
    const int offset =
        row * static_cast<int>(p.x.row_stride) + column * static_cast<int>(p.x.pixel_stride) + vector * kVectorOf<T>;
    start_copy_or_zeros(input + place, inside ? corner + offset : p.x.data, inside);
  }
}

/// Does the work of space_to_depth() on the way. The channels that are left over stay zero.
template <class Source, class T>
__device__ __forceinline__ void load_source(const HaloParams<T>& p, int image, int top, int left) {
  constexpr int kAtOnce = 4;
  const FirstInput& source = p.source;
  const auto block_width = static_cast<int>(source.block_width.value());
  const auto block_height = static_cast<int>(source.block_height.value());
  const int count = p.layout.height * block_height * static_cast<int>(source.width.value());
  top = top * block_height - source.pad[0];
  left = left * block_width - source.pad[1];
  const Source* corner = static_cast<const Source*>(source.image.data) + image * source.image.image_stride +
                         top * source.image.row_stride + left * source.image.pixel_stride;
  for (int first = threadIdx.x; first < count; first += kAtOnce * blockDim.x) {
    Pack<Source, 1> values[kAtOnce][kMostFirstChannels];
    int places[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      int row = first + i * static_cast<int>(blockDim.x);
      const bool exists = row < count;
      int column = source.width.take(row);
      const bool inside = exists && static_cast<unsigned>(top + row) < static_cast<unsigned>(source.image.height) &&
                          static_cast<unsigned>(left + column) < static_cast<unsigned>(source.image.width);
      const Source* from = corner + (row * static_cast<int>(source.image.row_stride) +
                                     column * static_cast<int>(source.image.pixel_stride));
#pragma unroll
      for (int c = 0; c < kMostFirstChannels; ++c) {
        values[i][c] = inside && c < source.channels ? Pack<Source, 1>::load(from + c * source.channel_stride)
                                                     : Pack<Source, 1>::zeros();
      }
      const int channel =
          (source.block_height.take(row) * block_width + source.block_width.take(column)) * source.channels;
      places[i] =
          exists ? (row * p.layout.width + column) * p.layout.pixel_pitch + channel * static_cast<int>(sizeof(T)) : -1;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      T* to = reinterpret_cast<T*>(dynamic_shared_memory() + p.layout.input + places[i]);
#pragma unroll
      for (int c = 0; c < kMostFirstChannels; ++c) {
        if (places[i] >= 0 && c < source.channels) Pack<T, 1>::from({values[i][c][0]}).store(to + c);
      }
    }
  }
}

/// A lane's run of channels in its two pixels of each row.
template <int Run, int Rows, class T, class Formula>
__device__ __forceinline__ void store_runs(const HaloParams<T>& p, const Formula& epilogue,
                                           float (&values)[Rows * 2 * Run], int image, int top, int left, int channel) {
  constexpr int kN = Formula::kN;
  int at[4];
  // A place beyond the edge reads as one inside it.
  const auto move_to = [&](int i) {
    const int own[3] = {channel + i % Run, left + i / Run % 2 * 8, top + i / (2 * Run)};
    at[0] = min(own[0], p.channels - kN);
    at[1] = min(own[1], p.width - 1);
    at[2] = min(own[2], p.height - 1);
    at[3] = image;
    return own[0] < p.channels && own[1] < p.width && own[2] < p.height;
  };
  typename Formula::Inputs inputs[Rows * 2 * Run / kN];
#pragma unroll
  for (int i = 0; i < Rows * 2 * Run; i += kN) {
    move_to(i);
    inputs[i / kN] = epilogue.load(at);
  }
#pragma unroll
  for (int i = 0; i < Rows * 2 * Run; i += kN) {
    typename Formula::Result results[kN];
    epilogue.compute(inputs[i / kN], values + i, nullptr, results);
    if (move_to(i)) epilogue.store(at, results);
  }
}

/// `SourceBytes` is the size of a FirstInput's elements, or 0 without one.
template <int Arithmetic, int Filters, int Rows, int SourceBytes, class T, class Formula>
__device__ __forceinline__ void convolve_halos(const HaloParams<T>& p, const Formula& epilogue) {
  constexpr auto M = static_cast<Math>(Arithmetic);
  constexpr int kLength = kRun<Filters>;
  const SharedLayout& layout = p.layout;
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const int first_row = static_cast<int>(threadIdx.x) / kWarp * Rows;
  int first_tile = static_cast<int>(blockIdx.x);
  const int first_filter = p.filter_groups.take(first_tile) * Filters;
  int tile_step = static_cast<int>(gridDim.x);
  p.filter_groups.take(tile_step);
  constexpr bool kIsFirst = SourceBytes != 0;

  load_filters<Filters>(p, first_filter);
  for (int at = layout.input + threadIdx.x * kVectorBytes; kIsFirst && at < layout.offsets;
       at += blockDim.x * kVectorBytes) {
    *reinterpret_cast<uint4*>(dynamic_shared_memory() + at) = {};
  }
  const int first_channel = first_filter + lane % 4 * kLength;
  float bias[Filters / 4];
#pragma unroll
  for (int i = 0; i < Filters / 4; ++i) {
    const int channel = first_channel + i / kLength * 4 * kLength + i % kLength;
    bias[i] = p.bias != nullptr && channel < p.channels ? p.bias[channel] : 0;
  }
  const unsigned shared = shared_address(dynamic_shared_memory());
  const int row_pitch = p.window.stride[0] * layout.width * layout.pixel_pitch;
  const unsigned pixels =
      shared + layout.input + first_row * row_pitch + lane % 16 * p.window.stride[1] * layout.pixel_pitch;
  const unsigned filters = shared + right_offset(lane, layout.filter_pitch);
  const int* offsets = reinterpret_cast<const int*>(dynamic_shared_memory() + layout.offsets) + lane / 16;
  await_previous_kernel();

#pragma unroll 1
  for (int tile = first_tile; tile < p.tiles; tile += tile_step) {
    int image = tile;
    const int left = p.tiles_across.take(image) * kTileWidth;
    const int top = p.tiles_down.take(image) * static_cast<int>(blockDim.x) / kWarp * Rows;
    const int input_top = top * p.window.stride[0] - p.window.pad_begin[0];
    const int input_left = left * p.window.stride[1] - p.window.pad_begin[1];
    __syncthreads();
    if constexpr (kIsFirst)
      load_source<std::conditional_t<SourceBytes == 2, Half, float>>(p, image, input_top, input_left);
    if constexpr (!kIsFirst) load_input(p, image, input_top, input_left);
    commit_copies();
    await_batches<0>();
    __syncthreads();
    if (top + first_row >= p.height) continue;

    float sums[Rows][Filters / 8][4];
#pragma unroll
    for (int i = 0; i < Rows * Filters / 2; ++i) {
      sums[i / (Filters / 2)][i / 4 % (Filters / 8)][i % 4] = bias[i / 4 % (Filters / 8) * 2 + i % 2];
    }
    int offset = offsets[0];
#pragma unroll 2
    for (int step = 0; step < layout.steps; ++step) {
      Fragment<M> a[Rows];
      Fragment<M> b[Filters / 16];
#pragma unroll
      for (int i = 0; i < Rows; ++i) a[i].load(pixels + offset + i * row_pitch);
#pragma unroll
      for (int j = 0; j < Filters / 16; ++j) b[j].load(filters + j * 16 * layout.filter_pitch + step * kStepBytes);
      offset = offsets[2 * min(step + 1, layout.steps - 1)];
#pragma unroll
      for (int i = 0; i < Rows * Filters / 8; ++i)
        multiply(sums[i % Rows][i / Rows], a[i % Rows], b[i / Rows / 2], i / Rows % 2);
    }

#pragma unroll
    for (int group = 0; group < Filters / 4 / kLength; ++group) {
      float values[Rows * 2 * kLength];
#pragma unroll
      for (int i = 0; i < Rows * 2 * kLength; ++i) {
        values[i] = sums[i / (2 * kLength)][(group * kLength + i % kLength) / 2][i / kLength % 2 * 2 + i % 2];
      }
      store_runs<kLength, Rows>(p, epilogue, values, image, top + first_row, left + lane / 4,
                                first_channel + group * 4 * kLength);
    }
  }
}

#endif

}  // namespace dnncuda::csl::nn
