#include "modules/engine/cuda_executor.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <list>
#include <map>

#include "csl/core/axes.hpp"
#include "csl/core/status.hpp"
#include "layers/host_layer.hpp"
#include "modules/engine/recording.hpp"
#include "modules/engine/tuner.hpp"

namespace dnncuda::engine {
namespace {

/// The caller's memory that stands in for the arena's, by owner.
using Loans = std::map<ValueId, std::byte*>;

/// Side by side, a step that needs no more than this has a workspace of its own. The others take turns with one.
constexpr std::size_t kMostOwnWorkspace = 2 << 20;
/// Enough for a program that goes round a few sets of buffers.
constexpr std::size_t kMostBindings = 8;

void check_on_device(const void* pointer, int device) {
  cudaPointerAttributes attributes{};
  csl::check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes");
  if (attributes.type != cudaMemoryTypeManaged &&
      (attributes.type != cudaMemoryTypeDevice || attributes.device != device)) {
    throw csl::BadParamError("an input or output is not in the memory of the Net's GPU, device " +
                             std::to_string(device));
  }
}

class CudaExecutor : public Executor {
 public:
  CudaExecutor(Plan plan, int device, layers::Libraries& libraries, const std::function<void()>& on_tuning)
      : plan_(std::move(plan)),
        device_(device),
        libraries_(libraries),
        stream_(libraries.stream()),
        arena_(plan_.arena_bytes) {
    csl::zero_bytes(stream_, arena_.data(), arena_.size());  // Tuning reads it.
    Tuner tuner(stream_, plan_.options, on_tuning);
    layers::Workshop workshop = workshop_with(tuner);
    segments_.emplace_back();
    for (int index = 0; index < static_cast<int>(plan_.graph.nodes.size()); ++index) {
      const Node& node = plan_.graph.nodes[index];
      upload_constants(node.inputs, workshop);
      if (const auto* host = plan_.graph.op_at<layers::HostLayer>(index)) {
        segments_.back().then = HostStep{index, host, mirrors_of(node.inputs), mirrors_of(node.outputs)};
        segments_.emplace_back();
      } else if (!node.op->is_view()) {
        segments_.back().steps.push_back({index, label_of(node), build(node, workshop, {})});
      }
    }
    upload_constants(plan_.graph.outputs, workshop);
    Tuner::save();
    share_out_workspace();
    for (Segment& segment : segments_) record_segment(segment);
    stream_.synchronize();
  }

  ~CudaExecutor() override {
    if (on_other_stream_) static_cast<void>(cudaEventSynchronize(finished_));
  }
  CudaExecutor(const CudaExecutor&) = delete;
  CudaExecutor& operator=(const CudaExecutor&) = delete;

  void run(const std::vector<const float*>& inputs, const std::vector<float*>& outputs) override {
    const ProfilerRange range("dnncuda forward");
    const csl::DeviceGuard guard(device_);
    await_other_stream();
    for (std::size_t i = 0; i < plan_.graph.inputs.size(); ++i) {
      if (inputs.at(i) != nullptr) upload(stream_, plan_.graph.inputs[i], inputs[i]);
    }
    compute(stream_);
    for (std::size_t i = 0; i < plan_.graph.outputs.size(); ++i)
      download(stream_, plan_.graph.outputs[i], outputs.at(i));
    stream_.synchronize();
    sending_ = false;
  }

  void send_ahead(std::size_t input, const float* all, std::size_t first, std::size_t count) override {
    const csl::DeviceGuard guard(device_);
    await_other_stream();
    sending_ = true;
    csl::copy(stream_, floats_of(plan_.graph.inputs.at(input)) + static_cast<std::ptrdiff_t>(first), all + first,
              count);
  }

  void run_on_device(const std::vector<const float*>& inputs, const std::vector<float*>& outputs,
                     void* handle) override {
    const ProfilerRange range("dnncuda forward");
    const csl::DeviceGuard guard(device_);
    auto* stream = static_cast<cudaStream_t>(handle);
    const Graph& graph = plan_.graph;
    for (const float* input : inputs) check_on_device(input, device_);
    for (const float* output : outputs) check_on_device(output, device_);
    if (sending_.exchange(false)) stream_.synchronize();
    if (on_other_stream_) csl::check(cudaStreamWaitEvent(stream, finished_), "cudaStreamWaitEvent");

    const Binding* binding = binding_for(loans_of(inputs, outputs));
    const Loans& loans = binding != nullptr ? binding->loans : kNoLoans;
    const auto copy = [&](ValueId id, const float* from, float* to) {
      if (from != to) csl::copy(stream, csl::DevicePtr<float>(to), csl::DevicePtr<const float>(from), size_of(id));
    };
    for (std::size_t i = 0; i < inputs.size(); ++i)
      copy(graph.inputs.at(i), inputs[i], floats_of(graph.inputs[i], loans).get());
    if (binding != nullptr && binding->graph) {
      binding->graph->launch(stream);
    } else {
      compute(stream);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i)
      copy(graph.outputs.at(i), floats_of(graph.outputs[i], loans).get(), outputs[i]);
    finished_.record(stream);
    on_other_stream_ = true;
  }

  std::vector<NodeTime> node_times() override {
    const csl::DeviceGuard guard(device_);
    await_other_stream();
    if (!std::exchange(timed_, true)) measure_shares();
    std::vector<NodeTime> times(plan_.graph.nodes.size());
    for (const Segment& segment : segments_) {
      const double whole = segment.graph ? segment.stop.milliseconds_since(segment.start) / 1000.0 : 0;
      for (std::size_t i = 0; i < segment.steps.size(); ++i) {
        times[segment.steps[i].node] = {segment.shares[i] * whole, segment.steps[i].kernel.choice};
      }
      if (segment.then) times[segment.then->node].seconds = segment.then->seconds;
    }
    return times;
  }

  std::size_t private_bytes() const override { return arena_.size() + workspace_.size(); }

 private:
  /// The host's copy of a value.
  struct Mirror {
    ValueId value;
    csl::PinnedBuffer<float> memory;
  };
  struct HostStep {
    int node;
    const layers::HostLayer* layer;
    std::vector<Mirror> inputs;
    std::vector<Mirror> outputs;
    double seconds = 0;
  };
  struct Segment {
    std::vector<Step> steps;
    Order order = Order::InLine;
    std::optional<csl::Graph> graph;
    std::optional<HostStep> then;
    std::vector<double> shares;  ///< Of its time, for each step.
    csl::Event start;
    csl::Event stop;
  };
  /// The plan's only segment, recorded once more to work on the caller's memory.
  struct Binding {
    Loans loans;
    std::vector<Step> steps = {};
    std::optional<csl::Graph> graph = {};
  };
  static inline const Loans kNoLoans;

  layers::Workshop workshop_with(Tuner& tuner) {
    return {libraries_,
            [&tuner](const auto& problem, const auto& candidates) { return tuner.choose(problem, candidates); },
            plan_.options.tf32};
  }

  layers::Kernel build(const Node& node, layers::Workshop& workshop, const Loans& loans) {
    return layers::KernelRegistry::call(*node.op, {tensors_of(node.inputs, loans), tensors_of(node.outputs, loans)},
                                        workshop);
  }

  std::string label_of(const Node& node) const {
    const std::vector<std::string>& names = plan_.graph.layer_names;
    const bool is_named = !node.layers.empty() && node.layers[0] < static_cast<int>(names.size());
    return is_named ? names[node.layers[0]] : node.op->name();
  }

  void share_out_workspace() {
    const bool side_by_side = !plan_.waits.empty();
    const auto has_own = [&](const Step& step) {
      return side_by_side && step.kernel.workspace_bytes <= kMostOwnWorkspace;
    };
    const auto rounded = [](std::size_t bytes) { return csl::round_up<std::size_t>(bytes, 256); };
    std::size_t shared = 0;
    std::size_t own = 0;
    for (const Segment& segment : segments_) {
      for (const Step& step : segment.steps) {
        const std::size_t bytes = rounded(step.kernel.workspace_bytes);
        has_own(step) ? own += bytes : shared = std::max(shared, bytes);
      }
    }
    workspace_ = csl::DeviceBuffer<std::byte>(shared + own);

    std::size_t next = shared;
    std::map<int, std::size_t> steps_by_node;
    std::optional<std::size_t> last_sharer;
    for (Segment& segment : segments_) {
      for (std::size_t i = 0; i < segment.steps.size(); ++i) {
        Step& step = segment.steps[i];
        const std::size_t offset = has_own(step) ? std::exchange(next, next + rounded(step.kernel.workspace_bytes)) : 0;
        step.workspace = {workspace_.data() + static_cast<std::ptrdiff_t>(offset), step.kernel.workspace_bytes};
        if (!side_by_side) continue;
        for (const int node : plan_.waits[step.node]) step.waits.push_back(steps_by_node.at(node));
        steps_by_node[step.node] = i;
        if (has_own(step)) continue;
        if (last_sharer) step.waits.push_back(*last_sharer);
        last_sharer = i;
      }
    }
  }

  void record_segment(Segment& segment) {
    if (segment.steps.empty()) return;
    for (const Step& step : segment.steps) step.launch(stream_);  // The libraries' one-time set-up cannot be captured.
    segment.graph = record(stream_, segment.steps, Order::InLine);
    if (plan_.waits.empty()) return;
    // Branches fill the GPU better, but each fork and join costs more than a launch in line.
    csl::Graph branching = record(stream_, segment.steps, Order::SideBySide);
    const float in_line = microseconds_of(*segment.graph, stream_, INFINITY);
    if (microseconds_of(branching, stream_, in_line) >= in_line) return;
    segment.graph = std::move(branching);
    segment.order = Order::SideBySide;
  }

  /// The caller's buffers that kernels can use as they are. Outputs that are part of another tensor are not among them.
  Loans loans_of(const std::vector<const float*>& inputs, const std::vector<float*>& outputs) const {
    Loans loans;
    const auto lend = [&](ValueId id, const float* memory) {
      const ValueId owner = plan_.places[id].owner;
      const Value& whole = plan_.graph.values[owner];
      const bool is_all = whole.descriptor.extent() == plan_.graph.values[id].descriptor.size();
      if (is_all && !whole.constant) loans.emplace(owner, reinterpret_cast<std::byte*>(const_cast<float*>(memory)));
      return csl::is_aligned(memory, kAlignment);
    };
    bool usable = segments_.size() == 1;
    for (std::size_t i = 0; i < inputs.size(); ++i) usable = lend(plan_.graph.inputs.at(i), inputs[i]) && usable;
    for (std::size_t i = 0; i < outputs.size(); ++i) usable = lend(plan_.graph.outputs.at(i), outputs[i]) && usable;
    return usable ? loans : kNoLoans;
  }

  /// Recording takes far longer than a copy, so it waits until the same buffers come a second time. Null until then.
  const Binding* binding_for(const Loans& loans) {
    if (loans.empty() || segments_[0].steps.empty()) return nullptr;
    const auto found =
        std::find_if(bindings_.begin(), bindings_.end(), [&](const Binding& known) { return known.loans == loans; });
    if (found == bindings_.end()) {
      if (bindings_.size() == kMostBindings) {
        if (bindings_.back().graph) finished_.synchronize();  // It may be running.
        bindings_.pop_back();
      }
      bindings_.push_front({loans});
      return nullptr;
    }
    bindings_.splice(bindings_.begin(), bindings_, found);
    if (found->steps.empty()) bind(*found);
    return found->graph ? &*found : nullptr;
  }

  void bind(Binding& binding) {
    PlanOptions options = plan_.options;
    options.tuning = false;  // That would write to the caller's memory, out of its stream's order.
    Tuner tuner(stream_, options, {});
    layers::Workshop workshop = workshop_with(tuner);
    const auto is_lent = [&](ValueId id) { return binding.loans.count(plan_.places[id].owner) != 0; };
    binding.steps = segments_[0].steps;
    for (Step& step : binding.steps) {
      const Node& node = plan_.graph.nodes[step.node];
      if (std::none_of(node.inputs.begin(), node.inputs.end(), is_lent) &&
          std::none_of(node.outputs.begin(), node.outputs.end(), is_lent)) {
        continue;
      }
      const std::string choice = std::exchange(step.kernel, build(node, workshop, binding.loans)).choice;
      if (step.kernel.choice != choice) return;  // Its workspace might not fit.
    }
    stream_.synchronize();
    binding.graph = record(stream_, binding.steps, segments_[0].order);
  }

  /// Each kernel is timed from a graph, as launching a small one takes the CPU longer than it takes the GPU.
  /// A kernel never writes its own inputs, so it may run several times. Layers on the CPU do not run again.
  void measure_shares() {
    constexpr std::size_t kRepeats = 8;
    for (Segment& segment : segments_) {
      std::vector<float> times;
      for (const Step& step : segment.steps) {
        times.push_back(microseconds_of(record(stream_, std::vector<Step>(kRepeats, step), Order::InLine), stream_, 0));
      }
      // What a graph costs by itself.
      const float idle = microseconds_of(record(stream_, {}, Order::InLine), stream_, INFINITY);
      double whole = 0;
      for (const float time : times) whole += segment.shares.emplace_back(std::max(time - idle, 0.01F));
      for (double& share : segment.shares) share /= whole;
      if (segment.then) upload_results(stream_, *segment.then);
    }
    for (Segment& segment : segments_) {
      launch(stream_, segment);
      if (segment.then) upload_results(stream_, *segment.then);
    }
    stream_.synchronize();
  }

  void launch(cudaStream_t stream, Segment& segment) const {
    if (!segment.graph) return;
    if (timed_) segment.start.record(stream);
    segment.graph->launch(stream);
    if (timed_) segment.stop.record(stream);
  }

  void compute(cudaStream_t stream) {
    for (Segment& segment : segments_) {
      launch(stream, segment);
      if (segment.then) run_on_host(stream, *segment.then);
    }
  }

  void run_on_host(cudaStream_t stream, HostStep& step) {
    const auto pointers_of = [](std::vector<Mirror>& mirrors) {
      std::vector<float*> pointers;
      pointers.reserve(mirrors.size());
      for (Mirror& mirror : mirrors) pointers.push_back(mirror.memory.data());
      return pointers;
    };
    for (Mirror& input : step.inputs) download(stream, input.value, input.memory.data());
    csl::check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    const auto start = std::chrono::steady_clock::now();
    step.layer->run(pointers_of(step.inputs), pointers_of(step.outputs));
    step.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    upload_results(stream, step);
  }

  void upload_results(cudaStream_t stream, HostStep& step) {
    for (Mirror& output : step.outputs) upload(stream, output.value, output.memory.data());
  }

  /// The arena may be in use by a forward on the caller's stream.
  void await_other_stream() {
    if (!on_other_stream_) return;
    finished_.synchronize();
    on_other_stream_ = false;
  }

  void upload_constants(const std::vector<ValueId>& ids, layers::Workshop& workshop) {
    for (const ValueId id : ids) {
      if (const auto& constant = plan_.graph.values[id].constant) constants_.emplace(id, workshop.upload(*constant));
    }
  }

  csl::DevicePtr<float> floats_of(ValueId id, const Loans& loans = kNoLoans) {
    const auto [owner, offset] = plan_.places[id];
    std::byte* start = arena_.data().get() + plan_.starts[owner];
    if (plan_.graph.values[owner].constant) start = constants_.at(owner).memory->data().get();
    if (loans.count(owner) != 0) start = loans.at(owner);
    return csl::DevicePtr<float>(reinterpret_cast<float*>(start + offset));
  }
  std::size_t size_of(ValueId id) const { return plan_.graph.values[id].descriptor.size(); }
  void upload(cudaStream_t stream, ValueId id, const float* from) {
    csl::copy(stream, floats_of(id), from, size_of(id));
  }
  void download(cudaStream_t stream, ValueId id, float* to) { csl::copy(stream, to, floats_of(id), size_of(id)); }

  std::vector<csl::AnyTensor> tensors_of(const std::vector<ValueId>& ids, const Loans& loans) {
    std::vector<csl::AnyTensor> tensors;
    for (const ValueId id : ids) {
      const Value& value = plan_.graph.values[id];
      tensors.push_back({floats_of(id, loans).get(), value.type, value.descriptor});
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
  layers::Libraries& libraries_;
  const csl::Stream& stream_;
  csl::DeviceBuffer<std::byte> arena_;
  csl::DeviceBuffer<std::byte> workspace_;
  std::map<ValueId, layers::Weights> constants_;
  std::vector<Segment> segments_;
  std::list<Binding> bindings_;  ///< The most recently used first.
  csl::Event finished_;          ///< Of the last forward on the caller's stream.
  std::atomic<bool> on_other_stream_{false};
  std::atomic<bool> sending_{false};
  bool timed_ = false;
};

}  // namespace

std::unique_ptr<Executor> make_cuda_executor(Plan plan, int device, layers::Libraries& libraries,
                                             const std::function<void()>& on_tuning) {
  return std::make_unique<CudaExecutor>(std::move(plan), device, libraries, on_tuning);
}

}  // namespace dnncuda::engine
