#include "modules/dnn/capture.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "modules/dnn/mats.hpp"

namespace dnncuda::dnn {
namespace {

bool same_memory(const cv::Mat& a, const cv::Mat& b) { return a.data == b.data && a.size == b.size; }

std::string describe(const Shapes& shapes) {
  std::string text;
  for (const cv::dnn::MatShape& shape : shapes) text += (text.empty() ? "" : ", ") + csl::to_string(to_dims(shape));
  return text;
}

}  // namespace

CapturedNet::CapturedNet(const cv::dnn::Net& net) : layers_(net.getLayerNames().size() + 1) {
  check_private_abi();
  std::vector<std::set<int>> connected(layers_.size());
  for (int id = 1; id < static_cast<int>(layers_.size()); ++id) {
    CapturedLayer& layer = layers_[id];
    layer.record = &layer_record(net, id);
    layer.live = net.getLayer(id);
    layer.inputs = layer.record->inputs;
    layer.blobs = layer.live->blobs;
    has_dynamic_shapes_ = has_dynamic_shapes_ || layer.record->params.get<bool>("has_dynamic_shapes", false);
    for (const Pin pin : layer.inputs) {
      if (pin.layer < 0)
        CV_Error(cv::Error::StsBadArg, "layer \"" + layer.record->name + "\" has an unconnected input");
      connected.at(pin.layer).insert(pin.output);
    }
  }
  for (std::size_t id = 0; id < layers_.size(); ++id) {
    layers_[id].connected_outputs = static_cast<int>(connected[id].size());
  }
  input_count_ = connected[0].empty() ? 0 : *connected[0].rbegin() + 1;
}

bool CapturedNet::is_current() const {
  return std::all_of(layers_.begin() + 1, layers_.end(), [](const CapturedLayer& layer) {
    const std::vector<cv::Mat>& now = layer.live->blobs;
    return layer.inputs == layer.record->inputs &&
           std::equal(layer.blobs.begin(), layer.blobs.end(), now.begin(), now.end(), same_memory);
  });
}

Shapes shapes_at(const std::vector<Pin>& pins, const std::vector<Shapes>& outputs) {
  Shapes shapes;
  for (const Pin pin : pins) {
    CV_CheckLT(pin.output, static_cast<int>(outputs[pin.layer].size()), "a layer reads an output that does not exist");
    shapes.push_back(outputs[pin.layer][pin.output]);
  }
  return shapes;
}

std::vector<Shapes> CapturedNet::infer_shapes(const Shapes& inputs) const {
  std::vector<Shapes> outputs(layers_.size());
  outputs[0] = inputs;
  for (std::size_t id = 1; id < layers_.size(); ++id) {
    const CapturedLayer& layer = layers_[id];
    const Shapes given = shapes_at(layer.inputs, outputs);
    try {
      Shapes internals;
      if (has_dynamic_shapes_) layer.live->updateMemoryShapes(given);
      layer.live->getMemoryShapes(given, layer.connected_outputs, outputs[id], internals);
      for (const cv::dnn::MatShape& shape : outputs[id]) {
        const bool filled = std::all_of(shape.begin(), shape.end(), [](int size) { return size > 0; });
        if (!filled) CV_Error(cv::Error::StsBadSize, "its output would be " + describe({shape}));
      }
    } catch (const cv::Exception& error) {
      CV_Error(error.code, "layer \"" + layer.record->name + "\" (" + layer.record->type + ") cannot take " +
                               describe(given) + ": " + error.err);
    }
  }
  return outputs;
}

}  // namespace dnncuda::dnn
