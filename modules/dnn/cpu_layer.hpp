#pragma once

#include <opencv2/dnn.hpp>
#include <vector>

#include "modules/dnn/capture.hpp"

namespace dnncuda::dnn {

/// Runs one layer on OpenCV's CPU, in an instance of its own: the Net's may hold fused state.
class CpuLayer {
 public:
  CpuLayer(const CapturedLayer& layer, Shapes inputs, Shapes outputs);

  /// Takes and fills dense floats of the planned shapes.
  void run(const std::vector<float*>& inputs, const std::vector<float*>& outputs);

  /// Declares that another layer reads the outputs, so that a change of their shape is an error.
  void forbid_reshaping() { may_reshape_ = false; }
  /// Not empty if the last run gave this output another shape than planned, as DetectionOutput does.
  const cv::Mat& reshaped(int output) const { return reshaped_[output]; }

 private:
  cv::Ptr<cv::dnn::Layer> live_;
  cv::Ptr<cv::dnn::Layer> own_;
  Shapes input_shapes_;
  Shapes output_shapes_;
  std::vector<cv::Mat> internals_;
  std::vector<cv::Mat> reshaped_;
  bool finalized_ = false;
  bool may_reshape_ = true;
};

}  // namespace dnncuda::dnn
