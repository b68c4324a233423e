#pragma once

#include <utility>

#include "layers/ops/op.hpp"

namespace dnncuda::layers {

/// A node that launches nothing. Its readers get a copy only if they cannot work with its strides.
struct ViewOp : MovingOp {
  bool is_view() const override { return true; }
};

struct Reshape : ViewOp {
  explicit Reshape(Dims to) : shape(std::move(to)) {}

  const char* name() const override { return "Reshape"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override;
  std::optional<Alias> alias(const TensorDescriptor& input) const override;

  Dims shape;
};

/// Slices, permutes, repeats, or lays out overlapping windows. Its first element is the input's at `start`.
struct View : ViewOp {
  /// A step along an axis of the output is `step` steps along axis `source` of the input. 0 repeats.
  struct Axis {
    std::int64_t size;
    int source = 0;
    std::int64_t step = 0;
  };

  /// All of an input of this shape, to be narrowed through the members.
  explicit View(const Dims& shape);
  static View slice(const Dims& shape, int axis, std::int64_t first, std::int64_t count);
  /// Axis i of the output is axis order[i] of the input.
  static View permute(const Dims& shape, const std::vector<int>& order);
  static View expand(const Dims& shape, const Dims& to);

  const char* name() const override { return "View"; }
  std::vector<Dims> output_shapes(const std::vector<Dims>& inputs) const override;
  std::optional<Alias> alias(const TensorDescriptor& input) const override;

  /// The order of the axes, if it does nothing but permute an input of this shape.
  std::optional<std::vector<int>> as_permutation(const Dims& shape) const;

  /// Whether it takes a run along `along` of an input of this shape, and all of the other axes.
  bool is_slice(const Dims& shape, int along) const;

  /// Whether it does nothing but broadcast an input of this shape as in NumPy.
  bool is_broadcast(const Dims& shape) const;

  Dims start;
  std::vector<Axis> axes;
};

}  // namespace dnncuda::layers
