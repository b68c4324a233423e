#include "modules/dnn/plugin/gpu_net.hpp"

#include <algorithm>
#include <utility>

#include "modules/dnn/mats.hpp"

namespace dnncuda::dnn {
namespace {

/// Each plan has its own copy of the weights.
constexpr std::size_t kMostPlans = 4;

Pin pin_named(const cv::dnn::Net& net, const cv::String& given) {
  const cv::String name = given.empty() ? net.getLayerNames().back() : given;
  const int id = net.getLayerId(name);
  const int output = id > 0 ? net.getLayer(id)->outputNameToIndex(name) : -1;
  if (output < 0) CV_Error(cv::Error::StsObjectNotFound, "the Net has no layer named \"" + name + "\"");
  return {id, output};
}

}  // namespace

GpuNet::GpuNet(std::unique_ptr<engine::Backend> backend)
    : backend_(std::move(backend)), inputs_(*backend_), outputs_(*backend_) {}

const CapturedNet& GpuNet::capture(const cv::dnn::Net& net) {
  if (captured_ && captured_->is_current()) return *captured_;
  plans_.clear();
  return captured_.emplace(net);
}

std::vector<std::vector<cv::Mat>> GpuNet::forward(const cv::dnn::Net& net, const Request& request, csl::DataType target,
                                                  FallbackNotices& notices) {
  if (net.empty()) CV_Error(cv::Error::StsBadArg, "the Net has no layers");
  if (request.names.empty()) CV_Error(cv::Error::StsBadArg, "forward needs the name of at least one layer");
  Key key{{}, {}, request.outputs, target};
  for (const cv::String& name : request.names) {
    key.pins.push_back(pin_named(net, name));
    const bool is_new_layer = captured_ && key.pins.back().layer >= static_cast<int>(captured_->layers().size());
    if (is_new_layer) captured_.reset();
  }
  const CapturedNet& captured = capture(net);
  std::vector<const float*> sources;
  for (const cv::Mat& input : inputs_.all(net, captured.input_count())) {
    key.inputs.push_back(shape_of(input));
    sources.push_back(input.ptr<float>());
  }
  const Ready& ready = ready_for(captured, std::move(key), notices);

  std::vector<std::vector<cv::Mat>> results(ready.output_shapes.size());
  std::vector<float*> targets;
  for (std::size_t name = 0; name < results.size(); ++name) {
    for (const cv::dnn::MatShape& shape : ready.output_shapes[name]) {
      targets.push_back(results[name].emplace_back(outputs_.take(shape)).ptr<float>());
    }
  }
  ready.executor->run(sources, targets);
  last_device_ = ready.device;

  std::size_t index = 0;
  for (std::vector<cv::Mat>& outputs : results) {
    for (cv::Mat& output : outputs) {
      const auto host = ready.host_outputs.find(index++);
      if (host == ready.host_outputs.end()) continue;
      const cv::Mat& reshaped = host->second.layer->reshaped(host->second.output);
      if (!reshaped.empty()) output = reshaped;
    }
  }
  return results;
}

GpuNet::Ready& GpuNet::ready_for(const CapturedNet& captured, Key key, FallbackNotices& notices) {
  const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const Ready& ready) { return ready.key == key; });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
  } else {
    if (plans_.size() == kMostPlans) plans_.pop_back();
    plans_.push_front(prepare(captured, std::move(key), notices));
  }
  return plans_.front();
}

GpuNet::Ready GpuNet::prepare(const CapturedNet& captured, Key key, FallbackNotices& notices) {
  const std::vector<Shapes> shapes = captured.infer_shapes(key.inputs);
  Ready ready{std::move(key), {}, {}, backend_->device_name(), {}};
  std::vector<Pin> wanted;
  for (const Pin named : ready.key.pins) {
    std::vector<Pin> pins{named};
    if (ready.key.outputs == Request::Outputs::All) {
      pins.clear();
      for (int i = 0; i < static_cast<int>(shapes[named.layer].size()); ++i) pins.push_back({named.layer, i});
    }
    ready.output_shapes.push_back(shapes_at(pins, shapes));
    wanted.insert(wanted.end(), pins.begin(), pins.end());
  }

  PlannedNet planned = plan_net(captured, shapes, wanted, ready.key.target);
  bool uses_cpu = false;
  for (const Placement& layer : planned.placements) {
    if (layer.where != Placement::Where::Cpu) continue;
    notices.report("layer \"" + layer.name + "\" (" + layer.type + ")", layer.note);
    uses_cpu = true;
  }
  if (uses_cpu) ready.device += " and CPU";
  ready.host_outputs = std::move(planned.host_outputs);
  ready.executor = backend_->make_executor(std::move(planned.plan));

  // A program usually holds one result while it asks for the next, so two sets of buffers serve it for good.
  std::vector<cv::Mat> held;
  for (const cv::dnn::MatShape& shape : shapes_at(wanted, shapes)) {
    held.insert(held.end(), {outputs_.take(shape), outputs_.take(shape)});
  }
  return ready;
}

}  // namespace dnncuda::dnn
