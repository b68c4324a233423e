#include "dnncuda/csl/memory.hpp"

#include <string>

#include "csl/core/status.hpp"
#include "dnncuda/csl/error.hpp"

namespace dnncuda::csl {
namespace detail {
namespace {

std::size_t byte_count(std::size_t count, std::size_t element_size) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, element_size, &bytes)) {
    throw AllocFailedError("a buffer of " + std::to_string(count) + " elements is larger than any memory");
  }
  return bytes;
}

}  // namespace

void* allocate_device(std::size_t count, std::size_t element_size) {
  const std::size_t bytes = byte_count(count, element_size);
  void* memory = nullptr;
  if (bytes > 0) check(cudaMalloc(&memory, bytes), "cudaMalloc of " + std::to_string(bytes) + " bytes");
  return memory;
}

void* allocate_pinned(std::size_t count, std::size_t element_size) {
  const std::size_t bytes = byte_count(count, element_size);
  void* memory = nullptr;
  if (bytes > 0) {
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "cudaHostAlloc of " + std::to_string(bytes) + " bytes");
  }
  return memory;
}

void copy_bytes(cudaStream_t stream, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream), "cudaMemcpyAsync");
}

}  // namespace detail

void zero_bytes(cudaStream_t stream, DevicePtr<void> to, std::size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(to.get(), 0, bytes, stream), "cudaMemsetAsync");
}

}  // namespace dnncuda::csl
