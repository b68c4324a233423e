#pragma once

#include <memory>

#include "layers/kernel.hpp"
#include "modules/engine/backend.hpp"
#include "modules/engine/tuner.hpp"

namespace dnncuda::engine {

/// Builds a plan's kernels and records each run of them between CPU layers as one CUDA graph.
std::unique_ptr<Executor> make_cuda_executor(Plan plan, int device, layers::Libraries& libraries,
                                             TuningHistory& history, const Announce& announce);

}  // namespace dnncuda::engine
