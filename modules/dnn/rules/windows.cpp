#include <algorithm>
#include <opencv2/dnn/all_layers.hpp>

#include "layers/convolution.hpp"
#include "layers/pooling.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

namespace ocv = cv::dnn;
using csl::nn::Pair;
using csl::nn::Window;

Pair pair_of(const std::vector<std::size_t>& numbers) {
  if (numbers.size() != 2) decline("only 2D windows have a GPU node");
  return {static_cast<int>(numbers[0]), static_cast<int>(numbers[1])};
}

Dims image_shape(const LayerImport& layer) {
  Dims shape = layer.shape(layer.input());
  if (shape.size() != 4) decline("only 2D windows have a GPU node");
  return shape;
}

/// Convolution and pooling layers have the same members for this. With a pad mode, the pads in them are stale.
template <class Layer>
Window window_of(const Layer& layer, Pair size, const Dims& input) {
  Window window{size, pair_of(layer.strides)};
  if (layer.padMode.empty()) {
    window.pad_begin = pair_of(layer.pads_begin);
    window.pad_end = pair_of(layer.pads_end);
  } else if (layer.padMode == "SAME") {
    for (const int axis : {0, 1}) {
      const auto unused = static_cast<int>((input[axis + 2] - 1) % window.stride[axis]);
      if (window.stride[axis] <= size[axis]) window.pad_begin[axis] = (size[axis] - 1 - unused) / 2;
    }
    window.pad_end = window.pad_begin;
  } else if (layer.padMode != "VALID") {
    decline("its pad mode is \"" + layer.padMode + "\"");
  }
  return window;
}

Values import_convolution(LayerImport& layer) {
  const auto& convolution = layer.as<ocv::BaseConvolutionLayer>();
  if (layer.blobs().empty()) decline("its filters are not constant");
  const Dims input = image_shape(layer);
  const Dims output = layer.output_shape();
  const Dims filters = to_dims(shape_of(layer.blobs()[0]));
  Window window = window_of(convolution, pair_of(convolution.kernel_size), input);
  window.dilation = pair_of(convolution.dilations);
  for (const int axis : {0, 1}) {
    // "SAME" may ask for more outputs than its pads hold. OpenCV then reads zeros.
    const std::int64_t reach = (output[axis + 2] - 1) * window.stride[axis] + window.span(axis);
    window.pad_end[axis] =
        std::max(window.pad_end[axis], static_cast<int>(reach - input[axis + 2] - window.pad_begin[axis]));
  }

  layers::Convolution op(to_constant(layer.blobs()[0], filters), window, static_cast<int>(input[1] / filters.at(1)));
  if (layer.blobs().size() > 1) op.epilogue.shift = to_floats(layer.blobs()[1]);
  if (layer.blobs().size() > 1 && op.epilogue.shift.size() != static_cast<std::size_t>(filters[0])) {
    decline("its bias is not one to a channel");
  }
  return {layer.add(std::move(op), {layer.input()})};
}

layers::PoolingKind pooling_kind(const LayerImport& layer, const ocv::PoolingLayer& pooling) {
  const cv::dnn::LayerParams& params = layer.params();
  if (params.has("pool") || params.has("kernel_size") || params.has("kernel_w") || params.has("kernel_h")) {
    const std::string kind = cv::toLowerCase(params.get<cv::String>("pool", "max"));
    if (kind == "max") return layers::PoolingKind::Max;
    if (kind == "sum") return layers::PoolingKind::Sum;
    if (kind == "ave") {
      return pooling.avePoolPaddedArea ? layers::PoolingKind::AveragePadded : layers::PoolingKind::Average;
    }
  }
  decline("only max, average and sum pooling have a GPU node");
}

Values import_pooling(LayerImport& layer) {
  const auto& pooling = layer.as<ocv::PoolingLayer>();
  const layers::PoolingKind kind = pooling_kind(layer, pooling);
  const Dims input = image_shape(layer);
  const Dims output = layer.output_shape();
  Pair size{layer.params().get<int>("kernel_h", 1), layer.params().get<int>("kernel_w", 1)};
  if (!pooling.globalPooling) size = pair_of(pooling.kernel_size);
  for (const int axis : {0, 1}) {
    if (pooling.isGlobalPooling.at(axis + 1)) size[axis] = static_cast<int>(input[axis + 2]);
  }
  const Pair output_size{static_cast<int>(output.at(2)), static_cast<int>(output.at(3))};
  return {layer.add(layers::Pooling(kind, window_of(pooling, size, input), output_size), {layer.input()})};
}

const bool kRegistered = register_rules({{"Convolution", import_convolution}, {"Pooling", import_pooling}});

}  // namespace
}  // namespace dnncuda::dnn
