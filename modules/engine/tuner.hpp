#pragma once

#include <functional>
#include <string>
#include <vector>

#include "layers/kernel.hpp"
#include "modules/engine/plan.hpp"

namespace dnncuda::engine {

/// The least time of a few launches of a graph, in microseconds. It stops early if that is far behind `rival`.
float microseconds_of(const csl::Graph& graph, const csl::Stream& stream, float rival);

/// Picks the fastest of a node's candidates by timing them on its real operands, which it overwrites.
/// Each winner is remembered, by the process and on disk, so a problem is timed once.
class Tuner {
 public:
  /// `on_tuning` is called before each problem that is timed.
  Tuner(const csl::Stream& stream, const PlanOptions& options, std::function<void()> on_tuning);

  /// A candidate that fails to build or run gives way to the next. Throws if none is left.
  layers::Kernel choose(const std::string& problem, const std::vector<layers::Candidate>& candidates);
  /// Writes the new winners to the disk.
  static void save();

 private:
  std::optional<layers::Kernel> make(const layers::Candidate& candidate, std::string& failure) const;
  float time(const layers::Kernel& kernel, float best_so_far);

  const csl::Stream& stream_;
  PlanOptions options_;
  std::function<void()> on_tuning_;
  std::string machine_;  ///< All but the problem that a winner depends on.
  csl::DeviceBuffer<std::byte> workspace_;
};

}  // namespace dnncuda::engine
