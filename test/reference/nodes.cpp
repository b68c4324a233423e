#include "test/reference/nodes.hpp"

#include <algorithm>
#include <cmath>

#include "test/reference/nodes/common.hpp"

namespace dnncuda::reference {

using layers::Activation;
using layers::Epilogue;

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

Dims coordinates_of(int64_t index, const Dims& shape) {
  Dims at(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) at[axis] = index % shape[axis];
  return at;
}

int64_t index_of(const Dims& coordinates, const Dims& shape) {
  int64_t index = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    index = index * shape[axis] + (shape[axis] == 1 ? 0 : coordinates[axis]);
  return index;
}

Array broadcast(const Array& x, const Dims& shape) {
  Dims own = x.shape;
  own.insert(own.begin(), shape.size() - own.size(), 1);
  Dims strides = csl::TensorDescriptor(own).strides();
  for (std::size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] == 1 ? 0 : 1;
  Array y(shape);
  for_each_offset({shape, strides}, [&](int64_t i, int64_t offset) { y[i] = x[offset]; });
  return y;
}

std::vector<Array> evaluate(const layers::Op& op, const Inputs& inputs) {
  [[maybe_unused]] static const bool kRegistered = register_elementwise() && register_movement() &&
                                                   register_products() && register_reductions() && register_windows();
  std::vector<Dims> shapes;
  for (const Array& input : inputs) shapes.push_back(input.shape);
  return Evaluators::call(op, inputs, op.output_shapes(shapes).at(0));
}

}  // namespace dnncuda::reference
