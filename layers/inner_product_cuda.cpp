#include "layers/inner_product.hpp"
#include "layers/kernel.hpp"
#include "layers/product.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const InnerProduct& op, const Operands& operands, Workshop& workshop) {
  const AnyTensor& x = operands.inputs[0];
  const Dims& shape = op.weights.shape;
  const Weights weights =
      workshop.upload(op.weights, x.type, TensorDescriptor(shape), op.epilogue.scale, op.output_axis());
  const csl::nn::Matrix stored{shape[0], shape[1], shape[1], op.order == InnerProduct::Order::OutputsByInputs};
  const Finish finish(op.epilogue, operands, workshop);
  return workshop.choose(
      "inner product, outputs along " + std::to_string(op.output_axis()) + signature_of(operands) + finish.signature(),
      matmul_candidates(x, weights, stored, finish, workshop.libraries()));
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
