#include "modules/engine/cuda_executor.hpp"

#include <algorithm>
#include <chrono>
#include <map>

#include "layers/host_layer.hpp"

namespace dnncuda::engine {
namespace {

class CudaExecutor : public Executor {
 public:
  CudaExecutor(Plan plan, int device, layers::Libraries& libraries, const layers::Workshop::Chooser& chooser)
      : plan_(std::move(plan)), device_(device), stream_(libraries.stream()), arena_(plan_.arena_bytes) {
    csl::zero_bytes(stream_, arena_.data(), arena_.size());  // Tuning reads it.
    layers::Workshop workshop(libraries, chooser);
    std::size_t workspace_bytes = 0;
    segments_.emplace_back();
    for (std::size_t index = 0; index < plan_.graph.nodes.size(); ++index) {
      const Node& node = plan_.graph.nodes[index];
      upload_constants(node.inputs, workshop);
      if (const auto* host = dynamic_cast<const layers::HostLayer*>(node.op.get())) {
        segments_.back().then = HostStep{index, host, mirrors_of(node.inputs), mirrors_of(node.outputs)};
        segments_.emplace_back();
      } else if (!node.op->is_view()) {
        const layers::Operands operands{tensors_of(node.inputs), tensors_of(node.outputs)};
        segments_.back().steps.push_back({index, layers::KernelRegistry::call(*node.op, operands, workshop)});
        workspace_bytes = std::max(workspace_bytes, segments_.back().steps.back().kernel.workspace_bytes);
      }
    }
    upload_constants(plan_.graph.outputs, workshop);

    workspace_ = csl::DeviceBuffer<std::byte>(workspace_bytes);
    for (Segment& segment : segments_) {
      if (segment.steps.empty()) continue;
      const auto launch_all = [&] {
        for (const Step& step : segment.steps) step.kernel.launch(context());
      };
      launch_all();  // The libraries do their one-time set-up outside the capture.
      segment.graph.emplace(stream_, launch_all);
    }
    stream_.synchronize();
  }

  void run(const std::vector<const float*>& inputs, const std::vector<float*>& outputs) override {
    const csl::DeviceGuard guard(device_);
    for (std::size_t i = 0; i < plan_.graph.inputs.size(); ++i) upload(plan_.graph.inputs[i], inputs.at(i));
    compute();
    for (std::size_t i = 0; i < plan_.graph.outputs.size(); ++i) download(plan_.graph.outputs[i], outputs.at(i));
    stream_.synchronize();
  }

  void replay() override {
    const csl::DeviceGuard guard(device_);
    compute();
    stream_.synchronize();
  }

  std::vector<double> node_seconds() override {
    const csl::DeviceGuard guard(device_);
    if (!std::exchange(profiled_, true)) measure_shares();
    std::vector<double> seconds(plan_.graph.nodes.size());
    for (const Segment& segment : segments_) {
      const double whole = segment.graph ? segment.stop.milliseconds_since(segment.start) / 1000.0 : 0;
      for (const Step& step : segment.steps) seconds[step.node] = step.share * whole;
      if (segment.then) seconds[segment.then->node] = segment.then->seconds;
    }
    return seconds;
  }

  std::size_t private_bytes() const override { return arena_.size() + workspace_.size(); }

 private:
  /// The host's copy of a value.
  struct Mirror {
    ValueId value;
    csl::PinnedBuffer<float> memory;
  };
  struct HostStep {
    std::size_t node;
    const layers::HostLayer* layer;
    std::vector<Mirror> inputs;
    std::vector<Mirror> outputs;
    double seconds = 0;
  };
  struct Step {
    std::size_t node;
    layers::Kernel kernel;
    double share = 0;  ///< Of its segment's time.
  };
  struct Segment {
    std::vector<Step> steps;
    csl::Event start;
    csl::Event stop;
    std::optional<csl::Graph> graph;
    std::optional<HostStep> then;
  };

  csl::Context context() { return {stream_, {workspace_.data(), workspace_.size()}}; }

  /// Each kernel is timed from a graph, as launching a small one takes the CPU longer than it takes the GPU.
  /// A kernel never writes its own inputs, so it may run several times. Layers on the CPU do not run again.
  void measure_shares() {
    constexpr int kRepeats = 4;
    csl::Event start;
    csl::Event stop;
    for (Segment& segment : segments_) {
      double whole = 0;
      for (Step& step : segment.steps) {
        const csl::Graph graph(stream_, [&] {
          for (int i = 0; i < kRepeats; ++i) step.kernel.launch(context());
        });
        graph.launch(stream_);
        start.record(stream_);
        graph.launch(stream_);
        stop.record(stream_);
        whole += step.share = stop.milliseconds_since(start);
      }
      for (Step& step : segment.steps) step.share = whole > 0 ? step.share / whole : 0;
      if (segment.then) upload_results(*segment.then);
    }
    stream_.synchronize();
  }

  void compute() {
    for (Segment& segment : segments_) {
      if (segment.graph) {
        segment.start.record(stream_);
        segment.graph->launch(stream_);
        segment.stop.record(stream_);
      }
      if (segment.then) run_on_host(*segment.then);
    }
  }

  void run_on_host(HostStep& step) {
    const auto pointers_of = [](std::vector<Mirror>& mirrors) {
      std::vector<float*> pointers;
      pointers.reserve(mirrors.size());
      for (Mirror& mirror : mirrors) pointers.push_back(mirror.memory.data());
      return pointers;
    };
    for (Mirror& input : step.inputs) download(input.value, input.memory.data());
    stream_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    step.layer->run(pointers_of(step.inputs), pointers_of(step.outputs));
    step.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    upload_results(step);
  }

  void upload_results(HostStep& step) {
    for (Mirror& output : step.outputs) upload(output.value, output.memory.data());
  }

  void upload_constants(const std::vector<ValueId>& ids, layers::Workshop& workshop) {
    for (const ValueId id : ids) {
      if (const auto& constant = plan_.graph.values[id].constant) constants_.emplace(id, workshop.upload(*constant));
    }
  }

  csl::DevicePtr<float> floats_of(ValueId id) {
    const Place place = plan_.places[id];
    const auto base = place.constant == kNone ? arena_.data() : constants_.at(place.constant).memory->data();
    return csl::pointer_cast<float>(base + static_cast<std::ptrdiff_t>(place.offset));
  }
  std::size_t size_of(ValueId id) const { return plan_.graph.values[id].descriptor.size(); }
  void upload(ValueId id, const float* from) { csl::copy(stream_, floats_of(id), from, size_of(id)); }
  void download(ValueId id, float* to) { csl::copy(stream_, to, floats_of(id), size_of(id)); }

  std::vector<csl::AnyTensor> tensors_of(const std::vector<ValueId>& ids) {
    std::vector<csl::AnyTensor> tensors;
    for (const ValueId id : ids) {
      const Value& value = plan_.graph.values[id];
      tensors.push_back({floats_of(id).get(), value.type, value.descriptor});
    }
    return tensors;
  }

  std::vector<Mirror> mirrors_of(const std::vector<ValueId>& ids) const {
    std::vector<Mirror> mirrors;
    mirrors.reserve(ids.size());
    for (const ValueId id : ids) mirrors.push_back({id, csl::PinnedBuffer<float>(size_of(id))});
    return mirrors;
  }

  Plan plan_;
  int device_;
  const csl::Stream& stream_;
  csl::DeviceBuffer<std::byte> arena_;
  csl::DeviceBuffer<std::byte> workspace_;
  std::map<ValueId, layers::Weights> constants_;
  std::vector<Segment> segments_;
  bool profiled_ = false;
};

}  // namespace

std::unique_ptr<Executor> make_cuda_executor(Plan plan, int device, layers::Libraries& libraries,
                                             const layers::Workshop::Chooser& chooser) {
  return std::make_unique<CudaExecutor>(std::move(plan), device, libraries, chooser);
}

}  // namespace dnncuda::engine
