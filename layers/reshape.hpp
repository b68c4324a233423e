#pragma once

#include <utility>

#include "layers/op.hpp"

namespace dnncuda::layers {

/// Reshape and flatten. It launches nothing.
struct Reshape : Op {
  explicit Reshape(Dims to) : shape(std::move(to)) {}

  const char* name() const override { return "Reshape"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override {
    require(inputs.size() == 1 && csl::element_count(inputs[0]) == csl::element_count(shape),
            "one input with as many elements as its output", inputs);
    return {shape};
  }
  Needs output_needs() const override { return {Strides::RowMajor}; }
  Precision precision() const override { return Precision::OfInput; }
  bool is_view() const override { return true; }

  Dims shape;
};

}  // namespace dnncuda::layers
