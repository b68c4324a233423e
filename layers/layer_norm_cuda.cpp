#include "csl/nn/reductions.hpp"
#include "layers/kernel.hpp"
#include "layers/layer_norm.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const LayerNorm& op, const Operands& operands, Workshop& workshop) {
  return {[how = op.how, operands, scale = workshop.upload_channels(op.scale, DataType::Float, 2),
           shift = workshop.upload_channels(op.shift, DataType::Float, 2)](const csl::Context& context) {
    const csl::DevicePtr<const float> none;
    csl::nn::standardize_rows(context, how, operands.outputs[0], operands.inputs[0], scale ? scale->floats() : none,
                              shift ? shift->floats() : none);
  }};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
