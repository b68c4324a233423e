// The boundary between the side that plans and libdnncuda_gpu.so, which runs. Both come from one build.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "modules/engine/plan.hpp"

namespace dnncuda::engine {

/// A plan with its weights and memory. Its calls return when the work is done, and allocate no GPU memory.
class Executor {
 public:
  virtual ~Executor() = default;
  /// Takes and fills dense, row-major floats in host memory, in the order of the graph's inputs and outputs.
  virtual void run(const std::vector<const float*>& inputs, const std::vector<float*>& outputs) = 0;
  /// Computes again from the inputs of the last run, with no transfer of them or of the outputs.
  virtual void replay() = 0;
  /// How long each node of the plan took in the last run, in seconds. The sum is measured in every run, and the shares
  /// on the first call, which runs the kernels once more.
  virtual std::vector<double> node_seconds() = 0;
  /// Of the GPU's memory, weights aside.
  virtual std::size_t private_bytes() const = 0;
};

/// One Net's hold on a device. It outlives its executors, and one thread uses them at a time.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string device_name() const = 0;
  virtual std::unique_ptr<Executor> make_executor(Plan plan) = 0;
  /// Host memory that transfers at full speed. It may outlive the backend.
  virtual std::shared_ptr<void> allocate_pinned(std::size_t bytes) = 0;
};

}  // namespace dnncuda::engine

/// Makes a backend on the calling thread's current device. Throws, with the cause, if that is not usable.
extern "C" dnncuda::engine::Backend* dnncuda_open_backend();
