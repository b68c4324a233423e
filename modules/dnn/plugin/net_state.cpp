#include "modules/dnn/plugin/net_state.hpp"

#include <opencv2/core/detail/async_promise.hpp>
#include <set>

#include "modules/dnn/backend_loader.hpp"
#include "modules/dnn/plugin/originals.hpp"

namespace dnncuda::dnn {

NetState* NetState::find(const cv::dnn::Net& net) { return static_cast<NetState*>(attachment(net, Attachment::State)); }

NetState& NetState::attach(const cv::dnn::Net& net) {
  if (NetState* state = find(net)) return *state;
  const std::shared_ptr<NetState> state(new NetState, [](const NetState* dying) {
    if (!libraries_may_be_gone()) delete dying;  // A static Net leaves its memory to the operating system.
  });
  dnn::attach(net, Attachment::State, state);
  return *state;
}

void NetState::set_backend(cv::dnn::Net& net, int backend) {
  wants_cuda_ = backend == cv::dnn::DNN_BACKEND_CUDA;
  named_a_backend_ = true;
  if (gpu_ && !wants_cuda_) gpu_->inputs().hand_back(net);
}

void NetState::note_change_of_model() {
  if (gpu_) gpu_->forget();
}

GpuNet* NetState::gpu() {
  if (!wants_cuda_ || !obstacle_.empty()) return nullptr;
  if (gpu_) return gpu_.get();
  try {
    check_private_abi();
    gpu_ = std::make_unique<GpuNet>(open_backend(), notices_);
  } catch (const std::exception& error) {
    obstacle_ = std::string("there is no usable GPU (") + error.what() + ")";
  }
  return gpu_.get();
}

engine::PlanOptions NetState::options() const {
  return {target_ == cv::dnn::DNN_TARGET_CUDA_FP16 ? csl::DataType::Half : csl::DataType::Float, fusion_};
}

bool NetState::set_input(cv::dnn::Net& net, cv::InputArray blob, const cv::String& name, double scale,
                         const cv::Scalar& mean) {
  GpuNet* on = gpu();
  if (on != nullptr) on->inputs().set(net, blob, name, scale, mean);
  return on != nullptr;
}

template <class Result, class Forward>
std::optional<Result> NetState::on_gpu(cv::dnn::Net& net, const Forward& forward) {
  if (GpuNet* on = gpu()) {
    try {
      Result result = forward(*on);
      last_device_ = on->last_device();
      return result;
    } catch (const NeedsCpu& reason) {
      notices_.report("the Net", reason.what());
      on->inputs().hand_back(net);
    }
  } else if (wants_cuda_) {
    notices_.report("the Net", obstacle_);
  } else if (!named_a_backend_ && is_cuda_target(target_)) {
    notices_.report("the Net", "it has a CUDA target, but its backend was not set to DNN_BACKEND_CUDA");
  }
  last_device_ = "CPU";
  return std::nullopt;
}

std::optional<Results> NetState::forward(cv::dnn::Net& net, const Request& request) {
  return on_gpu<Results>(net, [&](GpuNet& on) { return on.forward(net, request, options()); });
}

std::optional<cv::AsyncArray> NetState::forward_async(cv::dnn::Net& net, const cv::String& name) {
  std::optional<cv::AsyncArray> future =
      on_gpu<cv::AsyncArray>(net, [&](GpuNet& on) { return on.forward_async(net, name, options()); });
  if (future || !wants_cuda_) return future;
  // OpenCV's CPU has no such call, and the program is to work there too.
  cv::AsyncPromise promise;
  future = promise.getArrayResult();
  promise.setValue(originals().forward(&net, name));
  return future;
}

std::optional<std::vector<double>> NetState::layer_ticks(const cv::dnn::Net& net) {
  if (!gpu_ || last_device_ == "CPU") return std::nullopt;
  const std::vector<cv::String> names = net.getLayerNames();
  const std::set<std::string> listed(names.begin(), names.end());
  std::map<std::string, double> seconds =
      gpu_->layer_seconds([&](const std::string& name) { return listed.count(name) != 0; });
  std::vector<double> ticks;
  ticks.reserve(names.size());
  for (const cv::String& name : names) ticks.push_back(std::exchange(seconds[name], 0) * cv::getTickFrequency());
  return ticks;
}

}  // namespace dnncuda::dnn
