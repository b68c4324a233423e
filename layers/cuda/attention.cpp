#include "csl/attention/attention.hpp"

#include "layers/cuda/kernel.hpp"
#include "layers/ops/attention.hpp"

namespace dnncuda::layers {
namespace {

Choices build(const Attention& op, const Operands& operands, BuildContext& builder) {
  const std::optional<csl::jit::Gpu>& gpu = builder.gpu();
  if (!gpu) throw csl::NotSupportedError("the attention kernel needs NVRTC");
  const AnyTensor& stored = operands.outputs[0];
  Dims shape;
  Dims strides;
  for (const int axis : op.order(stored.descriptor.rank())) {
    shape.push_back(stored.shape()[axis]);
    strides.push_back(stored.strides()[axis]);
  }
  const std::vector<AnyTensor>& in = operands.inputs;
  const csl::nn::AttentionProblem problem{builder.math_for(stored.type),
                                          {stored.data, stored.type, {shape, strides}},
                                          in[0],
                                          in[1],
                                          in[2],
                                          op.scale,
                                          op.scores,
                                          {in.begin() + 3, in.end()},
                                          op.grid,
                                          op.zeroes_undefined_rows,
                                          op.share_step,
                                          op.most_share_steps};
  std::vector<Candidate> candidates;
  for (const auto& [name, kernel] : generate_attention(problem, *gpu)) candidates.push_back(candidate_of(name, kernel));
  if (candidates.size() == 1) return candidates[0];
  const std::string kind = op.share_step > 0 ? "quantized attention" : "attention";
  return {kind + builder.signature_of(operands) + " " + op.scores.signature(), candidates};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
