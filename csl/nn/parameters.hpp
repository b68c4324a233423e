// The parameters of the network kernels. Plain host code, shared with the side that plans without a GPU.
#pragma once

#include <array>
#include <cstdint>

namespace dnncuda::csl::nn {

/// A function of one element, with up to three parameters a, b and c.
struct Activation {
  enum class Kind : std::uint8_t {
    None,
    Relu,
    LeakyRelu,  ///< x < 0 ? a x : x
    Clip,       ///< Into [a, b].
    Sigmoid,
    Swish,
    Tanh,
    Mish,
    Elu,          ///< b (x > 0 ? x : a (exp(x) - 1))
    HardSigmoid,  ///< a x + b, clipped into [0, 1].
    HardSwish,
    Gelu,
    GeluTanh,
    Softplus,
    Abs,
    Sqrt,
    Log,
    Exp,    ///< exp(a x + b)
    Power,  ///< (a x + b)^c
  };

  Kind kind = Kind::None;
  float a = 0;
  float b = 0;
  float c = 0;

  bool is_none() const { return kind == Kind::None; }
};

enum class BinaryKind : std::uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  Max,
  Min,
  Pow,
  Prelu,  ///< a < 0 ? a b : a
};

/// Height, then width.
using Pair = std::array<int, 2>;

/// A window that slides over the two spatial axes.
struct Window {
  Pair size{1, 1};
  Pair stride{1, 1};
  Pair dilation{1, 1};
  Pair pad_begin{0, 0};
  Pair pad_end{0, 0};

  int span(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  bool is_pointwise() const {
    return size == Pair{1, 1} && stride == Pair{1, 1} && pad_begin == Pair{0, 0} && pad_end == Pair{0, 0};
  }
};

/// A window that holds no element of the input gives 0.
enum class PoolingKind : std::uint8_t {
  Max,
  Sum,
  Average,        ///< Over the elements inside the input.
  AveragePadded,  ///< Over the elements inside the input and its padding.
};

}  // namespace dnncuda::csl::nn
