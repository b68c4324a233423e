#pragma once

#include <memory>

#include "modules/engine/backend.hpp"
#include "modules/engine/lane.hpp"
#include "modules/engine/tuner.hpp"

namespace dnncuda::engine {

/// Builds a plan's kernels and records each run of them between CPU layers as one CUDA graph.
/// The lane's recording context must be current.
std::unique_ptr<Executor> make_cuda_executor(Plan plan, Lane& lane, TuningHistory& history, const Announce& announce);

}  // namespace dnncuda::engine
