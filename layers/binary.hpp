#pragma once

#include <algorithm>

#include "layers/op.hpp"

namespace dnncuda::layers {

using csl::nn::BinaryKind;

/// Arithmetic on two tensors that broadcast as in NumPy, then an activation.
struct Binary : Op {
  explicit Binary(BinaryKind operation) : kind(operation) {}

  const char* name() const override { return "Binary"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override {
    require(inputs.size() == 2, "two inputs", inputs);
    Dims shape(std::max(inputs[0].size(), inputs[1].size()), 1);
    for (const Dims& input : inputs) {
      auto size = shape.end() - static_cast<std::ptrdiff_t>(input.size());
      for (const std::int64_t own : input) {
        require(own == 1 || *size == 1 || own == *size, "shapes that broadcast", inputs);
        *size = std::max(*size, own);
        ++size;
      }
    }
    return {shape};
  }
  Needs output_needs() const override { return {Strides::Any, true}; }
  Precision precision() const override { return Precision::FloatIfLast; }
  bool absorb(const Epilogue& next) override {
    if (next.has_channel_terms() || next.residual || !activation.is_none()) return false;
    activation = next.activation;
    return true;
  }
  bool is_product() const override { return kind == BinaryKind::Multiply && activation.is_none(); }

  BinaryKind kind;
  Activation activation;
};

}  // namespace dnncuda::layers
