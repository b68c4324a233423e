#include <algorithm>

#include "csl/core/status.hpp"
#include "modules/engine/backend.hpp"
#include "modules/engine/cuda_executor.hpp"

namespace dnncuda::engine {
namespace {

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int device) : device_(device), name_(csl::device_name(device)) {}

  std::string device_name() const override { return name_; }

  bool has_tensor_cores() const override { return csl::capabilities_of(device_).tensor_cores; }

  Peaks peaks() const override {
    const auto read = [&](cudaDeviceAttr which) {
      int value = 0;
      csl::check(cudaDeviceGetAttribute(&value, which, device_), "cudaDeviceGetAttribute");
      return value;
    };
    const int architecture = 10 * read(cudaDevAttrComputeCapabilityMajor) + read(cudaDevAttrComputeCapabilityMinor);
    const double cycles = 1e3 * read(cudaDevAttrClockRate) * read(cudaDevAttrMultiProcessorCount);
    // Dense products of halves in a multiprocessor's cycle. GeForce cards reach half of that with float sums.
    double halves = architecture == 80 ? 1024 : 512;
    if (architecture >= 90 && architecture < 120) halves = architecture == 90 ? 2048 : 4096;
    const double floats = architecture <= 80 ? 64 : 128;
    // True fp32 on tensor cores takes three products in TF32.
    return {2e3 * read(cudaDevAttrMemoryClockRate) * read(cudaDevAttrGlobalMemoryBusWidth) / 8, cycles * halves,
            cycles * (has_tensor_cores() ? halves / 2 : floats),
            cycles * std::max(floats, has_tensor_cores() ? halves / 6 : 0)};
  }

  std::unique_ptr<Executor> make_executor(Plan plan, const std::function<void()>& on_tuning) override {
    const csl::DeviceGuard guard(device_);
    return make_cuda_executor(std::move(plan), device_, libraries_, on_tuning);
  }

  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override {
    const csl::DeviceGuard guard(device_);
    const auto buffer = std::make_shared<csl::PinnedBuffer<std::byte>>(bytes);
    return {buffer, buffer->data()};
  }

 private:
  int device_;
  std::string name_;
  layers::Libraries libraries_;
};

}  // namespace
}  // namespace dnncuda::engine

dnncuda::engine::Backend* dnncuda_open_backend(int device) {
  if (device < 0) device = dnncuda::csl::current_device();
  const dnncuda::csl::DeviceGuard guard(device);
  dnncuda::csl::capabilities_of(device);  // Throws if this build has no code for the GPU.
  return new dnncuda::engine::CudaBackend(device);
}
