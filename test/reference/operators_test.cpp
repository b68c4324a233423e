#include "test/csl/hard_inputs.hpp"

namespace dnncuda::test {
namespace {

using csl::SoftmaxAlgorithm;
using reference::Across;

/// The gradient of Σ weights * f(x), by central differences.
template <class Function>
Array numeric_gradient(Array x, const Array& weights, Function f) {
  constexpr double kStep = 1e-5;
  Array gradient(x.shape);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const double original = x[i];
    for (const double sign : {1, -1}) {
      x[i] = original + sign * kStep;
      const Array y = f(x).value;
      for (std::int64_t j = 0; j < y.size(); ++j) gradient[i] += sign * weights[j] * y[j] / (2 * kStep);
    }
    x[i] = original;
  }
  return gradient;
}

TEST(ReferenceOperators, SoftmaxGivesTheHardValues) {
  for (const HardSoftmax& hard : hard_softmax_inputs()) {
    const Array y = reference::softmax_forward({hard.algorithm}, hard.x).value;
    EXPECT_TRUE(ends_with(y, hard.y.values, DataType::Double)) << hard.name;
  }
  const HardLogBackward hard;
  EXPECT_TRUE(ends_with(reference::softmax_backward({SoftmaxAlgorithm::Log}, hard.y, hard.dy).value, hard.dx.values,
                        DataType::Double));
  EXPECT_EQ(reference::softmax_forward({}, Array({3, 1024})).value.values.back(), 1. / 1024);
}

TEST(ReferenceOperators, NormalizationGivesTheHardValues) {
  for (const HardNormalization& hard : hard_normalization_inputs()) {
    const Array y = reference::normalize(hard.across, hard.lrn, hard.x, Array(hard.x.shape)).value;
    EXPECT_TRUE(ends_with(y, hard.last_values, DataType::Double)) << hard.name;
  }
}

TEST(ReferenceOperators, SoftmaxReducesTheNamedAxes) {
  const Array zeros({2, 3, 4, 5});
  EXPECT_DOUBLE_EQ(reference::softmax_forward({{}, csl::Axes::channel()}, zeros).value[7], 1. / 3);
  EXPECT_DOUBLE_EQ(reference::softmax_forward({{}, csl::Axes::instance()}, zeros).value[7], 1. / 60);
  EXPECT_DOUBLE_EQ(reference::softmax_forward({{}, {-3, -2}}, zeros).value[7], 1. / 12);
}

TEST(ReferenceOperators, SoftmaxBackwardIsTheGradient) {
  Random random;
  const Array x = random.array({2, 3, 4}, -3, 3);
  const Array dy = random.array(x.shape);
  for (const SoftmaxAlgorithm algorithm : {SoftmaxAlgorithm::Fast, SoftmaxAlgorithm::Accurate, SoftmaxAlgorithm::Log}) {
    for (const csl::Axes axes : {csl::Axes::one(0), csl::Axes::channel(), csl::Axes::instance()}) {
      const auto forward = [&](const Array& at) { return reference::softmax_forward({algorithm, axes}, at); };
      const Array dx = reference::softmax_backward({algorithm, axes}, forward(x).value, dy).value;
      EXPECT_LT(relative_error(dx, numeric_gradient(x, dy, forward)), 1e-7);
    }
  }
}

TEST(ReferenceOperators, NormalizationBackwardIsTheGradient) {
  Random random;
  for (const Across across : {Across::Channels, Across::Space}) {
    for (const Dims& shape : {Dims{1, 5, 4, 3}, Dims{1, 3, 3, 2, 4}}) {
      for (const int window : {1, 2, 3, 4, 7}) {
        SCOPED_TRACE(csl::to_string(shape) + ", window " + std::to_string(window));
        const csl::LrnDescriptor lrn = lrn_of(window, 3, 0.6, 1.5);
        const Array x = random.array(shape, -2, 2);
        const Array means = random.array(shape);
        const Array dy = random.array(shape);
        const auto by_x = [&](const Array& at) { return reference::normalize(across, lrn, at, means); };
        const auto by_means = [&](const Array& at) { return reference::normalize(across, lrn, x, at); };
        const reference::Gradients exact = reference::normalize_backward(across, lrn, x, means, dy);
        EXPECT_LT(relative_error(exact.dx.value, numeric_gradient(x, dy, by_x)), 1e-7);
        EXPECT_LT(relative_error(exact.dmeans.value, numeric_gradient(means, dy, by_means)), 1e-7);
      }
    }
  }
}

}  // namespace
}  // namespace dnncuda::test
