#include "csl/nn/region.hpp"
#include "layers/kernel.hpp"
#include "layers/region.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const Region& op, const Operands& operands, Workshop& workshop) {
  return {[how = op.how, operands, anchors = workshop.upload(op.anchors)](const csl::Context& context) {
    csl::nn::decode_regions(context, how, anchors.floats(), operands.outputs[0], operands.inputs[0]);
  }};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
