#include "layers/kernel.hpp"
#include "layers/permute.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const Permute& op, const Operands& operands, Workshop& /*workshop*/) {
  const AnyTensor& x = operands.inputs[0];
  const AnyTensor permuted{x.data, x.type, {op.permuted(x.shape()), op.permuted(x.strides())}};
  return {[permuted, y = operands.outputs[0]](const csl::Context& context) { csl::nn::affine(context, y, permuted); }};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
