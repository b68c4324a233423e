#include "csl/nn/reductions.hpp"
#include "layers/kernel.hpp"
#include "layers/top_k.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const TopK& op, const Operands& operands, Workshop& /*workshop*/) {
  const csl::nn::Ranking ranking{op.axis, op.order == TopK::Order::LargestFirst, operands.outputs[0],
                                 operands.outputs[1], operands.inputs[0]};
  return {[ranking](const csl::Context& context) { csl::nn::rank(context, ranking); },
          csl::nn::workspace_bytes(ranking)};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
