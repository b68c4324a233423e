#include "modules/engine/recording.hpp"

#include <set>

#include "csl/core/status.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define DNNCUDA_NVTX(call) call
#else
#define DNNCUDA_NVTX(call)
#endif

namespace dnncuda::engine {
namespace {

using Nodes = std::vector<cudaGraphNode_t>;

/// The nodes that the next launch on a capturing stream would follow.
Nodes tail_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  std::size_t count = 0;
#if CUDART_VERSION >= 13000
  const cudaGraphEdgeData* edges = nullptr;
  csl::check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count),
             "cudaStreamGetCaptureInfo");
#else
  csl::check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &count), "cudaStreamGetCaptureInfo");
#endif
  return {nodes, nodes + count};
}

void set_tail(cudaStream_t stream, const std::set<cudaGraphNode_t>& tail) {
  Nodes nodes(tail.begin(), tail.end());
#if CUDART_VERSION >= 13000
  const cudaError_t status = cudaStreamUpdateCaptureDependencies(stream, nodes.data(), nullptr, nodes.size(),
                                                                 cudaStreamSetCaptureDependencies);
#else
  const cudaError_t status =
      cudaStreamUpdateCaptureDependencies(stream, nodes.data(), nodes.size(), cudaStreamSetCaptureDependencies);
#endif
  csl::check(status, "cudaStreamUpdateCaptureDependencies");
}

/// All on one stream, to which the libraries' handles are bound: each step is told which nodes it follows.
void launch_side_by_side(const csl::Stream& stream, const std::vector<Step>& steps) {
  std::vector<Nodes> tails;
  std::set<cudaGraphNode_t> all;
  for (const Step& step : steps) {
    std::set<cudaGraphNode_t> before;
    for (const std::size_t other : step.waits) before.insert(tails[other].begin(), tails[other].end());
    set_tail(stream, before);
    step.launch(stream);
    const Nodes& tail = tails.emplace_back(tail_of(stream));
    all.insert(tail.begin(), tail.end());
  }
  set_tail(stream, all);  // A capture must end behind all that it holds.
}

}  // namespace

ProfilerRange::ProfilerRange([[maybe_unused]] const char* label) { DNNCUDA_NVTX(nvtxRangePushA(label)); }

ProfilerRange::~ProfilerRange() { DNNCUDA_NVTX(nvtxRangePop()); }

void Step::launch(const csl::Stream& stream) const {
  const ProfilerRange range(label.c_str());
  kernel.launch({stream, workspace});
}

csl::Graph record(const csl::Stream& stream, const std::vector<Step>& steps, Order order) {
  return {stream, [&] {
            if (order == Order::SideBySide) return launch_side_by_side(stream, steps);
            for (const Step& step : steps) step.launch(stream);
          }};
}

}  // namespace dnncuda::engine
