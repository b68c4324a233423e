#include "layers/product.hpp"

namespace dnncuda::layers {

using csl::DevicePtr;

Finish::Finish(const Epilogue& epilogue, const Operands& operands, Workshop& workshop)
    : y(operands.outputs[0]),
      residual(residual_of(epilogue, operands)),
      activation(epilogue.activation),
      bias(workshop.upload_channels(epilogue.shift, DataType::Float, y.descriptor.rank())) {
  if (is_empty() || !suits_libraries()) return;
  std::vector<float> shift = epilogue.shift;
  shift.resize(y.shape()[1], 0);
  library_bias = workshop.upload_channels(shift, y.type, y.descriptor.rank());
}

void Finish::launch(const csl::Context& context, const AnyTensor& product) const {
  if (is_empty() && product.data == y.data) return;
  csl::nn::affine(context, y, product, {std::nullopt, tensor_of(bias), residual, activation});
}

std::string Finish::signature() const {
  return std::string(bias ? " bias" : "") + " activation " + std::to_string(static_cast<int>(activation.kind));
}

csl::nn::Matrix as_matrix(const AnyTensor& tensor) {
  const std::optional<std::int64_t> pitch = pixel_pitch(tensor.descriptor);
  if (!pitch) throw csl::BadParamError("strides " + csl::to_string(tensor.strides()) + " are not channels-last");
  return {tensor.descriptor.size() / tensor.shape()[1], tensor.shape()[1], *pitch};
}

std::vector<Candidate> matmul_candidates(const AnyTensor& x, const Weights& weights, const csl::nn::Matrix& stored,
                                         const Finish& finish, Libraries& libraries) {
  std::vector<Candidate> candidates;
  const auto offer = [&](bool fused, int count) {
    csl::nn::MatmulProblem problem{x.type, as_matrix(x), stored, as_matrix(finish.y)};
    csl::nn::MatmulOperands operands{DevicePtr<void>(x.data), weights.pointer(), DevicePtr<void>(finish.y.data)};
    if (fused && finish.library_bias) {
      problem.bias = finish.library_bias->pointer();
      problem.relu = finish.is_relu();
      if (finish.residual) {
        problem.residual = as_matrix(*finish.residual);
        operands.residual = DevicePtr<void>(finish.residual->data);
      }
    }
    const auto engines = lazily<csl::nn::MatmulEngines>(
        [problem, &libraries] { return std::make_shared<csl::nn::MatmulEngines>(libraries.blas(), problem); });
    for (int engine = 0; engine < count; ++engine) {
      const auto make = [=]() -> std::optional<Kernel> {
        const std::optional<std::size_t> workspace_bytes = engines()->prepare(engine);
        if (!workspace_bytes) return std::nullopt;
        return Kernel{[engines = engines(), engine, operands, fused, finish, weights](const csl::Context& context) {
                        engines->run(context, engine, operands);
                        if (!fused) finish.launch(context, finish.y);
                      },
                      *workspace_bytes};
      };
      candidates.push_back({(fused ? "cuBLASLt fused " : "cuBLASLt ") + std::to_string(engine), make});
    }
  };
  if (finish.library_bias) offer(true, 4);
  offer(false, finish.library_bias ? 1 : 4);
  return candidates;
}

}  // namespace dnncuda::layers
