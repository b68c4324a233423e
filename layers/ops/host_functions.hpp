// An expression's functions on the host, by the formulas that the kernels are made from.
#pragma once

#include <cstdint>

#include "layers/ops/op.hpp"

namespace dnncuda::layers {

/// A value of either kind.
struct Cell {
  float real = 0;
  std::int64_t whole = 0;
};

/// The operands and results of one instruction for some elements, so that it is decoded once for all.
struct Lanes {
  template <class Compute>
  void each(const Compute& compute) const {
    for (std::int64_t i = 0; i < count; ++i) out[i] = compute(a[i], b[i], c[i]);
  }

  std::int64_t count;
  Cell* out;
  const Cell* a;
  const Cell* b;
  const Cell* c;
};

/// For any instruction that has operands, but a reduction or a lookup. `from` is the type of its first.
void apply(Function function, DataType from, DataType to, const Lanes& lanes);

}  // namespace dnncuda::layers
