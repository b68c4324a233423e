#include "dnncuda/csl/normalization_call.hpp"
#include "layers/kernel.hpp"
#include "layers/lrn.hpp"

namespace dnncuda::layers {
namespace {

Kernel build(const Lrn& op, const Operands& operands, Workshop& workshop) {
  using csl::detail::Across;
  const csl::detail::NormalizationCall call{op.region == Lrn::Region::WithinChannel ? Across::Space : Across::Channels,
                                            op.lrn, operands.inputs[0], operands.outputs[0]};
  return {[call](const csl::Context& context) { csl::detail::normalize(context, call, {}); },
          csl::detail::workspace_bytes(workshop.libraries().stream(), call)};
}

const bool kRegistered = KernelRegistry::add(build);

}  // namespace
}  // namespace dnncuda::layers
