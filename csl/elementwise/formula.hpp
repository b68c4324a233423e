// Turns an expression, and the way its operands lie in memory, into the members of a CUDA C++ struct:
//
//   kN                                     the elements that each call handles, along coordinate 0
//   Inputs load(at)                        reads the operands at these coordinates
//   compute(inputs, own, rows, results)    `own` has the kernel's own values, and `rows` the reductions' states
//   store(at, results)
//
// With reductions it also has what reduce/reduction_kernel.cuh asks for. Only types, functions and the kinds of stride
// go into the source. Addresses, strides and literals are its Words, so one kernel serves all sizes and all models.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "csl/core/validate.hpp"
#include "csl/elementwise/expression.hpp"
#include "csl/jit/kernel.hpp"

namespace dnncuda::csl::nn {

using jit::Generated;

/// Such as "Params<Half>". The host fills in a Params<void>, which has the same layout.
inline std::string params_for(const std::string& name, DataType type) {
  return name + "<" + traits_of(type).in_kernels + ">";
}

/// A tensor over a kernel's coordinates.
struct Access {
  void* data;
  DataType type;
  Dims strides;  ///< 0 along a coordinate of size 1.
};

struct FormulaOperands {
  Dims sizes;                                 ///< Of the coordinates.
  std::vector<std::optional<Access>> inputs;  ///< One that is not set is the kernel's own value.
  std::optional<Access> output;
};

/// Whether the tensor's elements along coordinate 0 are whole, aligned runs of `vector`.
bool has_runs(const Access& tensor, int vector);

/// Whether coordinates and offsets all fit 31 bits.
bool fits_int(const FormulaOperands& operands);

/// A bound on the size of the reductions' state for one row.
int state_bytes(const Expression& expression);

struct Formula {
  /// `vector` divides the size of coordinate 0. `rows` is 1, or `vector` if each element belongs to another row.
  Formula(const Expression& expression, const FormulaOperands& operands, int vector, int rows = 1);

  std::string source;
  bool has_tables;   ///< They are read where they lie in its Words, so the kernel must not copy its arguments.
  jit::Words words;  ///< They start with the addresses of the inputs and the output.
};

/// An expression with its tensors. Inputs broadcast to the output's shape as in NumPy.
struct BoundExpression {
  Expression expression;
  std::vector<AnyTensor> inputs;
  AnyTensor output;
};

/// An epilogue over an output of rank 4, whose input 0 is the kernel's own value. The coordinates are channel, column,
/// row and image.
FormulaOperands over_image(const BoundExpression& epilogue);

/// Whether a formula may take `vector` elements at once, and store them as whole runs.
bool takes_vectors(const FormulaOperands& operands, int vector);

}  // namespace dnncuda::csl::nn
