#include "modules/engine/tuner.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

namespace dnncuda::engine {
namespace {

using layers::Candidate;
using layers::Kernel;

/// Engines that want more than this win too rarely to be worth the memory.
constexpr std::size_t kGenerousWorkspace = std::size_t{256} << 20;

constexpr int kRepeats = 5;
/// Beyond this a single launch is timed well enough.
constexpr float kSlowMicroseconds = 500;

class Winners {
 public:
  std::string find(const std::string& problem) {
    const std::scoped_lock lock(mutex_);
    const auto found = names_.find(problem);
    return found == names_.end() ? "" : found->second;
  }
  void remember(const std::string& problem, const std::string& name) {
    const std::scoped_lock lock(mutex_);
    names_[problem] = name;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> names_;
};

Winners& winners() {
  static Winners& all = *new Winners;  // Never destroyed, so usable from other destructors at exit.
  return all;
}

}  // namespace

Tuner::Tuner(const csl::Stream& stream, std::string device_name)
    : stream_(stream), device_name_(std::move(device_name)) {}

Kernel Tuner::choose(const std::string& problem, const std::vector<Candidate>& candidates) {
  const std::string key = device_name_ + ": " + problem;
  const std::string known = winners().find(key);
  for (const Candidate& candidate : candidates) {
    if (candidate.name != known) continue;
    if (std::optional<Kernel> kernel = candidate.make()) return *kernel;
  }

  std::optional<Kernel> best;
  float best_time = std::numeric_limits<float>::infinity();
  std::string best_name;
  std::string failure = "neither cuDNN nor cuBLASLt has an engine for it";
  for (const Candidate& candidate : candidates) {
    try {
      std::optional<Kernel> kernel = candidate.make();
      if (!kernel || (best && kernel->workspace_bytes > std::max(kGenerousWorkspace, best->workspace_bytes))) continue;
      const float time = microseconds_of(*kernel, best_time);
      if (time >= best_time) continue;
      best = std::move(kernel);
      best_time = time;
      best_name = candidate.name;
    } catch (const csl::Error& error) {
      failure = error.what();
    }
  }
  if (!best) throw csl::ExecutionFailedError("cannot run " + problem + ": " + failure);
  winners().remember(key, best_name);
  return *best;
}

float Tuner::microseconds_of(const Kernel& kernel, float best_so_far) {
  if (workspace_.size() < kernel.workspace_bytes) {
    workspace_ = {};
    workspace_ = csl::DeviceBuffer<std::byte>(kernel.workspace_bytes);
  }
  const csl::Context context(stream_, {workspace_.data(), workspace_.size()});
  kernel.launch(context);  // Loads its code.

  const auto time = [&](const std::function<void()>& work) {
    start_.record(stream_);
    work();
    stop_.record(stream_);
    return stop_.milliseconds_since(start_) * 1000;
  };
  const auto once = [&] { kernel.launch(context); };
  const float direct = time(once);
  if (direct > kSlowMicroseconds) {
    // A second look, in case the CPU was held up between the two events.
    const float again = std::min(direct, time(once));
    if (again > kSlowMicroseconds) return again;
  }

  // From a graph, as it will run: launching a library's kernel takes the CPU longer than a small one takes the GPU.
  const csl::Graph graph(stream_, [&] {
    for (int i = 0; i < kRepeats; ++i) once();
  });
  graph.launch(stream_);
  float best = std::numeric_limits<float>::infinity();
  for (int round = 0; round < 3; ++round) {
    best = std::min(best, time([&] { graph.launch(stream_); }) / kRepeats);
    if (best > 1.5F * best_so_far) break;
  }
  return best;
}

}  // namespace dnncuda::engine
