#pragma once

#include <cstddef>
#include <type_traits>

namespace dnncuda::csl {

/// An address in GPU memory. It cannot be dereferenced, and converts to or from a host pointer only explicitly.
/// Like a plain pointer it converts implicitly to const and to void, and never back.
template <class T>
class DevicePtr {
 public:
  constexpr DevicePtr() noexcept = default;
  constexpr DevicePtr(std::nullptr_t) noexcept {}
  constexpr explicit DevicePtr(T* address) noexcept : address_(address) {}
  template <class U, class = std::enable_if_t<std::is_convertible_v<U*, T*>>>
  constexpr DevicePtr(DevicePtr<U> other) noexcept : address_(other.get()) {}

  /// The raw address, for a kernel or a CUDA call.
  constexpr T* get() const noexcept { return address_; }
  constexpr explicit operator bool() const noexcept { return address_ != nullptr; }

  constexpr DevicePtr operator+(std::ptrdiff_t count) const noexcept { return DevicePtr(address_ + count); }
  constexpr DevicePtr operator-(std::ptrdiff_t count) const noexcept { return DevicePtr(address_ - count); }
  constexpr std::ptrdiff_t operator-(DevicePtr other) const noexcept { return address_ - other.address_; }

  friend constexpr bool operator==(DevicePtr a, DevicePtr b) noexcept { return a.address_ == b.address_; }
  friend constexpr bool operator!=(DevicePtr a, DevicePtr b) noexcept { return a.address_ != b.address_; }

 private:
  T* address_ = nullptr;
};

/// Reads the same memory as another element type. It cannot remove const.
template <class To, class From>
DevicePtr<To> pointer_cast(DevicePtr<From> pointer) noexcept {
  return DevicePtr<To>(reinterpret_cast<To*>(pointer.get()));
}

}  // namespace dnncuda::csl
