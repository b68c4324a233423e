#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "layers/op.hpp"

namespace dnncuda::layers {

/// Axis i of the output is axis order[i] of the input.
struct Permute : Op {
  explicit Permute(std::vector<int> axes) : order(std::move(axes)) {}

  const char* name() const override { return "Permute"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override {
    std::vector<int> axes(inputs.empty() ? 0 : inputs[0].size());
    std::iota(axes.begin(), axes.end(), 0);
    require(inputs.size() == 1 && std::is_permutation(axes.begin(), axes.end(), order.begin(), order.end()),
            "one input, each axis of which it names once", inputs);
    return {permuted(inputs[0])};
  }
  Needs input_needs(std::size_t /*index*/) const override { return {Strides::Any, true}; }
  Needs output_needs() const override { return {Strides::RowMajor, true}; }
  Precision precision() const override { return Precision::FloatIfLast; }

  Dims permuted(const Dims& dims) const {
    Dims result;
    for (const int axis : order) result.push_back(dims[axis]);
    return result;
  }

  std::vector<int> order;
};

}  // namespace dnncuda::layers
