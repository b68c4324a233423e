// From kernels to CUDA graphs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "layers/kernel.hpp"

namespace dnncuda::engine {

/// A range in Nsight's timeline. Around a capture, Nsight Systems carries it over to the graph's nodes.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* label);
  ~ProfilerRange();
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

/// A node's launch.
struct Step {
  int node;
  std::string label;
  layers::Kernel kernel;
  csl::Workspace workspace = {};
  std::vector<std::size_t> waits = {};  ///< The steps that it must follow, where others may run beside it.

  void launch(const csl::Stream& stream) const;
};

/// Gives the steps their parts of the returned memory. With a plan's `waits`, which only a plan of one segment has, it
/// also fills in theirs.
csl::DeviceBuffer<std::byte> share_out_workspace(const std::vector<Step*>& steps,
                                                 const std::vector<std::vector<int>>& waits);

enum class Order : std::uint8_t { InLine, SideBySide };

/// Steps that run with one launch, as a CUDA graph.
///
/// CUDA forbids cudaDeviceSynchronize while any thread captures a graph, and then fails both. Once that has happened,
/// or with DNNCUDA_GRAPHS=0, the process captures no more, and a Replay launches its steps one by one.
class Replay {
 public:
  /// `stream` is the one that the libraries' handles are bound to, and outlives the Replay.
  Replay(const csl::Stream& stream, const std::vector<Step>& steps, Order order);

  void launch(cudaStream_t on) const;
  /// The least time of a few launches. It stops early if that is far behind `rival`.
  float microseconds(float rival) const;

  static bool was_disturbed();

 private:
  const csl::Stream* stream_;
  std::optional<csl::Graph> graph_;
  std::vector<Step> steps_;  ///< If there is no graph.
};

/// Between two events around the work.
float microseconds_on(const csl::Stream& stream, const std::function<void()>& work);

}  // namespace dnncuda::engine
