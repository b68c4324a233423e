#include "dnncuda/csl/stream.hpp"

#include "csl/core/status.hpp"

namespace dnncuda::csl {

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream);
}

void Stream::synchronize() const { check(cudaStreamSynchronize(*this), "cudaStreamSynchronize"); }

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "cudaEventCreate");
  event_.reset(event);
}

void Event::record(cudaStream_t stream) { check(cudaEventRecord(event_.get(), stream), "cudaEventRecord"); }

void Event::synchronize() const { check(cudaEventSynchronize(*this), "cudaEventSynchronize"); }

float Event::milliseconds_since(const Event& start) const {
  synchronize();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, *this), "cudaEventElapsedTime");
  return milliseconds;
}

Graph::Graph(cudaStream_t stream, const std::function<void()>& enqueue) {
  detail::Handle<cudaGraph_t, cudaGraphDestroy> recorded;
  const auto end_capture = [&] {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    recorded.reset(graph);
    return status;
  };
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  try {
    enqueue();
  } catch (...) {
    end_capture();
    static_cast<void>(cudaGetLastError());
    throw;
  }
  check(end_capture(), "cudaStreamEndCapture");
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, recorded.get(), 0), "cudaGraphInstantiate");
  graph_.reset(graph);
}

void Graph::launch(cudaStream_t stream) const { check(cudaGraphLaunch(graph_.get(), stream), "cudaGraphLaunch"); }

}  // namespace dnncuda::csl
