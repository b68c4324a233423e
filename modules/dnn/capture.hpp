// Reads a Net's layers, connections and weights, and leaves the Net as it was.
#pragma once

#include <cstddef>
#include <opencv2/dnn.hpp>
#include <vector>

#include "modules/dnn/private_abi.hpp"

namespace dnncuda::dnn {

using Shapes = std::vector<cv::dnn::MatShape>;

struct CapturedLayer {
  const LayerRecord* record = nullptr;
  cv::Ptr<cv::dnn::Layer> live;  ///< The Net's own instance. After a forward on the CPU it may hold fused state.
  std::vector<Pin> inputs;
  std::vector<cv::Mat> blobs;
  int connected_outputs = 0;
};

/// Valid as long as the Net is.
class CapturedNet {
 public:
  explicit CapturedNet(const cv::dnn::Net& net);

  /// By id. Entry 0, the inputs, has no instance.
  const std::vector<CapturedLayer>& layers() const { return layers_; }
  std::size_t input_count() const { return input_count_; }

  /// False once a layer's weights were replaced or its inputs changed. Cheap enough for every forward.
  bool is_current() const;

  /// Each layer's output shapes, by OpenCV's own rules. Throws cv::Exception, naming the layer that refuses.
  std::vector<Shapes> infer_shapes(const Shapes& inputs) const;

 private:
  std::vector<CapturedLayer> layers_;
  std::size_t input_count_ = 0;
  bool has_dynamic_shapes_ = false;
};

/// The shapes that a layer gets, from those that all layers give.
Shapes shapes_at(const std::vector<Pin>& pins, const std::vector<Shapes>& outputs);

}  // namespace dnncuda::dnn
