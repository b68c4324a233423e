#include "modules/engine/backend.hpp"
#include "modules/engine/cuda_executor.hpp"
#include "modules/engine/tuner.hpp"

namespace dnncuda::engine {
namespace {

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int device) : device_(device), name_(csl::device_name(device)) {}

  std::string device_name() const override { return name_; }

  std::unique_ptr<Executor> make_executor(Plan plan) override {
    const csl::DeviceGuard guard(device_);
    Tuner tuner(libraries_.stream(), name_);
    return make_cuda_executor(std::move(plan), device_, libraries_, [&](const auto& problem, const auto& candidates) {
      return tuner.choose(problem, candidates);
    });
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

dnncuda::engine::Backend* dnncuda_open_backend() {
  const int device = dnncuda::csl::current_device();
  dnncuda::csl::capabilities_of(device);  // Throws if this build has no code for the GPU.
  return new dnncuda::engine::CudaBackend(device);
}
