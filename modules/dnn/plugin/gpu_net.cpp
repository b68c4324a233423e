#include "modules/dnn/plugin/gpu_net.hpp"

#include <algorithm>
#include <opencv2/core/detail/async_promise.hpp>
#include <utility>

#include "modules/dnn/graph_engine.hpp"
#include "modules/dnn/mats.hpp"

namespace dnncuda::dnn {
namespace {

/// Plans share their weights, so an image pyramid's fit. Those of large inputs are bounded by their memory.
constexpr std::size_t kMostPlans = 64;
constexpr std::size_t kMostBytesOfOlderPlans = std::size_t{1} << 30;
/// An input with more elements is data, even if a shape depends on it.
constexpr std::size_t kMostShapeElements = 16;

}  // namespace

GpuNet::GpuNet(std::unique_ptr<engine::Backend> backend, FallbackNotices& notices)
    : backend_(std::move(backend)), notices_(notices), inputs_(*backend_), outputs_(*backend_) {}

Results GpuNet::Job::run() const {
  std::vector<const float*> sources;
  sources.reserve(inputs.size());
  for (const StagedInput& input : inputs) sources.push_back(input.floats.ptr<float>());
  std::vector<float*> targets;
  targets.reserve(outputs.size());
  for (const cv::Mat& output : outputs) targets.push_back(reinterpret_cast<float*>(output.data));
  ready->executor->run(sources, targets);
  return ready->delivery.finish(outputs);
}

Results GpuNet::forward(const cv::dnn::Net& net, const Request& request, const engine::PlanOptions& options) {
  worker_.finish_all();
  return job_for(net, request, options).run();
}

cv::AsyncArray GpuNet::forward_async(const cv::dnn::Net& net, const cv::String& name,
                                     const engine::PlanOptions& options) {
  cv::AsyncPromise promise;
  cv::AsyncArray future = promise.getArrayResult();
  worker_.submit([job = job_for(net, {{name}, Request::Outputs::Named}, options), promise]() mutable {
    try {
      try {
        promise.setValue(job.run().at(0).at(0));
      } catch (...) {
        promise.setException(as_opencv_error(std::current_exception()));
      }
    } catch (const cv::Exception&) {
      return;  // The program has dropped its AsyncArray.
    }
  });
  return future;
}

void GpuNet::forget() {
  worker_.finish_all();
  plans_.clear();
  captured_.reset();
}

const CapturedNet& GpuNet::capture(const cv::dnn::Net& net, const Request& request) {
  const auto is_known = [&](const cv::String& name) {
    if (has_graph(net)) return true;
    const std::size_t id = name.empty() ? net.getLayerNames().size() : std::max(net.getLayerId(name), 0);
    return id < captured_->layers().size();
  };
  if (captured_ && captured_->is_current() && std::all_of(request.names.begin(), request.names.end(), is_known)) {
    return *captured_;
  }
  forget();
  const CapturedNet& captured = captured_.emplace(net);
  decides_shapes_ = inputs_that_decide_shapes(captured);
  return captured;
}

GpuNet::Job GpuNet::job_for(const cv::dnn::Net& net, const Request& request, const engine::PlanOptions& options) {
  if (net.empty()) CV_Error(cv::Error::StsBadArg, "the Net has no layers");
  if (request.names.empty()) CV_Error(cv::Error::StsBadArg, "forward needs the name of at least one layer");
  const CapturedNet& captured = capture(net, request);
  if (!captured.model().obstacle.empty()) throw NeedsCpu(captured.model().obstacle);
  Key key{{}, {}, options};
  for (const cv::String& name : request.names) {
    key.wanted.push_back({captured.pin_named(net, name), request.outputs == Request::Outputs::All});
  }
  Job job{nullptr, inputs_.all(net, captured.input_count()), {}};
  for (const StagedInput& input : job.inputs) {
    const bool is_shape = decides_shapes_[key.inputs.size()] && input.floats.total() <= kMostShapeElements;
    key.inputs.push_back(
        {shape_of(input.floats), input.depth, is_shape ? to_floats(input.floats) : std::vector<float>()});
  }
  job.ready = &ready_for(captured, std::move(key));
  for (const Delivery::Download& download : job.ready->delivery.downloads) {
    job.outputs.push_back(outputs_.take(download.info.shape));
  }
  last_device_ = job.ready->device;
  return job;
}

GpuNet::Ready& GpuNet::ready_for(const CapturedNet& captured, Key key) {
  const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const Ready& ready) { return ready.key == key; });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
  } else {
    worker_.finish_all();
    drop_old_plans();
    plans_.push_front(prepare(captured, std::move(key)));
  }
  return plans_.front();
}

void GpuNet::drop_old_plans() {
  std::size_t count = 0;
  std::size_t bytes = 0;
  // The latest stays whatever its size: it keeps the weights on the GPU for the next.
  plans_.remove_if([&](const Ready& ready) {
    if (count > 0) bytes += ready.executor->private_bytes();
    return ++count >= kMostPlans || bytes > kMostBytesOfOlderPlans;
  });
}

GpuNet::Ready GpuNet::prepare(const CapturedNet& captured, Key key) {
  std::vector<TensorInfo> inputs;
  for (InputKey& input : key.inputs) {
    TensorInfo& info = inputs.emplace_back(TensorInfo{input.shape, input.depth});
    if (!input.values.empty())
      info.known = from_floats(cv::Mat(input.shape, CV_32F, input.values.data()).clone(), input.depth);
  }
  PlannedNet planned = plan_net(captured, inputs, key.wanted, key.options);
  Ready ready{std::move(key), std::move(planned.delivery), {}, backend_->device_name(), {}};
  bool uses_cpu = false;
  for (const Placement& layer : planned.placements) {
    if (layer.where != Placement::Where::Cpu) continue;
    notices_.report("layer \"" + layer.name + "\" (" + layer.type + ")", layer.note);
    uses_cpu = true;
  }
  if (uses_cpu) ready.device += " and CPU";
  for (const engine::Node& node : planned.plan.graph.nodes) ready.layers_of_nodes.push_back(node.layers);
  ready.executor = backend_->make_executor(std::move(planned.plan));

  // A program usually holds one result while it asks for the next, so two sets of buffers serve it for good.
  std::vector<cv::Mat> held;
  for (const Delivery::Download& download : ready.delivery.downloads) {
    held.insert(held.end(), {outputs_.take(download.info.shape), outputs_.take(download.info.shape)});
  }
  return ready;
}

std::map<std::string, double> GpuNet::layer_seconds(const std::function<bool(const std::string&)>& is_listed) {
  worker_.finish_all();
  std::map<std::string, double> seconds;
  if (plans_.empty() || !captured_) return seconds;
  const Ready& ready = plans_.front();
  const std::vector<CapturedLayer>& layers = captured_->layers();
  std::string name;
  double unclaimed = 0;
  const auto charge = [&](const std::vector<int>& ids, double time) {
    const auto listed = std::find_if(ids.begin(), ids.end(), [&](int id) { return is_listed(layers[id].name); });
    if (listed != ids.end()) name = layers[*listed].name;
    unclaimed += time;
    if (!name.empty()) seconds[name] += std::exchange(unclaimed, 0);
  };
  const std::vector<double> times = ready.executor->node_seconds();
  for (std::size_t node = 0; node < times.size(); ++node) charge(ready.layers_of_nodes[node], times[node]);
  for (const Delivery::LateLayer& late : ready.delivery.late_layers) charge({late.id}, late.seconds);
  return seconds;
}

}  // namespace dnncuda::dnn
