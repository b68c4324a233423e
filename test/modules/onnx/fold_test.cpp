#include "modules/onnx/fold.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace dnncuda::onnx {
namespace {

TEST(OnnxFolding, OffsetsFollowAnyStridesInRunsOfAnyLength) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<std::int64_t>(random() % end); };
    Dims shape(below(5));
    for (std::int64_t& size : shape) size = 1 + below(4);
    Dims own = shape;
    for (std::int64_t& size : own) size = below(3) == 0 ? 1 : size;
    Dims strides = csl::TensorDescriptor(own).strides();
    for (std::int64_t& stride : strides) stride = below(4) == 0 ? below(9) : stride;

    Dims expected{0};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      for (const std::int64_t outer : std::exchange(expected, {})) {
        for (std::int64_t i = 0; i < shape[axis]; ++i) expected.push_back(outer + i % own[axis] * strides[axis]);
      }
    }
    Offsets offsets({own, strides}, shape);
    Dims got(expected.size());
    for (std::int64_t done = 0, total = csl::element_count(shape); done < total;) {
      got[done++] = offsets.next();
      const std::int64_t count = std::min(below(12), total - done);
      offsets.for_next(count, [&](std::int64_t i, std::int64_t offset) { got.at(done + i) = offset; });
      done += count;
    }
    ASSERT_EQ(got, expected) << csl::to_string(own) << " in " << csl::to_string(shape);
  }
}

TEST(OnnxFolding, DequantizesEachChannelOfSignedAndUnsignedBytes) {
  constexpr int kDepth = 85;
  std::vector<std::uint8_t> bytes(std::size_t{3} * kDepth);
  std::iota(bytes.begin(), bytes.end(), 0);
  const std::vector<float> scales{0.5F, 2, -3};
  for (const DataType type : {DataType::Int8, DataType::UInt8}) {
    layers::Expression steps;
    steps.apply(layers::Function::Multiply, {steps.cast(steps.input(0, type), DataType::Float), steps.input(1)});
    const Constant y = evaluate(layers::ExpressionOp::elementwise(steps, {{3, 5, 17}, {3, 1, 1}}),
                                {Constant::of({3, 5, 17}, bytes, type), Constant::of({3, 1, 1}, scales)});
    for (int i = 0; i < 3 * kDepth; ++i) {
      const int level = type == DataType::Int8 && i > 127 ? i - 256 : i;
      ASSERT_EQ(y.floats()[i], static_cast<float>(level) * scales[i / kDepth]) << i;
    }
  }
}

}  // namespace
}  // namespace dnncuda::onnx
