#include "test/faults/cuda_spy.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <set>

namespace dnncuda::test::spy {

std::atomic<long> allocations{0};
std::atomic<long> first_failure{0};
std::atomic<long> last_failure{-1};
std::atomic<std::size_t> byte_limit{SIZE_MAX};
std::atomic<int> engine_failures{0};
std::atomic<void*> watched_context{nullptr};
std::atomic<int> calls_in_watched_context{0};

namespace {

struct Books {
  std::mutex mutex;
  std::map<void*, std::size_t> blocks;
  std::size_t bytes = 0;
  std::set<void*> broken_engines;
  int engines_to_break = 0;
};

Books& books() {
  static Books& only = *new Books;  // CUDA is still called at exit.
  return only;
}

template <class Function>
Function* real(const char* name) {
  void* current = nullptr;
  if (watched_context != nullptr) in_driver<int(void**)>("cuCtxGetCurrent")(&current);
  if (current != nullptr && current == watched_context) ++calls_in_watched_context;
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool allocation_fails() {
  const long count = allocations++;
  return count >= first_failure && count <= last_failure;
}

}  // namespace

std::size_t bytes_in_use() {
  const std::scoped_lock lock(books().mutex);
  return books().bytes;
}

void break_engines(int count) {
  const std::scoped_lock lock(books().mutex);
  books().broken_engines.clear();
  books().engines_to_break = count;
}

void reset() {
  last_failure = -1;
  watched_context = nullptr;
  byte_limit = SIZE_MAX;
  break_engines(0);
}

}  // namespace dnncuda::test::spy

using namespace dnncuda::test::spy;

#define REAL(name) real<decltype(name)>(#name)

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (allocation_fails() || bytes_in_use() + bytes > byte_limit) return cudaErrorMemoryAllocation;
  const cudaError_t status = real<cudaError_t(void**, std::size_t)>("cudaMalloc")(memory, bytes);
  const std::scoped_lock lock(books().mutex);
  if (status == cudaSuccess) books().bytes += books().blocks[*memory] = bytes;
  return status;
}

cudaError_t cudaFree(void* memory) {
  {
    const std::scoped_lock lock(books().mutex);
    books().bytes -= books().blocks[memory];
    books().blocks.erase(memory);
  }
  return REAL(cudaFree)(memory);
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  return allocation_fails() ? cudaErrorMemoryAllocation : REAL(cudaHostAlloc)(memory, bytes, flags);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long flags) {
  return allocation_fails() ? cudaErrorMemoryAllocation : REAL(cudaGraphInstantiate)(ready, graph, flags);
}

cudaError_t cudaFreeHost(void* memory) { return REAL(cudaFreeHost)(memory); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return REAL(cudaStreamDestroy)(stream); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return REAL(cudaEventCreate)(event); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return REAL(cudaGraphExecDestroy)(graph); }
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) { return REAL(cudaGraphLaunch)(graph, stream); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return REAL(cudaMemcpyAsync)(to, from, bytes, kind, stream);
}

int cudnnBackendExecute(void* handle, void* plan, void* operands) {
  constexpr int kExecutionFailed = 5000;
  {
    const std::scoped_lock lock(books().mutex);
    if (books().engines_to_break > 0 && books().broken_engines.insert(plan).second) --books().engines_to_break;
    if (books().broken_engines.count(plan) != 0) return ++engine_failures, kExecutionFailed;
  }
  static void* const kOriginal = dlsym(dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), "cudnnBackendExecute");
  return reinterpret_cast<decltype(&cudnnBackendExecute)>(kOriginal)(handle, plan, operands);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
