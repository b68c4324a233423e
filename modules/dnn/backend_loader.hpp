#pragma once

#include <memory>

#include "modules/engine/backend.hpp"

namespace dnncuda::dnn {

/// Loads libdnncuda_gpu.so, and with it cuDNN and cuBLAS, on the first call. Throws, with the cause, if there is no
/// usable GPU.
std::unique_ptr<engine::Backend> open_backend(int device = -1);

/// Whether the process has begun to exit, and may have shut down CUDA and cuDNN already.
bool libraries_may_be_gone();

}  // namespace dnncuda::dnn
