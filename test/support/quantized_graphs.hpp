// Quantized layers, in the pieces that the ONNX reader makes of them. Scales are powers of two, so that all sums are
// exact and every backend rounds alike.
#pragma once

#include "test/support/graphs.hpp"

namespace dnncuda::test {

struct Quantization {
  DataType type;
  float scale;
  float zero;
};

ValueId quantized(GraphBuilder& b, ValueId x, Quantization how);
ValueId dequantized(GraphBuilder& b, ValueId q, Quantization how);
/// Quantized, and dequantized again.
ValueId rounded(GraphBuilder& b, ValueId x, Quantization how);
/// A new input of bytes, dequantized.
ValueId quantized_input(GraphBuilder& b, const Dims& shape, Quantization how);

/// Dequantized weights with a step of their own for each place along the first axis.
layers::Constant quantized_weights(Random& random, const Dims& shape);
ValueId quantized_conv(GraphBuilder& b, ValueId x, std::int64_t channels, int size);
/// x times its sigmoid, where x and the sigmoid are rounded.
ValueId quantized_swish(GraphBuilder& b, ValueId x, Quantization how);
/// As in YOLOv8: half of a convolution's channels go through a residual block, and all are concatenated.
ValueId quantized_split_block(GraphBuilder& b);
/// As a quantizer leaves a transformer's: one GEMM gives queries, keys and values, and every result is rounded.
ValueId quantized_self_attention(GraphBuilder& b, std::int64_t positions);

}  // namespace dnncuda::test
