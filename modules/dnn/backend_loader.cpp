#include "modules/dnn/backend_loader.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

namespace dnncuda::dnn {
namespace {

std::atomic<bool> exiting{false};

/// The GPU side lies beside libdnncuda.so, which is found from one of its symbols.
std::filesystem::path gpu_library() {
  Dl_info plugin{};
  if (dladdr(dlsym(RTLD_DEFAULT, "dnncuda_plugin_anchor"), &plugin) == 0) {
    throw std::runtime_error("libdnncuda.so is not loaded");
  }
  // Links are resolved, because its own dependencies lie beside the real file.
  return weakly_canonical(std::filesystem::weakly_canonical(plugin.dli_fname).replace_filename("libdnncuda_gpu.so"));
}

decltype(&dnncuda_open_backend) load_entry_point() {
  // Never closed: pinned outputs may be released at any time.
  void* library = dlopen(gpu_library().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "dnncuda_open_backend") : nullptr;
  if (entry == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<decltype(&dnncuda_open_backend)>(entry);
}

}  // namespace

std::unique_ptr<engine::Backend> open_backend(int device) {
  static const auto open = load_entry_point();
  std::unique_ptr<engine::Backend> backend(open(device));
  // Registered after CUDA's own handlers, so it runs before them.
  [[maybe_unused]] static const int kRegistered = std::atexit([] { exiting = true; });
  return backend;
}

bool libraries_may_be_gone() { return exiting; }

}  // namespace dnncuda::dnn
