#include "layers/kernel.hpp"
#include "layers/unary.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const Unary& op, const Operands& operands, Workshop& /*workshop*/) {
  return {[function = op.function, operands](const csl::Context& context) {
    csl::nn::unary(context, function, operands.outputs[0], operands.inputs[0]);
  }};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
