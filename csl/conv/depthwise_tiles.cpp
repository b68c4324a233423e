#include <algorithm>

#include "csl/conv/depthwise.hpp"
#include "csl/conv/depthwise_mma_kernel.cuh"
#include "csl/conv/depthwise_tiles_kernel.cuh"
#include "csl/core/vectors.hpp"

namespace dnncuda::csl::nn {
namespace {

/// How many tiles cover y.
struct Cover {
  std::int64_t channels;
  std::int64_t across;
  std::int64_t down;
  Geometry geometry;
};

Cover cover_of(const Depthwise& convolution, int channels, Pair pixels, int warps, int shared_bytes) {
  const Dims& shape = convolution.epilogue.output.shape();
  Cover cover{ceil_div<std::int64_t>(shape[1], channels),
              ceil_div<std::int64_t>(shape[3], pixels[1]),
              ceil_div<std::int64_t>(shape[2], pixels[0]),
              {}};
  cover.geometry = {shape[0] * cover.down * cover.across * cover.channels, warps * kWarp, 1, shared_bytes};
  return cover;
}

Cover cover_of(const Depthwise& convolution, DepthwiseTile tile) {
  const int size = convolution.window.size[0];
  if (tile.on_tensor_cores) {
    const int input_bytes = (tile.rows + size - 1) * (kMmaTileWidth + size - 1) * kMmaInputPitch;
    return cover_of(convolution, kMmaTileChannels, {tile.rows, kMmaTileWidth}, kMmaTileWarps,
                    std::max(input_bytes, tile.rows * kMmaTileWidth * kMmaSumsPitch));
  }
  const int stride = convolution.window.stride[0];
  const int channels = 2 * kWarp / tile.across;
  const auto patches = ceil_div<std::int64_t>(convolution.epilogue.output.shape()[2], tile.rows);
  const auto warps = static_cast<int>(ceil_div(patches, ceil_div<std::int64_t>(patches, kMostTileWarps)));
  const Pair pixels{warps * tile.rows, tile.across * tile.columns};
  const int read = ((pixels[0] - 1) * stride + size) * ((pixels[1] - 1) * stride + size);
  return cover_of(convolution, channels, pixels, warps, (size * size + read) * channels * size_of(convolution.x.type));
}

/// Whichever of 7 and 8 covers the length with less waste, in runs of `count` times that.
int seven_or_eight(std::int64_t length, int count) {
  return round_up<std::int64_t>(length, 7 * count) < round_up<std::int64_t>(length, 8 * count) ? 7 : 8;
}

}  // namespace

std::vector<DepthwiseTile> tiles_for(const Depthwise& convolution, const Capabilities& gpu) {
  if (convolution.window.dilation != Pair{1, 1} || !has_channel_vectors(convolution.x) ||
      !takes_vectors(over_image(convolution.epilogue), 2)) {
    return {};
  }
  const Window& window = convolution.window;
  const Dims& shape = convolution.epilogue.output.shape();
  const int across = shape[3] <= 8 ? 1 : 2;
  std::vector<DepthwiseTile> tiles;
  const auto offer = [&](DepthwiseTile tile) {
    if (cover_of(convolution, tile).geometry.fits(gpu)) tiles.push_back(tile);
  };
  for (const int rows : {1, 2}) offer({rows, seven_or_eight(shape[3], across), across, false});
  if (gpu.tensor_cores && convolution.x.type == DataType::Half && window.size[0] > 3 && window.stride[0] == 1 &&
      takes_vectors(over_image(convolution.epilogue), widest_vector(DataType::Half))) {
    for (const int rows : {2, seven_or_eight(shape[2], 1), 2 * seven_or_eight(shape[2], 2)}) offer({rows, 0, 0, true});
  }
  return tiles;
}

Generated generate(const Depthwise& convolution, DepthwiseTile tile, const jit::Gpu& gpu) {
  const Window& window = convolution.window;
  const Dims& shape = convolution.epilogue.output.shape();
  const Formula epilogue(convolution.epilogue.expression, over_image(convolution.epilogue),
                         tile.on_tensor_cores ? 8 : 2);
  jit::Source source{"depthwise_tiles",
                     "csl/conv/depthwise_tiles_kernel.cuh",
                     params_for("DepthwiseTilesParams", convolution.x.type),
                     jit::instance("convolve_depthwise_tiles",
                                   {window.size[0], window.stride[0], tile.rows, tile.columns, tile.across}),
                     kMostTileWarps * kWarp,
                     {epilogue.source},
                     /*copies_arguments=*/!epilogue.has_tables};
  if (tile.on_tensor_cores) {
    source.name = "depthwise_mma";
    source.header = "csl/conv/depthwise_mma_kernel.cuh";
    source.body = jit::instance("convolve_diagonals", {window.size[0], tile.rows});
    source.most_threads = kMmaTileWarps * kWarp;
    source.least_blocks = 3;
  }
  const jit::Kernel kernel(source, gpu);
  const Cover cover = cover_of(convolution, tile);
  const DepthwiseTilesParams<void> params{
      Image<void>(convolution.x), convolution.filters.get(),  convolution.bias.get(), static_cast<int>(shape[1]),
      static_cast<int>(shape[2]), static_cast<int>(shape[3]), window.pad_begin,       Divisor(cover.channels),
      Divisor(cover.across),      Divisor(cover.down),        convolution.backwards};
  return {{kernel, cover.geometry}, [=, words = epilogue.words](const Context& context) {
            kernel.launch(context, cover.geometry, params, words);
          }};
}

}  // namespace dnncuda::csl::nn
