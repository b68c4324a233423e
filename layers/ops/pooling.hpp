#pragma once

#include "csl/conv/parameters.hpp"
#include "csl/pool/parameters.hpp"
#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"

namespace dnncuda::layers {

using csl::nn::PoolingKind;

/// 2D pooling. The output's size is a parameter, since frameworks round it in several ways.
struct Pooling : EpilogueOp {
  Pooling(PoolingKind how, const csl::nn::Window& over, csl::nn::Pair size)
      : kind(how), window(over), output_size(size) {}

  const char* name() const override { return "Pooling"; }
  std::size_t own_inputs() const override { return prologue.input_count(); }
  Dims result_shape(const std::vector<Dims>& inputs) const override {
    require(inputs[0].size() == 4, "an input of rank 4", inputs);
    return {inputs[0][0], inputs[0][1], output_size[0], output_size[1]};
  }
  DataType output_type(std::size_t output, const std::vector<DataType>& inputs) const override {
    check_types(prologue, inputs);
    std::vector<DataType> seen = inputs;
    seen.at(0) = prologue.last().type;
    return EpilogueOp::output_type(output, seen);
  }
  Needs own_input_needs(std::size_t index) const override {
    return {index == 0 ? Strides::Pixels : Strides::Any, true, rounds_to_integers(prologue)};
  }
  Precision precision() const override { return Precision::Flexible; }
  Range result_range(const std::vector<Range>& inputs) const override {
    Range range = range_of(prologue, inputs);
    range.summed = range.summed || kind == PoolingKind::Sum;
    return range;
  }
  bool needs_floats(const std::vector<Range>& inputs) const override {
    return expects_wide_inputs(prologue, inputs) ||
           expects_wide_inputs(epilogue, of_epilogue(result_range(inputs), inputs));
  }

  PoolingKind kind;
  csl::nn::Window window;
  csl::nn::Pair output_size;
  /// What is pooled. Its inputs are the node's first, and broadcast to input 0. The padding does not pass through it.
  Expression prologue = Expression::identity();
};

/// Where max pooling finds each maximum, as row * width + column.
struct PoolingIndexes : Op {
  PoolingIndexes(PoolingKind /*max*/, const csl::nn::Window& over, csl::nn::Pair size)
      : window(over), output_size(size) {}

  const char* name() const override { return "PoolingIndexes"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override {
    return Pooling(PoolingKind::Max, window, output_size).output_shapes(inputs);
  }
  DataType output_type(std::size_t output, const std::vector<DataType>& inputs) const override {
    Op::output_type(output, inputs);
    return DataType::Int64;
  }
  Needs input_needs(std::size_t /*index*/) const override { return {Strides::Pixels}; }
  Needs output_needs() const override { return {Strides::Pixels, true}; }
  Precision precision() const override { return Precision::Flexible; }

  csl::nn::Window window;
  csl::nn::Pair output_size;
};

}  // namespace dnncuda::layers
