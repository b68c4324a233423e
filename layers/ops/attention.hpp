#pragma once

#include "layers/ops/op.hpp"

namespace dnncuda::layers {

/// softmax(scores(scale q kᵀ)) v. The inputs q, k and v have the same axes of heads, and then positions x depth. The
/// further inputs of `scores` follow them.
class Attention : public Op {
 public:
  static constexpr std::size_t kMostHeadAxes = 4;

  /// Whether there is a kernel for queries, keys and values of these shapes.
  static bool takes(const Dims& q, const Dims& k, const Dims& v);

  /// With plain scores, and a result in the order of the queries.
  Attention(const Dims& q, const Dims& v);

  const char* name() const override { return "Attention"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override;
  DataType output_type(std::size_t output, const std::vector<DataType>& inputs) const override;
  Needs input_needs(std::size_t index) const override;
  Needs output_needs() const override { return {Strides::RowMajor}; }
  Range range(const std::vector<Range>& inputs) const override;
  bool needs_floats(const std::vector<Range>& inputs) const override;
  Work work(const std::vector<Dims>& inputs, const Dims& output) const override;

  /// Axis i of a result in the order of the queries is axis order[i] of the output.
  std::vector<int> order(int rank) const;

  float scale = 1;
  /// Its input 0 is the scaled product. The others broadcast to the axes of heads, followed by `grid`.
  Expression scores = Expression::identity();
  /// The rows and columns that the queries form, and those of the keys. One row of keys may be longer than there are
  /// keys, so that the operands' rows are aligned.
  Dims grid;
  /// Where the output has the queries' axis. So it can write what the next GEMM or convolution reads.
  int query_axis;
  /// Whether a query whose softmax is NaN, as when all its keys are masked, gives zeros.
  bool zeroes_undefined_rows = false;
  /// If it is not 0, the softmax is quantized: each share is rounded to at most `most_share_steps` of these.
  float share_step = 0;
  float most_share_steps = 0;

 private:
  bool has_vectors_;  ///< Whether the depths are whole vectors, even in halves.
};

}  // namespace dnncuda::layers
