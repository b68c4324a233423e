#pragma once

#include <cstddef>
#include <opencv2/dnn.hpp>
#include <vector>

#include "modules/dnn/plugin/pinned_pool.hpp"

namespace dnncuda::dnn {

/// A Net's inputs while it runs on the GPU: as floats in pinned memory, with scale and mean applied.
/// OpenCV's own copy is refreshed only when a shape changes, which keeps the Net's shape queries right.
class StagedInputs {
 public:
  explicit StagedInputs(engine::Backend& backend) : pool_(backend) {}

  /// Has finished reading `blob` when it returns. If it throws, the previous input stands.
  void set(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale, const cv::Scalar& mean);

  /// The first `count` inputs, taking over those that were set before the Net asked for CUDA.
  std::vector<cv::Mat> all(const cv::dnn::Net& net, std::size_t count);

  /// Gives the inputs to OpenCV, for a Net that goes back to the CPU.
  void hand_back(cv::dnn::Net& net);

 private:
  void stage(std::size_t index, const cv::Mat& blob, double scale, const cv::Scalar& mean);

  PinnedPool pool_;
  std::vector<cv::Mat> staged_;
};

}  // namespace dnncuda::dnn
