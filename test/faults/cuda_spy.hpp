// The test program defines some of CUDA's and cuDNN's functions again, and so sees and can fail the plugin's calls.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstddef>

namespace dnncuda::test::spy {

/// Counts allocations of GPU memory, pinned memory and graphs.
extern std::atomic<long> allocations;
/// Those whose count lies in this range fail.
extern std::atomic<long> first_failure;
extern std::atomic<long> last_failure;

/// Of cudaMalloc, in bytes. It fails rather than go beyond the limit.
std::size_t bytes_in_use();
extern std::atomic<std::size_t> byte_limit;

/// So many of the next cuDNN engines that are run fail, then and ever after.
void break_engines(int count);
extern std::atomic<int> engine_failures;

/// Counts the calls that are made while this context is current.
extern std::atomic<void*> watched_context;
extern std::atomic<int> calls_in_watched_context;

/// One of the driver's functions.
template <class Function>
Function* in_driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

/// Stops all failures.
void reset();

}  // namespace dnncuda::test::spy
