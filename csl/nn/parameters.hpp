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
  /// Whether ordinary values may come out beyond a half's range.
  bool widens() const { return kind == Kind::Exp || (kind == Kind::Power && c > 1); }
};

/// The functions of one element that are too rare for a place in every epilogue.
struct Function {
  enum class Kind : std::uint8_t {
    Ceil,
    Floor,
    Round,  ///< Ties go to the even number.
    Whole,  ///< Towards zero. NaN from 2^24 on, where a float no longer holds every integer.
    RoundToHalf,
    Sign,
    Reciprocal,
    Erf,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Softsign,
    Celu,       ///< x > 0 ? x : a (exp(x / a) - 1)
    Threshold,  ///< x > a ? x : 0
    Shrink,     ///< Towards zero by b where |x| > a, and else 0.
    IsNan,
    IsInfinite,  ///< a for +inf, b for -inf, and else 0.
  };

  Kind kind;
  float a = 0;
  float b = 0;
};

/// Integers travel as floats, which hold all of them below this.
constexpr float kWholeLimit = 1 << 24;

enum class BinaryKind : std::uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  Max,
  Min,
  Pow,
  Prelu,      ///< a < 0 ? a b : a
  Modulo,     ///< Of the operands' whole parts, with the sign of b.
  Remainder,  ///< With the sign of a.
  // These give 1 or 0, and take anything but 0 as true.
  Equal,
  Less,
  LessOrEqual,
  And,
  Or,
  Xor,
};

/// Folds the terms along some axes, then multiplies by `scale`.
struct Reduction {
  enum class Kind : std::uint8_t { Sum, Product, Max, FirstMaxIndex, LastMaxIndex };
  enum class Term : std::uint8_t { Plain, Negated, Absolute, Square };

  Kind kind = Kind::Sum;
  Term term = Term::Plain;
  float scale = 1;

  bool gives_index() const { return kind == Kind::FirstMaxIndex || kind == Kind::LastMaxIndex; }
};

/// y = (x - mean) / sqrt(variance + epsilon). Uncentered, the mean counts as 0.
struct Standardization {
  float epsilon = 0;
  bool centered = true;
};

/// How an image is read at coordinates that run from -1 to 1.
struct GridSampling {
  enum class Border : std::uint8_t { Zeros, Edge, Reflect };

  bool nearest = false;
  bool align_corners = false;
  Border border = Border::Zeros;
};

/// Darknet's box decoding. A cell holds x, y, width, height, objectness and the classes' scores.
struct RegionDecoding {
  enum class Scores : std::uint8_t {
    Logistic,
    Softmax,
    Given,  ///< The whole cell has been through a logistic already, and sizes are squares, not exponentials.
  };

  int classes = 0;
  Scores scores = Scores::Logistic;
  float center_scale = 1;
  float threshold = 0;         ///< Scores up to this become 0.
  float least_objectness = 0;  ///< So do all those of a cell below this.
};

/// How products are taken. Sums are floats in all three.
enum class Math : std::uint8_t {
  Half,
  Tf32,  ///< Of floats rounded to 11 bits.
  /// True fp32. A library multiplies floats; our kernels split each into two TF32 numbers and take three products,
  /// which keeps about 21 bits.
  SplitTf32,
};

/// A row-major matrix as it is stored, or a batch of them.
struct Matrix {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t pitch;
  bool transposed = false;  ///< Whether the product takes its transpose.
  std::int64_t batch_stride = 0;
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

/// Dense bytes that stand for the floats byte * scale + shift of its channel.
struct Bytes {
  const std::uint8_t* data;  ///< Aligned to 16 bytes.
  std::int64_t plane;        ///< So many in a row have one channel.
  int channels;
  float scale;
  std::array<float, 4> shifts;
};

}  // namespace dnncuda::csl::nn
