#include "modules/engine/tuner.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "modules/engine/tuning_cache.hpp"

namespace dnncuda::engine {
namespace {

using layers::Candidate;
using layers::Kernel;

/// Raise it when a change to a kernel or to the candidates outdates the winners.
constexpr int kRevision = 1;

constexpr int kRepeats = 4;
/// Beyond this a single launch is timed well enough.
constexpr float kSlowMicroseconds = 300;
constexpr float kNever = std::numeric_limits<float>::infinity();

TuningCache& cache() {
  // Never destroyed, so usable from other destructors at exit.
  static TuningCache& shared = *new TuningCache(TuningCache::default_file());
  return shared;
}

float time_once(const csl::Stream& stream, const std::function<void()>& work) {
  csl::Event start;
  csl::Event stop;
  start.record(stream);
  work();
  stop.record(stream);
  return stop.milliseconds_since(start) * 1000;
}

}  // namespace

float microseconds_of(const csl::Graph& graph, const csl::Stream& stream, float rival) {
  graph.launch(stream);
  float best = kNever;
  for (int round = 0; round < 3 && (round == 0 || best < 1.3F * rival); ++round) {
    best = std::min(best, time_once(stream, [&] { graph.launch(stream); }));
  }
  return best;
}

Tuner::Tuner(const csl::Stream& stream, const PlanOptions& options, std::function<void()> on_tuning)
    : stream_(stream), options_(options), on_tuning_(std::move(on_tuning)) {
  const int device = csl::current_device();
  const csl::Capabilities gpu = csl::capabilities_of(device);
  machine_ = csl::device_name(device) + " x" + std::to_string(gpu.multiprocessors) +
             (gpu.tensor_cores ? "" : " portable") + ", cuDNN " + std::to_string(cudnnGetVersion()) + ", cuBLASLt " +
             std::to_string(cublasLtGetVersion()) + ", kernels " + std::to_string(kRevision) + ", workspace " +
             std::to_string(options.workspace_limit) + ": ";
}

void Tuner::save() { cache().save(); }

std::optional<Kernel> Tuner::make(const Candidate& candidate, std::string& failure) const {
  try {
    std::optional<Kernel> kernel = candidate.make();
    if (kernel) kernel->choice = candidate.name;
    return kernel;
  } catch (const csl::Error& error) {
    failure = error.what();
    return std::nullopt;
  }
}

Kernel Tuner::choose(const std::string& problem, const std::vector<Candidate>& candidates) {
  const std::string key = machine_ + problem;
  const std::string known = cache().find(key);
  std::string failure = "neither cuDNN nor cuBLASLt has an engine for it";
  for (const Candidate& candidate : candidates) {
    std::optional<Kernel> kernel = candidate.name == known ? make(candidate, failure) : std::nullopt;
    if (kernel) return *kernel;
  }

  if (options_.tuning) on_tuning_();
  std::optional<Kernel> best;
  float best_time = kNever;
  // A candidate beyond the limit counts only if all are, and then the one that needs least.
  const auto excess = [&](const Kernel& kernel) { return std::max(kernel.workspace_bytes, options_.workspace_limit); };
  for (const Candidate& candidate : candidates) {
    std::optional<Kernel> kernel = make(candidate, failure);
    if (!kernel || (best && excess(*kernel) > excess(*best))) continue;
    if (!options_.tuning && kernel->workspace_bytes <= options_.workspace_limit) return *kernel;
    try {
      const float own_time = options_.tuning ? time(*kernel, best_time) : 0;
      if (best && own_time >= best_time && excess(*kernel) == excess(*best)) continue;
      best = std::move(kernel);
      best_time = own_time;
    } catch (const csl::Error& error) {
      failure = error.what();
    }
  }
  if (!best) throw csl::ExecutionFailedError("cannot run " + problem + ": " + failure);
  if (options_.tuning) cache().remember(key, best->choice);
  return *best;
}

float Tuner::time(const Kernel& kernel, float best_so_far) {
  if (workspace_.size() < kernel.workspace_bytes) {
    workspace_ = {};
    workspace_ = csl::DeviceBuffer<std::byte>(kernel.workspace_bytes);
  }
  const csl::Context context(stream_, {workspace_.data(), workspace_.size()});
  const auto once = [&] { kernel.launch(context); };
  once();  // Loads its code.
  const float direct = time_once(stream_, once);
  if (direct > kSlowMicroseconds) {
    // A second look, in case the CPU was held up between the two events.
    const float again = std::min(direct, time_once(stream_, once));
    if (again > kSlowMicroseconds) return again;
  }
  // From a graph, as it will run: launching a library's kernel takes the CPU longer than a small one takes the GPU.
  const csl::Graph graph(stream_, [&] {
    for (int i = 0; i < kRepeats; ++i) once();
  });
  return microseconds_of(graph, stream_, best_so_far * kRepeats) / kRepeats;
}

}  // namespace dnncuda::engine
