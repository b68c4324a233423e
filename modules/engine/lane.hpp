#pragma once

#include <memory>

#include "layers/kernel.hpp"
#include "modules/engine/context.hpp"

namespace dnncuda::engine {

/// What one Net has of a GPU for itself.
struct Lane {
  int device;
  /// Current for all but recording, since a program's own streams belong to it.
  CUcontext primary;
  /// The stream and the libraries' handles belong to it, and it is current while kernels are built and recorded.
  /// Another thread's cudaDeviceSynchronize fails, or crashes, if it meets a capture in the primary context. So this is
  /// a green one wherever there are such.
  CUcontext recording;
  layers::Libraries libraries;
};

/// Lanes are used again rather than destroyed, since cuDNN leaks some 100 KB with each handle.
std::shared_ptr<Lane> lease_lane(int device);

}  // namespace dnncuda::engine
