// Owning buffers in GPU memory and in page-locked host memory, and copies between them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <type_traits>
#include <utility>

#include "dnncuda/csl/handle.hpp"
#include "dnncuda/csl/pointer.hpp"

namespace dnncuda::csl {
namespace detail {

void* allocate_device(std::size_t count, std::size_t element_size);
void* allocate_pinned(std::size_t count, std::size_t element_size);
void copy_bytes(cudaStream_t stream, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind);

template <class T, void* (*Allocate)(std::size_t, std::size_t), auto Free>
class Allocation {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  Allocation() = default;
  /// The elements are not initialized.
  explicit Allocation(std::size_t size) : memory_(Allocate(size, sizeof(T))), size_(size) {}
  std::size_t size() const noexcept { return memory_ ? size_ : 0; }

 protected:
  T* address() const noexcept { return static_cast<T*>(memory_.get()); }

 private:
  Handle<void*, Free> memory_;
  std::size_t size_ = 0;
};

}  // namespace detail

/// Memory of the device that is current at construction.
template <class T>
class DeviceBuffer : public detail::Allocation<T, detail::allocate_device, cudaFree> {
 public:
  using detail::Allocation<T, detail::allocate_device, cudaFree>::Allocation;
  DevicePtr<T> data() noexcept { return DevicePtr<T>(this->address()); }
  DevicePtr<const T> data() const noexcept { return DevicePtr<const T>(this->address()); }
};

/// Host memory that any GPU reads and writes directly, so copies are fast and asynchronous.
template <class T>
class PinnedBuffer : public detail::Allocation<T, detail::allocate_pinned, cudaFreeHost> {
 public:
  using detail::Allocation<T, detail::allocate_pinned, cudaFreeHost>::Allocation;
  T* data() noexcept { return this->address(); }
  const T* data() const noexcept { return this->address(); }
};

/// Copies `count` elements in stream order: host to GPU, GPU to host, or GPU to GPU.
template <class T>
void copy(cudaStream_t stream, DevicePtr<T> to, const T* from, std::size_t count) {
  detail::copy_bytes(stream, to.get(), from, count * sizeof(T), cudaMemcpyHostToDevice);
}
template <class T>
void copy(cudaStream_t stream, T* to, DevicePtr<std::add_const_t<T>> from, std::size_t count) {
  detail::copy_bytes(stream, to, from.get(), count * sizeof(T), cudaMemcpyDeviceToHost);
}
template <class T>
void copy(cudaStream_t stream, DevicePtr<T> to, DevicePtr<std::add_const_t<T>> from, std::size_t count) {
  detail::copy_bytes(stream, to.get(), from.get(), count * sizeof(T), cudaMemcpyDeviceToDevice);
}

void zero_bytes(cudaStream_t stream, DevicePtr<void> to, std::size_t bytes);

}  // namespace dnncuda::csl
