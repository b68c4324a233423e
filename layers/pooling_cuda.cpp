#include "csl/nn/windows.hpp"
#include "layers/kernel.hpp"
#include "layers/pooling.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const Pooling& op, const Operands& operands, Workshop& /*workshop*/) {
  return {[op, operands](const csl::Context& context) {
    csl::nn::pool(context, op.kind, op.window, operands.outputs[0], operands.inputs[0]);
  }};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
