#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "modules/dnn/plugin/gpu_net.hpp"

namespace dnncuda::dnn {

/// What the plugin knows of a Net that has asked for CUDA, and the decision where each call goes.
/// It hangs on the Net's input layer, so copies of the Net share it and it dies with the last of them.
class NetState {
 public:
  /// Null for a Net that never named the CUDA backend or a CUDA target.
  static NetState* find(const cv::dnn::Net& net);
  static NetState& attach(const cv::dnn::Net& net);

  void set_backend(cv::dnn::Net& net, int backend);
  void set_target(int target) { target_ = target; }

  /// Both return false, or nothing, if the call is OpenCV's to answer.
  bool set_input(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale, const cv::Scalar& mean);
  std::optional<std::vector<std::vector<cv::Mat>>> forward(cv::dnn::Net& net, const Request& request);

  const std::string& last_device() const { return last_device_; }

 private:
  /// Opens the GPU on first use. Null if the Net is not to run there.
  GpuNet* gpu(cv::dnn::Net& net);

  bool wants_cuda_ = false;
  bool named_a_backend_ = false;
  int target_ = cv::dnn::DNN_TARGET_CPU;
  std::unique_ptr<GpuNet> gpu_;
  std::string obstacle_;
  FallbackNotices notices_;
  std::string last_device_ = "CPU";
};

inline bool is_cuda_target(int target) {
  return target == cv::dnn::DNN_TARGET_CUDA || target == cv::dnn::DNN_TARGET_CUDA_FP16;
}

}  // namespace dnncuda::dnn
