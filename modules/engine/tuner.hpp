#pragma once

#include <string>
#include <vector>

#include "layers/kernel.hpp"

namespace dnncuda::engine {

/// Picks the fastest of a node's candidates by timing them on its real operands, which it overwrites.
/// The process remembers each winner, so a problem is timed once.
class Tuner {
 public:
  Tuner(const csl::Stream& stream, std::string device_name);

  /// A candidate that fails to build or run gives way to the next. Throws if none is left.
  layers::Kernel choose(const std::string& problem, const std::vector<layers::Candidate>& candidates);

 private:
  float microseconds_of(const layers::Kernel& kernel, float best_so_far);

  const csl::Stream& stream_;
  std::string device_name_;
  csl::DeviceBuffer<std::byte> workspace_;
  csl::Event start_;
  csl::Event stop_;
};

}  // namespace dnncuda::engine
