#pragma once

#include <string>

namespace dnncuda::csl {

/// The calling thread's device. Throws, with the cause, if there is no driver or no GPU.
int current_device();
std::string device_name(int device);

/// Makes a device current, and restores the previous one at the end of the scope.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int previous_;
  int device_;
};

/// What the choice of a kernel depends on. The defaults hold on every supported GPU.
struct Capabilities {
  int multiprocessors = 16;
  int shared_bytes_per_block = 48 << 10;
  int shared_bytes_per_multiprocessor = 64 << 10;
  /// The most blocks in a thread-block cluster; 1 before Hopper.
  int cluster_blocks = 1;
  /// Whether a kernel may start while the one before it drains (programmatic dependent launch).
  bool overlapped_launch = false;
  /// Whether it has the matrix instructions and asynchronous copies of Ampere.
  bool tensor_cores = false;
};

Capabilities capabilities_of(int device);

}  // namespace dnncuda::csl
