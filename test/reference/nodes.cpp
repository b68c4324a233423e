#include "test/reference/nodes.hpp"

#include <algorithm>
#include <cmath>

#include "layers/affine.hpp"
#include "layers/binary.hpp"
#include "layers/concat.hpp"
#include "layers/convolution.hpp"
#include "layers/inner_product.hpp"
#include "layers/lrn.hpp"
#include "layers/matmul.hpp"
#include "layers/pad.hpp"
#include "layers/permute.hpp"
#include "layers/pooling.hpp"
#include "layers/registry.hpp"
#include "layers/reshape.hpp"
#include "layers/softmax.hpp"
#include "test/reference/operators.hpp"

namespace dnncuda::reference {
namespace {

using namespace layers;
using Inputs = std::vector<Array>;
using Evaluators = Registry<Array, const Inputs&, const Dims&>;
using std::int64_t;

double activate(Activation f, double x) {
  using Kind = Activation::Kind;
  switch (f.kind) {
    case Kind::None:
      return x;
    case Kind::Relu:
      return x < 0 ? 0 : x;
    case Kind::LeakyRelu:
      return x < 0 ? f.a * x : x;
    case Kind::Clip:
      return std::clamp<double>(x, f.a, f.b);
    case Kind::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::Swish:
      return x / (1 + std::exp(-x));
    case Kind::Tanh:
      return std::tanh(x);
    case Kind::Mish:
      return x * std::tanh(std::log1p(std::exp(x)));
    case Kind::Elu:
      return f.b * (x > 0 ? x : f.a * std::expm1(x));
    case Kind::HardSigmoid:
      return std::clamp(f.a * x + f.b, 0.0, 1.0);
    case Kind::HardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Kind::Gelu:
      return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
    case Kind::GeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case Kind::Softplus:
      return x > 100 ? x : std::log1p(std::exp(x));
    case Kind::Abs:
      return std::abs(x);
    case Kind::Sqrt:
      return std::sqrt(x);
    case Kind::Log:
      return std::log(x);
    case Kind::Exp:
      return std::exp(f.a * x + f.b);
    case Kind::Power:
      return std::pow(f.a * x + f.b, f.c);
  }
  return NAN;
}

Array finish(Array y, const Epilogue& epilogue, const Inputs& inputs) {
  const int rank = static_cast<int>(y.shape.size());
  const int64_t plane = rank < 2 ? 1 : size_between(y.shape, 2, rank);
  for (int64_t i = 0; i < y.size(); ++i) {
    if (!epilogue.scale.empty()) y[i] *= epilogue.scale[i / plane % y.shape[1]];
    if (!epilogue.shift.empty()) y[i] += epilogue.shift[i / plane % y.shape[1]];
    y[i] = activate(epilogue.activation, epilogue.residual ? y[i] + inputs.back()[i] : y[i]);
  }
  return y;
}

Array gather(const Array& from, const Dims& shape, const Dims& strides) {
  Array y(shape);
  for_each_offset({shape, strides}, [&](int64_t i, int64_t offset) { y[i] = from[offset]; });
  return y;
}

/// Writes x into y, with its first element at these coordinates.
void paste(Array& y, const Array& x, const Dims& corner) {
  const Dims strides = TensorDescriptor(y.shape).strides();
  int64_t start = 0;
  for (std::size_t axis = 0; axis < corner.size(); ++axis) start += corner[axis] * strides[axis];
  for_each_offset({x.shape, strides}, [&](int64_t i, int64_t offset) { y[start + offset] = x[i]; });
}

Array broadcast(const Array& x, const Dims& shape) {
  Dims own = x.shape;
  own.insert(own.begin(), shape.size() - own.size(), 1);
  Dims strides = TensorDescriptor(own).strides();
  for (std::size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] == 1 ? 0 : 1;
  return gather(x, shape, strides);
}

double combine(BinaryKind kind, double a, double b) {
  switch (kind) {
    case BinaryKind::Add:
      return a + b;
    case BinaryKind::Subtract:
      return a - b;
    case BinaryKind::Multiply:
      return a * b;
    case BinaryKind::Divide:
      return a / b;
    case BinaryKind::Max:
      return std::max(a, b);
    case BinaryKind::Min:
      return std::min(a, b);
    case BinaryKind::Pow:
      return std::pow(a, b);
    case BinaryKind::Prelu:
      return a < 0 ? a * b : a;
  }
  return NAN;
}

Array affine(const Affine& op, const Inputs& in, const Dims& /*shape*/) { return finish(in[0], op.epilogue, in); }

Array binary(const Binary& op, const Inputs& in, const Dims& shape) {
  Array y = broadcast(in[0], shape);
  const Array b = broadcast(in[1], shape);
  for (int64_t i = 0; i < y.size(); ++i) y[i] = activate(op.activation, combine(op.kind, y[i], b[i]));
  return y;
}

Array concat(const Concat& op, const Inputs& in, const Dims& shape) {
  Array y(shape);
  Dims corner(shape.size());
  for (const Array& x : in) {
    paste(y, x, corner);
    corner[op.axis] += x.shape[op.axis];
  }
  return y;
}

Array reshape(const Reshape& /*op*/, const Inputs& in, const Dims& shape) { return {shape, in[0].values}; }

Array permute(const Permute& op, const Inputs& in, const Dims& shape) {
  return gather(in[0], shape, op.permuted(TensorDescriptor(in[0].shape).strides()));
}

Array pad(const Pad& op, const Inputs& in, const Dims& shape) {
  Array y(shape, op.value);
  paste(y, in[0], op.before);
  return y;
}

Array softmax(const Softmax& op, const Inputs& in, const Dims& /*shape*/) {
  const auto algorithm = op.form == Softmax::Form::Log ? csl::SoftmaxAlgorithm::Log : csl::SoftmaxAlgorithm::Accurate;
  return softmax_forward({algorithm, csl::Axes::one(op.axis)}, in[0]).value;
}

Array lrn(const Lrn& op, const Inputs& in, const Dims& shape) {
  const Across across = op.region == Lrn::Region::WithinChannel ? Across::Space : Across::Channels;
  return normalize(across, op.lrn, in[0], Array(shape)).value;
}

double pool_window(const Pooling& op, const double* plane, int64_t height, int64_t width, int64_t top, int64_t left) {
  double max = -HUGE_VAL;
  double sum = 0;
  int inside = 0;
  int padded = 0;
  for (int64_t row = top; row < std::min(top + op.window.size[0], height + op.window.pad_end[0]); ++row) {
    for (int64_t column = left; column < std::min(left + op.window.size[1], width + op.window.pad_end[1]); ++column) {
      ++padded;
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      ++inside;
      max = std::fmax(max, plane[row * width + column]);
      sum += plane[row * width + column];
    }
  }
  if (inside == 0 || op.kind == PoolingKind::Sum) return sum;
  return op.kind == PoolingKind::Max ? max : sum / (op.kind == PoolingKind::Average ? inside : padded);
}

Array pooling(const Pooling& op, const Inputs& in, const Dims& shape) {
  const int64_t height = in[0].shape[2];
  const int64_t width = in[0].shape[3];
  Array y(shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = pool_window(op, &in[0].values[i / (shape[2] * shape[3]) * height * width], height, width,
                       i / shape[3] % shape[2] * op.window.stride[0] - op.window.pad_begin[0],
                       i % shape[3] * op.window.stride[1] - op.window.pad_begin[1]);
  }
  return y;
}

/// Adds one input plane's part to one output plane.
void correlate(const csl::nn::Window& window, const float* filter, const double* x, const Dims& x_shape, double* y,
               const Dims& y_shape) {
  for (int64_t tap = 0; tap < int64_t{window.size[0]} * window.size[1]; ++tap) {
    const double weight = filter[tap];
    const int64_t left = tap % window.size[1] * window.dilation[1] - window.pad_begin[1];
    const int64_t step = window.stride[1];
    const int64_t first = left >= 0 ? 0 : (step - 1 - left) / step;
    const int64_t end = std::min(y_shape[3], (x_shape[3] - left + step - 1) / step);
    for (int64_t row = 0; row < y_shape[2]; ++row) {
      const int64_t from = row * window.stride[0] + tap / window.size[1] * window.dilation[0] - window.pad_begin[0];
      if (from < 0 || from >= x_shape[2]) continue;
      for (int64_t column = first; column < end; ++column) {
        y[row * y_shape[3] + column] += weight * x[from * x_shape[3] + column * step + left];
      }
    }
  }
}

Array convolution(const Convolution& op, const Inputs& in, const Dims& shape) {
  const Array& x = in[0];
  const int64_t depth = op.filters.shape[1];
  Array y(shape);
  for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
    const int64_t filter = plane % shape[1];
    const int64_t first_plane = plane / shape[1] * x.shape[1] + filter / (shape[1] / op.groups) * depth;
    for (int64_t c = 0; c < depth; ++c) {
      correlate(op.window, op.filters.data.get() + (filter * depth + c) * size_between(op.filters.shape, 2, 4),
                &x.values[(first_plane + c) * x.shape[2] * x.shape[3]], x.shape, &y[plane * shape[2] * shape[3]],
                shape);
    }
  }
  return finish(std::move(y), op.epilogue, in);
}

Array inner_product(const InnerProduct& op, const Inputs& in, const Dims& shape) {
  const int64_t depth = in[0].shape[1];
  const Dims strides = TensorDescriptor(op.weights.shape).strides();
  Array y(shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    const float* weights = op.weights.data.get() + i % shape[1] * strides[op.output_axis()];
    for (int64_t k = 0; k < depth; ++k)
      y[i] += in[0][i / shape[1] * depth + k] * weights[k * strides[1 - op.output_axis()]];
  }
  return finish(std::move(y), op.epilogue, in);
}

Array matmul(const MatMul& /*op*/, const Inputs& in, const Dims& shape) {
  const int64_t depth = in[0].shape.back();
  const int64_t columns = shape.back();
  const int64_t rows = *(shape.end() - 2);
  Array y(shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      y[i] += in[0][i / columns * depth + k] * in[1][(i / columns / rows * depth + k) * columns + i % columns];
    }
  }
  return y;
}

const bool kRegistered = Evaluators::add(affine) && Evaluators::add(binary) && Evaluators::add(concat) &&
                         Evaluators::add(reshape) && Evaluators::add(permute) && Evaluators::add(pad) &&
                         Evaluators::add(softmax) && Evaluators::add(lrn) && Evaluators::add(pooling) &&
                         Evaluators::add(convolution) && Evaluators::add(inner_product) && Evaluators::add(matmul);

}  // namespace

Array evaluate(const Op& op, const Inputs& inputs) {
  std::vector<Dims> shapes;
  for (const Array& input : inputs) shapes.push_back(input.shape);
  return Evaluators::call(op, inputs, op.output_shapes(shapes).at(0));
}

}  // namespace dnncuda::reference
