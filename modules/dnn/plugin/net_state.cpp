#include "modules/dnn/plugin/net_state.hpp"

#include "modules/dnn/backend_loader.hpp"
#include "modules/dnn/mats.hpp"

namespace dnncuda::dnn {

NetState* NetState::find(const cv::dnn::Net& net) {
  const std::vector<cv::Mat>& blobs = net.getLayer(0)->blobs;
  return blobs.empty() ? nullptr : static_cast<NetState*>(owned_memory(blobs.back()));
}

NetState& NetState::attach(const cv::dnn::Net& net) {
  if (NetState* state = find(net)) return *state;
  const std::shared_ptr<NetState> state(new NetState, [](const NetState* dying) {
    if (!libraries_may_be_gone()) delete dying;  // A static Net leaves its memory to the operating system.
  });
  net.getLayer(0)->blobs.push_back(mat_owning({1, 1}, state));
  return *state;
}

void NetState::set_backend(cv::dnn::Net& net, int backend) {
  wants_cuda_ = backend == cv::dnn::DNN_BACKEND_CUDA;
  named_a_backend_ = true;
  if (gpu_ && !wants_cuda_) gpu_->inputs().hand_back(net);
}

GpuNet* NetState::gpu(cv::dnn::Net& net) {
  if (!wants_cuda_ || !obstacle_.empty()) return nullptr;
  if (gpu_) return gpu_.get();
  try {
    check_private_abi();
    gpu_ = std::make_unique<GpuNet>(open_backend());
  } catch (const std::exception& error) {
    obstacle_ = std::string("there is no usable GPU (") + error.what() + ")";
    return nullptr;
  }
  obstacle_ = whole_net_obstacle(net);
  if (!obstacle_.empty()) gpu_.reset();
  return gpu_.get();
}

bool NetState::set_input(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale,
                         const cv::Scalar& mean) {
  GpuNet* on = gpu(net);
  if (on != nullptr) on->inputs().set(net, blob, name, scale, mean);
  return on != nullptr;
}

std::optional<std::vector<std::vector<cv::Mat>>> NetState::forward(cv::dnn::Net& net, const Request& request) {
  if (GpuNet* on = gpu(net)) {
    const auto type = target_ == cv::dnn::DNN_TARGET_CUDA_FP16 ? csl::DataType::Half : csl::DataType::Float;
    auto outputs = on->forward(net, request, type, notices_);
    last_device_ = on->last_device();
    return outputs;
  }
  if (wants_cuda_) notices_.report("the Net", obstacle_);
  if (!named_a_backend_ && is_cuda_target(target_)) {
    notices_.report("the Net", "it has a CUDA target, but its backend was not set to DNN_BACKEND_CUDA");
  }
  last_device_ = "CPU";
  return std::nullopt;
}

}  // namespace dnncuda::dnn
