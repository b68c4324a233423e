#include <algorithm>
#include <opencv2/dnn/all_layers.hpp>

#include "layers/concat.hpp"
#include "layers/pad.hpp"
#include "layers/permute.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

namespace ocv = cv::dnn;

template <class Layer>
Values import_reshape(LayerImport& layer) {
  layer.as<Layer>();
  Values outputs;
  for (std::size_t i = 0; i < layer.output_count(); ++i) {
    outputs.push_back(layer.reshape(layer.inputs().at(i), layer.output_shape(i)));
  }
  return outputs;
}

/// Caffe's Split repeats its input.
Values import_split(LayerImport& layer) {
  layer.as<ocv::SplitLayer>();
  Values outputs(layer.output_count(), layer.input());
  return outputs;
}

Values import_concat(LayerImport& layer) {
  const int axis = layer.axis_of(layer.inputs().at(0), layer.as<ocv::ConcatLayer>().axis);
  if (layer.inputs().size() == 1) return layer.inputs();
  return {layer.add(layers::Concat(axis), layer.inputs())};
}

Values import_permute(LayerImport& layer) {
  layer.as<ocv::PermuteLayer>();
  if (!layer.params().has("order")) return layer.inputs();
  const cv::dnn::DictValue& given = layer.params().get("order");
  std::vector<int> order(given.size());
  for (int i = 0; i < given.size(); ++i) order[i] = given.get<int>(i);
  if (std::is_sorted(order.begin(), order.end())) return layer.inputs();
  return {layer.add(layers::Permute(order), {layer.input()})};
}

Values import_padding(LayerImport& layer) {
  layer.as<ocv::PaddingLayer>();
  const cv::dnn::LayerParams& params = layer.params();
  if (params.get<cv::String>("type", "constant") != "constant") decline("only constant padding has a GPU node");
  const Dims input = layer.shape(layer.input());
  if (input == layer.output_shape()) return layer.inputs();
  const int rank = static_cast<int>(input.size());
  // Torch's pads may leave out the batch axis.
  const int first = params.get<int>("input_dims", -1) == -1 || params.get<int>("input_dims") == rank ? 0 : 1;
  const cv::dnn::DictValue& pads = params.get("paddings");
  Dims before(rank, 0);
  Dims after(rank, 0);
  for (int i = 0; i < pads.size() / 2 && first + i < rank; ++i) {
    before[first + i] = pads.get<int>(2 * i);
    after[first + i] = pads.get<int>(2 * i + 1);
  }
  return {layer.add(layers::Pad(before, after, params.get<float>("value", 0)), {layer.input()})};
}

const bool kRegistered = register_rules({
    {"Reshape", import_reshape<ocv::ReshapeLayer>},
    {"Flatten", import_reshape<ocv::FlattenLayer>},
    {"Split", import_split},
    {"Concat", import_concat},
    {"Permute", import_permute},
    {"Padding", import_padding},
});

}  // namespace
}  // namespace dnncuda::dnn
