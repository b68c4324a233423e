#include "modules/dnn/cpu_layer.hpp"

#include <opencv2/dnn/all_layers.hpp>
#include <utility>

#include "modules/dnn/mats.hpp"

namespace dnncuda::dnn {
namespace {

std::vector<cv::Mat> wrap(const Shapes& shapes, const std::vector<float*>& data) {
  std::vector<cv::Mat> mats;
  mats.reserve(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) mats.emplace_back(shapes[i], CV_32F, data.at(i));
  return mats;
}

}  // namespace

CpuLayer::CpuLayer(const CapturedLayer& layer, Shapes inputs, Shapes outputs)
    : live_(layer.live),
      input_shapes_(std::move(inputs)),
      output_shapes_(std::move(outputs)),
      reshaped_(output_shapes_.size()) {
  cv::dnn::LayerParams params = layer.record->params;
  own_ = cv::dnn::LayerFactory::createLayerInstance(layer.record->type, params);
  if (!own_) CV_Error(cv::Error::StsError, "layer type \"" + layer.record->type + "\" is no longer registered");
  own_->blobs = layer.blobs;
  if (params.get<bool>("has_dynamic_shapes", false)) own_->updateMemoryShapes(input_shapes_);
  Shapes ignored;
  Shapes internals;
  own_->getMemoryShapes(input_shapes_, layer.connected_outputs, ignored, internals);
  for (const cv::dnn::MatShape& shape : internals) internals_.emplace_back(shape, CV_32F, cv::Scalar(0));
}

void CpuLayer::run(const std::vector<float*>& inputs, const std::vector<float*>& outputs) {
  const std::vector<cv::Mat> given = wrap(input_shapes_, inputs);
  std::vector<cv::Mat> results = wrap(output_shapes_, outputs);
  if (!std::exchange(finalized_, true)) own_->finalize(cv::InputArrayOfArrays(given), cv::OutputArrayOfArrays(results));
  // DetectionModel sets this on the Net's instance.
  const auto* live_region = dynamic_cast<const cv::dnn::RegionLayer*>(live_.get());
  auto* own_region = dynamic_cast<cv::dnn::RegionLayer*>(own_.get());
  if (live_region != nullptr && own_region != nullptr) own_region->nmsThreshold = live_region->nmsThreshold;
  own_->forward(given, results, internals_);

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    reshaped_[i].release();
    const cv::Mat& result = results.at(i);
    if (result.ptr<float>() == outputs[i]) continue;
    if (static_cast<std::int64_t>(result.total()) == csl::element_count(to_dims(output_shapes_[i]))) {
      result.convertTo(cv::Mat(shape_of(result), CV_32F, outputs[i]), CV_32F);
    } else if (may_reshape_) {
      reshaped_[i] = result;
    } else {
      CV_Error(cv::Error::StsNotImplemented,
               "layer \"" + live_->name + "\" changes its output's shape while it runs, and another layer reads it");
    }
  }
}

}  // namespace dnncuda::dnn
