// Our own sliding-window kernels, for Half and float tensors of rank 4. Their channels must be contiguous unless said
// otherwise, and no output may overlap an input. The caller vouches for the pointers.
#pragma once

#include <array>
#include <optional>

#include "csl/core/axes.hpp"
#include "csl/core/geometry.hpp"
#include "csl/core/validate.hpp"
#include "csl/nn/parameters.hpp"

namespace dnncuda::csl::nn {

/// Whether the channels of every pixel are whole, aligned vectors.
inline bool has_channel_vectors(const AnyTensor& tensor) {
  const int vector = kVectorBytes / size_of(tensor.type);
  bool whole = tensor.shape()[1] % vector == 0 && tensor.strides()[1] == 1 && is_aligned(tensor.data, kVectorBytes);
  for (const int axis : {0, 2, 3}) whole = whole && (tensor.shape()[axis] == 1 || tensor.strides()[axis] % vector == 0);
  return whole;
}

/// y's shape says how many windows there are.
void pool(const Context& context, PoolingKind kind, const Window& window, const AnyTensor& y, const AnyTensor& x);

/// Each window's first maximum, as row * width + column, or -1 for a window outside the input. y is float.
void pool_indexes(const Context& context, const Window& window, const AnyTensor& y, const AnyTensor& x);

/// Each row or column of y is a weighted sum of `count` of x's. The table has an index and a weight for each of them.
struct TapTable {
  DevicePtr<const float> table;
  int count;
};

void resample(const Context& context, TapTable rows, TapTable columns, const AnyTensor& y, const AnyTensor& x);

/// The grid is N x height x width x 2 and holds x, then y. All three may have any strides and types.
void grid_sample(const Context& context, GridSampling how, const AnyTensor& y, const AnyTensor& x,
                 const AnyTensor& grid);

/// y = activation(convolution + bias + residual), with one filter to a channel.
struct Depthwise {
  Window window;
  AnyTensor y;
  AnyTensor x;
  std::optional<AnyTensor> residual;
  Activation activation;
  DevicePtr<const void> filters;  ///< Of y's type, as height x width x channels. Read while the kernel before runs.
  DevicePtr<const float> bias;    ///< May be null.
  Pair pixels_per_thread{1, 1};   ///< One of kDepthwiseShares.
};

/// The rows and columns that a thread may take.
constexpr std::array<Pair, 4> kDepthwiseShares{{{1, 1}, {1, 4}, {2, 2}, {4, 4}}};

/// Square windows of 3, 5 or 7, strides of 1 or 2, no dilation, and whole vectors of channels.
bool is_supported(const Depthwise& convolution);
void convolve(const Context& context, const Depthwise& convolution);

/// Moves each block of pixels into the channels of one pixel, which turns a strided convolution over few channels into
/// an unstrided one over enough of them for tensor cores:
///
///   y[n, (dy * block[1] + dx) * C + c, i, j] = x[n, c, i * block[0] + dy - pad[0], j * block[1] + dx - pad[1]]
///
/// The rest of y is zero. x may have any strides, and another type than y. y has whole vectors of channels.
void space_to_depth(const Context& context, Pair block, Pair pad, const AnyTensor& y, const AnyTensor& x);

}  // namespace dnncuda::csl::nn
