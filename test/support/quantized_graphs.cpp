#include "test/support/quantized_graphs.hpp"

#include <cmath>

#include "layers/ops/concat.hpp"
#include "layers/ops/convolution.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/inner_product.hpp"
#include "layers/ops/matmul.hpp"
#include "layers/ops/softmax.hpp"

namespace dnncuda::test {

ValueId quantized(GraphBuilder& b, ValueId x, Quantization how) {
  x = b.apply(Function::Round, {b.apply(Function::Divide, x, how.scale)});
  return b.cast(b.apply(Function::Add, x, how.zero), how.type);
}

ValueId dequantized(GraphBuilder& b, ValueId q, Quantization how) {
  layers::Expression e;
  const int level = e.cast(e.input(0, how.type), DataType::Float);
  const int centered = e.apply(Function::Subtract, {level, e.literal(how.zero)});
  e.apply(Function::Multiply, {centered, e.literal(how.scale)});
  return b.graph.add(layers::ExpressionOp::elementwise(e, {b.shape(q)}), {q});
}

ValueId rounded(GraphBuilder& b, ValueId x, Quantization how) { return dequantized(b, quantized(b, x, how), how); }

ValueId quantized_input(GraphBuilder& b, const Dims& shape, Quantization how) {
  const csl::TypeTraits range = csl::traits_of(how.type);
  return dequantized(b, b.input(b.random.integers(shape, range.least, range.most), how.type), how);
}

layers::Constant quantized_weights(Random& random, const Dims& shape) {
  const std::int64_t depth = csl::element_count(shape) / shape[0];
  const int exponent = -7 - std::ilogb(static_cast<double>(depth)) / 2;
  std::vector<float> values;
  for (int channel = 0; channel < shape[0]; ++channel) {
    for (std::int64_t k = 0; k < depth; ++k)
      values.push_back(std::ldexp(static_cast<float>(random.integer(-128, 127)), exponent + channel % 2));
  }
  return layers::Constant::of(shape, values);
}

ValueId quantized_conv(GraphBuilder& b, ValueId x, std::int64_t channels, int size) {
  const csl::nn::Pair pad{size / 2, size / 2};
  return b.graph.add(layers::Convolution(quantized_weights(b.random, {channels, b.shape(x)[1], size, size}),
                                         {{size, size}, {1, 1}, {1, 1}, pad, pad}, 1),
                     {x});
}

ValueId quantized_swish(GraphBuilder& b, ValueId x, Quantization how) {
  x = rounded(b, x, how);
  return b.apply(Function::Multiply,
                 {x, rounded(b, b.apply(Function::Sigmoid, {x}), {DataType::UInt8, 1.0F / 256, 0})});
}

ValueId quantized_split_block(GraphBuilder& b) {
  const ValueId x = quantized_conv(b, quantized_input(b, {2, 16, 5, 6}, {DataType::Int8, 1.0F / 64, 0}), 32, 1);
  const ValueId second = rounded(b, b.slice(x, 1, 16, 16), {DataType::Int8, 1.0F / 4, -20});
  const ValueId third = b.apply(Function::Add, {quantized_conv(b, second, 16, 3), second});
  const ValueId all = b.graph.add(layers::Concat(1), {b.slice(x, 1, 0, 16), second, third});
  return quantized_conv(b, rounded(b, all, {DataType::Int8, 1.0F / 32, -20}), 8, 1);
}

ValueId quantized_self_attention(GraphBuilder& b, std::int64_t positions) {
  const auto coarse = [&](ValueId x) { return rounded(b, x, {DataType::Int8, 1.0F / 32, 2}); };
  const auto fine = [&](ValueId x) { return rounded(b, x, {DataType::UInt8, 1.0F / 64, 120}); };
  const ValueId x = quantized_input(b, {positions, 32}, {DataType::Int8, 1.0F / 64, 0});
  const ValueId all = coarse(b.graph.add(
      layers::InnerProduct(quantized_weights(b.random, {96, 32}), layers::InnerProduct::Order::OutputsByInputs), {x}));
  const ValueId apart = coarse(b.permute(coarse(b.reshape(all, {positions, 3, 2, 16})), {1, 2, 0, 3}));
  const auto factor = [&](int which) { return coarse(b.reshape(b.slice(apart, 0, which, 1), {2, positions, 16})); };
  const ValueId q = fine(b.apply(Function::Multiply, factor(0), 0.75F));
  const ValueId k = fine(b.apply(Function::Multiply, coarse(b.permute(factor(1), {0, 2, 1})), 0.25F));
  const ValueId scores = coarse(b.graph.add(layers::MatMul(), {q, k}));
  const ValueId shares = b.graph.add(layers::Softmax(2, layers::Softmax::Form::Plain), {scores});
  return b.graph.add(layers::MatMul(), {rounded(b, shares, {DataType::Int8, 1.0F / 256, -128}), factor(2)});
}

}  // namespace dnncuda::test
