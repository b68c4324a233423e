#pragma once

#include <memory>
#include <type_traits>

namespace dnncuda::csl::detail {

template <auto Destroy>
struct Destroyer {
  // The status is dropped: at exit the runtime may be gone already, and a destructor can do nothing about it.
  template <class T>
  void operator()(T* resource) const noexcept {
    static_cast<void>(Destroy(resource));
  }
};

/// The move-only owner of every CUDA, cuDNN and cuBLAS resource.
template <class Raw, auto Destroy>
using Handle = std::unique_ptr<std::remove_pointer_t<Raw>, Destroyer<Destroy>>;

}  // namespace dnncuda::csl::detail
