#pragma once

#include <vector>

#include "layers/ops/op.hpp"

namespace dnncuda::layers {

/// Computes an expression for each element of `shape`: a chain of element-wise layers, a reduction with the steps
/// before and after it, or a whole normalization. With nothing to compute it copies, which is how layouts change.
struct ExpressionOp : FlexibleOp {
  /// The inputs broadcast as in NumPy, to a shape that has at least `least`'s axes.
  static ExpressionOp elementwise(Expression of_element, const std::vector<Dims>& inputs, const Dims& least = {});
  static ExpressionOp copy(const Dims& shape, DataType type);
  /// For one input, whose `axes` the expression's reductions fold. They stay in the output, with size 1 unless the
  /// result differs along them.
  static ExpressionOp over_rows(Expression of_row, const Dims& input, const std::vector<int>& axes);

  const char* name() const override;
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override;
  DataType output_type(std::size_t output, const std::vector<DataType>& inputs) const override;
  Needs input_needs(std::size_t index) const override;
  Range range(const std::vector<Range>& inputs) const override { return range_of(expression, inputs); }
  bool needs_floats(const std::vector<Range>& inputs) const override { return expects_wide_inputs(expression, inputs); }
  int launch_count(const std::vector<TensorDescriptor>& operands) const override;

  /// Whether it has no reductions and its inputs broadcast as in NumPy, so that it can be an epilogue.
  bool is_elementwise() const { return !is_regrouped && expression.reduction_count() == 0; }
  /// The strides of an input, or of the output that follows them, along the axes of `shape`.
  TensorDescriptor seen(std::size_t operand, const TensorDescriptor& tensor) const;

  Expression expression;
  Dims shape;
  Dims row;  ///< `shape` with 1 along the axes that reductions fold.
  /// For each input and then the output: `shape` with 1 where it repeats. Its own shape has the same elements in the
  /// same order, and these axes only split its own.
  std::vector<Dims> operand_shapes;
  Dims output_shape;
  bool is_regrouped = false;  ///< Whether some operand's axes are split.
};

/// Refuses input types that are not the expression's.
void check_types(const Expression& expression, const std::vector<DataType>& inputs);

bool quantizes(const Expression& expression);

/// Whether it rounds to whole numbers, so that a half's rounding error in an input could change the result by 1.
/// Quantize does not count, as it only stands where a convolution or GEMM has left such errors already.
bool rounds_to_integers(const Expression& expression);

}  // namespace dnncuda::layers
