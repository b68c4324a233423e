#include "modules/engine/cuda_executor.hpp"

#include <algorithm>

#include "layers/host_layer.hpp"

namespace dnncuda::engine {
namespace {

class CudaExecutor : public Executor {
 public:
  CudaExecutor(Plan plan, int device, layers::Libraries& libraries, const layers::Workshop::Chooser& chooser)
      : plan_(std::move(plan)), device_(device), stream_(libraries.stream()), arena_(plan_.arena_bytes) {
    csl::zero_bytes(stream_, arena_.data(), arena_.size());  // Tuning reads it.
    for (const ValueId id : plan_.constants) {
      if (const auto& constant = plan_.graph.values[id].constant) upload(id, constant->data.get());
    }
    layers::Workshop workshop(libraries, chooser);
    std::size_t workspace_bytes = 0;
    segments_.emplace_back();
    for (const Node& node : plan_.graph.nodes) {
      if (const auto* host = dynamic_cast<const layers::HostLayer*>(node.op.get())) {
        segments_.back().then = HostStep{host, mirrors_of(node.inputs), mirrors_of(node.outputs)};
        segments_.emplace_back();
      } else if (!node.op->is_view()) {
        const layers::Operands operands{tensors_of(node.inputs), tensors_of(node.outputs)};
        segments_.back().kernels.push_back(layers::KernelRegistry::call(*node.op, operands, workshop));
        workspace_bytes = std::max(workspace_bytes, segments_.back().kernels.back().workspace_bytes);
      }
    }

    workspace_ = csl::DeviceBuffer<std::byte>(workspace_bytes);
    const csl::Context context(stream_, {workspace_.data(), workspace_.size()});
    for (Segment& segment : segments_) {
      if (segment.kernels.empty()) continue;
      const auto launch_all = [&] {
        for (const layers::Kernel& kernel : segment.kernels) kernel.launch(context);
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

 private:
  /// The host's copy of a value.
  struct Mirror {
    ValueId value;
    csl::PinnedBuffer<float> memory;
  };
  struct HostStep {
    const layers::HostLayer* layer;
    std::vector<Mirror> inputs;
    std::vector<Mirror> outputs;
  };
  struct Segment {
    std::vector<layers::Kernel> kernels;
    std::optional<csl::Graph> graph;
    std::optional<HostStep> then;
  };

  void compute() {
    for (Segment& segment : segments_) {
      if (segment.graph) segment.graph->launch(stream_);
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
    step.layer->run(pointers_of(step.inputs), pointers_of(step.outputs));
    for (Mirror& output : step.outputs) upload(output.value, output.memory.data());
  }

  csl::DevicePtr<float> floats_of(ValueId id) {
    return csl::pointer_cast<float>(arena_.data() + static_cast<std::ptrdiff_t>(plan_.offsets[id]));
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
  std::vector<Segment> segments_;
};

}  // namespace

std::unique_ptr<Executor> make_cuda_executor(Plan plan, int device, layers::Libraries& libraries,
                                             const layers::Workshop::Chooser& chooser) {
  return std::make_unique<CudaExecutor>(std::move(plan), device, libraries, chooser);
}

}  // namespace dnncuda::engine
