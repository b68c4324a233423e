// A stand-in for libdnncuda_gpu.so. With it beside a copy of the plugin, tests drive the real hooks without a GPU.
#include "test/reference/executor.hpp"

namespace dnncuda::reference {
namespace {

class ReferenceBackend : public engine::Backend {
 public:
  std::string device_name() const override { return "reference executor"; }
  std::unique_ptr<engine::Executor> make_executor(engine::Plan plan) override {
    return reference::make_executor(std::move(plan));
  }
  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override {
    const auto memory = std::make_shared<std::vector<std::byte>>(bytes, std::byte{0xff});
    return {memory, memory->data()};
  }
};

}  // namespace
}  // namespace dnncuda::reference

dnncuda::engine::Backend* dnncuda_open_backend() { return new dnncuda::reference::ReferenceBackend; }
