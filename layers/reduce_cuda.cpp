#include "csl/nn/reductions.hpp"
#include "layers/kernel.hpp"
#include "layers/reduce.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const Reduce& op, const Operands& operands, Workshop& /*workshop*/) {
  return {[reduction = op.reduction, operands](const csl::Context& context) {
    csl::nn::reduce(context, reduction, operands.outputs[0], operands.inputs[0]);
  }};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
