#include <algorithm>
#include <cmath>
#include <opencv2/dnn/all_layers.hpp>

#include "layers/affine.hpp"
#include "layers/binary.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

namespace ocv = cv::dnn;
using Kind = layers::Activation::Kind;

Values activate(LayerImport& layer, layers::Activation activation) {
  return {layer.add(layers::Affine({{}, {}, false, activation}), {layer.input()})};
}

template <class Layer, Kind Function>
Values import_plain(LayerImport& layer) {
  layer.as<Layer>();
  return activate(layer, {Function});
}

Values import_relu(LayerImport& layer) {
  const float slope = layer.as<ocv::ReLULayer>().negativeSlope;
  return activate(layer, {slope == 0 ? Kind::Relu : Kind::LeakyRelu, slope});
}

Values import_prelu(LayerImport& layer) {
  if (layer.is<ocv::ReLULayer>()) return import_relu(layer);  // OpenCV's choice when all slopes are equal.
  layer.as<ocv::ChannelsPReLULayer>();
  const cv::Mat& slopes = layer.blobs().at(0);
  Dims shape(layer.output_shape().size(), 1);
  const cv::dnn::MatShape stored = shape_of(slopes);
  const auto count = static_cast<int>(slopes.total());
  if (shape.size() < 2 || layer.output_shape()[1] != count || std::count(stored.begin(), stored.end(), count) != 1) {
    decline("its slopes are not one to a channel");
  }
  shape[1] = count;
  return {layer.add(layers::Binary(layers::BinaryKind::Prelu), {layer.input(), layer.add_constant(slopes, shape)})};
}

Values import_clip(LayerImport& layer) {
  const auto& clip = layer.as<ocv::ReLU6Layer>();
  return activate(layer, {Kind::Clip, clip.minValue, clip.maxValue});
}

Values import_elu(LayerImport& layer) { return activate(layer, {Kind::Elu, layer.as<ocv::ELULayer>().alpha, 1}); }

Values import_selu(LayerImport& layer) {
  const auto& selu = layer.as<ocv::SeluLayer>();
  return activate(layer, {Kind::Elu, selu.alpha, selu.gamma});
}

Values import_hard_sigmoid(LayerImport& layer) {
  const auto& line = layer.as<ocv::HardSigmoidLayer>();
  return activate(layer, {Kind::HardSigmoid, line.alpha, line.beta});
}

Values import_exp(LayerImport& layer) {
  const auto& exp = layer.as<ocv::ExpLayer>();
  const float log_base = exp.base == -1 ? 1 : std::log(exp.base);
  return activate(layer, {Kind::Exp, exp.scale * log_base, exp.shift * log_base});
}

Values import_power(LayerImport& layer) {
  const auto& power = layer.as<ocv::PowerLayer>();
  const Dims shape = layer.output_shape();
  if (power.power != 1 || shape.size() < 2) {
    return activate(layer, {Kind::Power, power.scale, power.shift, power.power});
  }
  const layers::Epilogue line{std::vector<float>(shape[1], power.scale), std::vector<float>(shape[1], power.shift)};
  return {layer.add(layers::Affine(line), {layer.input()})};
}

Values import_identity(LayerImport& layer) {
  if (layer.is<ocv::PowerLayer>()) return import_power(layer);  // A Dropout that scales at inference.
  layer.as<ocv::BlankLayer>();
  return layer.inputs();
}

const bool kRegistered = register_rules({
    {"ReLU", import_relu},
    {"ReLU6", import_clip},
    {"PReLU", import_prelu},
    {"ChannelsPReLU", import_prelu},
    {"ELU", import_elu},
    {"Selu", import_selu},
    {"HardSigmoid", import_hard_sigmoid},
    {"Exp", import_exp},
    {"Power", import_power},
    {"Identity", import_identity},
    {"Dropout", import_identity},
    {"Silence", import_identity},
    {"Sigmoid", import_plain<ocv::SigmoidLayer, Kind::Sigmoid>},
    {"Swish", import_plain<ocv::SwishLayer, Kind::Swish>},
    {"TanH", import_plain<ocv::TanHLayer, Kind::Tanh>},
    {"Mish", import_plain<ocv::MishLayer, Kind::Mish>},
    {"HardSwish", import_plain<ocv::HardSwishLayer, Kind::HardSwish>},
    {"Softplus", import_plain<ocv::SoftplusLayer, Kind::Softplus>},
    {"BNLL", import_plain<ocv::BNLLLayer, Kind::Softplus>},
    {"AbsVal", import_plain<ocv::AbsLayer, Kind::Abs>},
    {"Sqrt", import_plain<ocv::SqrtLayer, Kind::Sqrt>},
    {"Log", import_plain<ocv::LogLayer, Kind::Log>},
#if CV_VERSION_MINOR >= 8
    {"Gelu", import_plain<ocv::GeluLayer, Kind::Gelu>},
    {"GeluApproximation", import_plain<ocv::GeluApproximationLayer, Kind::GeluTanh>},
#endif
});

}  // namespace
}  // namespace dnncuda::dnn
