#include <algorithm>

#include "csl/conv/halo_kernel.cuh"
#include "csl/conv/tiled.hpp"
#include "csl/core/vectors.hpp"

namespace dnncuda::csl::nn {
namespace {

SharedLayout layout_of(const TiledConvolution& convolution, Halo halo) {
  const Window& window = convolution.window;
  SharedLayout layout{};
  layout.channel_vectors = static_cast<int>(convolution.x.shape()[1] / widest_vector(convolution.x.type));
  layout.depth_vectors = layout.channel_vectors * window.size[0] * window.size[1];
  layout.steps = ceil_div(layout.depth_vectors, 2);
  layout.filter_pitch = (2 * layout.steps + 1) * kVectorBytes;
  layout.pixel_pitch = (layout.channel_vectors | 1) * kVectorBytes;
  layout.height = (halo.warps * halo.rows - 1) * window.stride[0] + window.span(0);
  layout.width = (kTileWidth - 1) * window.stride[1] + window.span(1);
  layout.input = halo.filters * layout.filter_pitch;
  layout.offsets = layout.input + layout.height * layout.width * layout.pixel_pitch;
  layout.bytes = layout.offsets + 2 * layout.steps * static_cast<int>(sizeof(int));
  return layout;
}

std::int64_t tiles_of(const AnyTensor& y, Halo halo) {
  return y.shape()[0] * ceil_div<std::int64_t>(y.shape()[2], halo.warps * halo.rows) *
         ceil_div<std::int64_t>(y.shape()[3], kTileWidth);
}

FirstInput source_of(const std::optional<Unpacked>& unpacked, const SharedLayout& layout) {
  if (!unpacked) return {};
  const AnyTensor& x = unpacked->x;
  return {Image<void>(x),
          x.strides()[1],
          static_cast<int>(x.shape()[1]),
          Divisor(layout.width * unpacked->block[1]),
          Divisor(unpacked->block[0]),
          Divisor(unpacked->block[1]),
          unpacked->pad};
}

}  // namespace

std::vector<Halo> halos_for(const TiledConvolution& convolution, const std::optional<Unpacked>& unpacked,
                            const Capabilities& gpu, Tilings wanted) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 30;  // Offsets within an image are ints.
  constexpr int kLongestSide = 16;
  const AnyTensor& x = unpacked ? unpacked->x : convolution.x;
  const AnyTensor& y = convolution.y();
  const Window& window = convolution.window;
  const std::int64_t channels = y.shape()[1];
  const bool can_read =
      unpacked ? (x.type == DataType::Float || x.type == DataType::Half) && x.shape()[1] <= kMostFirstChannels
               : has_channel_vectors(x);
  if (!gpu.tensor_cores || !can_read ||
      !takes_vectors(over_image(convolution.epilogue), widest_vector(convolution.x.type)) ||
      x.descriptor.extent() >= kLimit || y.descriptor.size() >= kLimit || convolution.x.shape()[1] > 256 ||
      channels > 128 || y.shape()[3] < 12 || window.is_pointwise() ||
      std::max({window.span(0), window.span(1)}) > kLongestSide || std::max(window.stride[0], window.stride[1]) > 2) {
    return {};
  }
  if (wanted == Tilings::Small && !unpacked && x.shape()[1] >= 32) return {};
  std::vector<Halo> halos;
  for (const int filters : {16, 32, 64}) {
    if ((filters > 16 && filters >= 2 * channels) || (filters == 16 && channels > 16)) continue;
    for (const Halo halo : {Halo{filters, 4, 2}, Halo{filters, 8, 2}, Halo{filters, 4, 4}}) {
      const Geometry geometry{1, halo.warps * kWarp, 1, layout_of(convolution, halo).bytes};
      if (geometry.fits(gpu) && filters * halo.rows <= 128) halos.push_back(halo);
    }
  }
  return halos;
}

Generated generate(const TiledConvolution& convolution, const std::optional<Unpacked>& unpacked, Halo halo,
                   const jit::Gpu& gpu) {
  const AnyTensor& y = convolution.y();
  const Formula epilogue(convolution.epilogue.expression, over_image(convolution.epilogue),
                         std::min(halo.filters / 4, widest_vector(convolution.x.type)));
  const jit::Kernel kernel({"halo_convolution",
                            "csl/conv/halo_kernel.cuh",
                            params_for("HaloParams", convolution.x.type),
                            jit::instance("convolve_halos", {static_cast<int>(convolution.math), halo.filters,
                                                             halo.rows, unpacked ? size_of(unpacked->x.type) : 0}),
                            8 * kWarp,
                            {epilogue.source}},
                           gpu);
  const SharedLayout layout = layout_of(convolution, halo);
  const std::int64_t tiles = tiles_of(y, halo);
  const auto filter_groups = ceil_div<std::int64_t>(y.shape()[1], halo.filters);
  const HaloParams<void> params{Image<void>(convolution.x),
                                convolution.filters.get(),
                                convolution.bias.get(),
                                static_cast<int>(y.shape()[1]),
                                static_cast<int>(y.shape()[2]),
                                static_cast<int>(y.shape()[3]),
                                static_cast<int>(tiles),
                                layout,
                                Divisor(filter_groups),
                                Divisor(ceil_div<std::int64_t>(y.shape()[3], kTileWidth)),
                                Divisor(ceil_div<std::int64_t>(y.shape()[2], halo.warps * halo.rows)),
                                Divisor(layout.channel_vectors),
                                Divisor(layout.width),
                                Divisor(convolution.window.size[1]),
                                convolution.window,
                                source_of(unpacked, layout)};
  const Geometry block{1, halo.warps * kWarp, 1, layout.bytes};
  return {{kernel, block}, [=, words = epilogue.words](const Context& context) {
            Geometry geometry = block;
            geometry.blocks =
                std::clamp<std::int64_t>(kernel.resident_blocks(block) / filter_groups, 1, tiles) * filter_groups;
            kernel.launch(context, geometry, params, words);
          }};
}

}  // namespace dnncuda::csl::nn
