// A thread takes one vector of channels in a few neighbouring columns, which share most of their taps.
#include "csl/kernel/launch.cuh"
#include "csl/nn/activation.cuh"
#include "csl/nn/image.cuh"
#include "csl/nn/windows.hpp"

namespace dnncuda::csl::nn {
namespace {

constexpr int kThreads = 128;

template <class T>
struct DepthwiseParams {
  Image<T> y;
  Image<T> x;
  Image<T> residual;
  PixelGrid grid;
  const T* filters;
  const float* bias;
  int channels;
  Pair pad;
  Activation activation;
};

template <class T, int Size, int Stride, int Columns>
__global__ void __launch_bounds__(kThreads) convolve_depthwise(const DepthwiseParams<T> p) {
  constexpr int kN = kVectorOf<T>;
  constexpr int kTaps = (Columns - 1) * Stride + Size;
  constexpr int kRowsAtOnce =
      Columns == 1 && Size < 7 ? Size : 1;  // Few threads wait on latency, so they issue all loads early.
  using Vector = Pack<T, kN>;
  const PixelGrid::Place place = p.grid.place();
  await_previous_kernel();
  if (place.image >= p.grid.images) return;

  float sums[Columns][kN];
#pragma unroll
  for (int i = 0; i < kN; ++i) {
    const float bias = p.bias ? p.bias[place.channel + i] : 0;
#pragma unroll
    for (int column = 0; column < Columns; ++column) sums[column][i] = bias;
  }
  const int left = place.column * Stride - p.pad[1];
#pragma unroll kRowsAtOnce
  for (int dy = 0; dy < Size; ++dy) {
    const int row = place.row * Stride - p.pad[0] + dy;
    const T* from = p.x.at(place.image, row, left, place.channel);
    const bool row_inside = static_cast<unsigned>(row) < static_cast<unsigned>(p.x.height);
    Vector taps[kTaps];
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const bool inside = row_inside && static_cast<unsigned>(left + tap) < static_cast<unsigned>(p.x.width);
      taps[tap] = inside ? Vector::load(from + tap * p.x.pixel_stride) : Vector::zeros();
    }
#pragma unroll
    for (int dx = 0; dx < Size; ++dx) {
      const Vector weight = Vector::load(p.filters + (dy * Size + dx) * p.channels + place.channel);
#pragma unroll
      for (int column = 0; column < Columns; ++column) {
#pragma unroll
        for (int i = 0; i < kN; ++i) sums[column][i] += weight[i] * taps[column * Stride + dx][i];
      }
    }
  }

#pragma unroll
  for (int column = 0; column < Columns; ++column) {
    if (place.column + column >= p.y.width) break;
    if (p.residual.data) {
      const Vector residual = Vector::load(p.residual.at(place.image, place.row, place.column + column, place.channel));
#pragma unroll
      for (int i = 0; i < kN; ++i) sums[column][i] += residual[i];
    }
    apply(p.activation, sums[column]);
    Vector::from(sums[column]).store(p.y.at(place.image, place.row, place.column + column, place.channel));
  }
}

}  // namespace

bool is_supported(const Depthwise& convolution) {
  const Window& window = convolution.window;
  return (window.size == Pair{3, 3} || window.size == Pair{5, 5} || window.size == Pair{7, 7}) &&
         (window.stride == Pair{1, 1} || window.stride == Pair{2, 2}) && window.dilation == Pair{1, 1} &&
         has_channel_vectors(convolution.x) && has_channel_vectors(convolution.y) &&
         (!convolution.residual || has_channel_vectors(*convolution.residual));
}

void convolve(const Context& context, const Depthwise& convolution) {
  with_tuned_type(convolution.y.type, [&](auto element) {
    using T = decltype(element);
    const DepthwiseParams<T> params{Image<T>(convolution.y),
                                    Image<T>(convolution.x),
                                    convolution.residual ? Image<T>(*convolution.residual) : Image<T>(),
                                    PixelGrid(convolution.y.shape(), kVectorOf<T>, convolution.columns_per_thread),
                                    static_cast<const T*>(convolution.filters.get()),
                                    convolution.bias.get(),
                                    static_cast<int>(convolution.y.shape()[1]),
                                    convolution.window.pad_begin,
                                    convolution.activation};
    const Geometry geometry{ceil_div<std::int64_t>(params.grid.threads(), kThreads), kThreads};
    with_constant<3, 5, 7>(convolution.window.size[0], [&](auto size) {
      with_constant<1, 2>(convolution.window.stride[0], [&](auto stride) {
        with_constant<1, 4>(convolution.columns_per_thread, [&](auto columns) {
          launch(context, geometry, convolve_depthwise<T, size(), stride(), columns()>, params);
        });
      });
    });
  });
}

}  // namespace dnncuda::csl::nn
