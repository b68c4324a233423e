// Streams, events and CUDA graphs. Each belongs to the device that was current when it was made.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "dnncuda/csl/handle.hpp"

namespace dnncuda::csl {

/// A stream that does not wait for the default stream. Calls take a cudaStream_t, so any other stream serves as well.
class Stream {
 public:
  Stream();
  operator cudaStream_t() const noexcept { return stream_.get(); }
  void synchronize() const;

 private:
  detail::Handle<cudaStream_t, cudaStreamDestroy> stream_;
};

class Event {
 public:
  Event();
  operator cudaEvent_t() const noexcept { return event_.get(); }
  void record(cudaStream_t stream);
  void synchronize() const;
  /// Waits for this event, and returns the time from `start` to it.
  float milliseconds_since(const Event& start) const;

 private:
  detail::Handle<cudaEvent_t, cudaEventDestroy> event_;
};

/// Work recorded once and replayed with one launch.
class Graph {
 public:
  /// Records what `enqueue` puts on the stream, without running it. Other threads may use CUDA meanwhile.
  /// If `enqueue` throws, the stream is usable again.
  Graph(cudaStream_t stream, const std::function<void()>& enqueue);
  void launch(cudaStream_t stream) const;

 private:
  detail::Handle<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace dnncuda::csl
