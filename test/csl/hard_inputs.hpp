// Inputs that have broken other libraries, with their right values. Both the reference and the GPU must give them.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "test/support/arrays.hpp"

namespace dnncuda::test {

inline csl::LrnDescriptor lrn_of(int n, double a, double b, double k) {
  return {csl::LrnWindow(n), csl::LrnAlpha(a), csl::LrnBeta(b), csl::LrnK(k)};
}

struct HardSoftmax {
  std::string name;
  csl::SoftmaxAlgorithm algorithm;
  bool fits_half;
  Array x;
  Array y;
};

inline std::vector<HardSoftmax> hard_softmax_inputs() {
  using csl::SoftmaxAlgorithm;
  Array masked({1, 4096}, -HUGE_VAL);
  Array last_wins({1, 4096});
  masked[4095] = 0;
  last_wins[4095] = 1;
  std::vector<HardSoftmax> inputs{
      {"long row of zeros", SoftmaxAlgorithm::Log, true, Array({32, 65537}), Array({32, 65537}, -11.0904)},
      {"far from zero", SoftmaxAlgorithm::Log, false, Array({1, 3}, -1e7), Array({1, 3}, -1.0986)},
      {"mostly minus infinity", SoftmaxAlgorithm::Accurate, true, masked, last_wins},
  };
  // Rows 1, 3 and 5 are spoilt, at a length for each kernel.
  for (const std::int64_t length : {4, 197, 4096, 40000}) {
    for (const SoftmaxAlgorithm algorithm : {SoftmaxAlgorithm::Accurate, SoftmaxAlgorithm::Log}) {
      const Dims shape{length == 4 ? 300 : 7, length};
      const double even = 1 / static_cast<double>(length);
      Array x(shape, 2);
      Array y(shape, algorithm == SoftmaxAlgorithm::Log ? std::log(even) : even);
      std::fill_n(&x[length], length, -HUGE_VAL);
      x[3 * length + 1] = HUGE_VAL;
      x[6 * length - 1] = NAN;
      for (const int row : {1, 3, 5}) std::fill_n(&y[row * length], length, NAN);
      inputs.push_back({"spoilt rows of " + std::to_string(length), algorithm, true, x, y});
    }
  }
  return inputs;
}

struct HardNormalization {
  std::string name;
  reference::Across across;
  csl::LrnDescriptor lrn;
  bool fits_half;
  Array x;
  std::vector<double> last_values;
};

inline std::vector<HardNormalization> hard_normalization_inputs() {
  const auto channels = [](const std::vector<double>& x) {
    return Array({1, static_cast<std::int64_t>(x.size()), 1, 1}, x);
  };
  constexpr reference::Across kLrn = reference::Across::Channels;
  return {
      {"window wider than channels", kLrn, lrn_of(5, 5, 1, 1), true, channels({1, 2}), {1. / 6, 1. / 3}},
      {"even window", kLrn, lrn_of(2, 2, 1, 1), true, channels({1, 2, 3}), {1. / 6, 1. / 7, 0.3}},
      {"k is not 1", kLrn, lrn_of(1, 1, 1, 2), true, channels({1}), {1. / 3}},
      {"square beyond half", kLrn, lrn_of(1, 1e-4, 0.75, 1), true, channels({300}), {53.35}},
      {"negative", kLrn, lrn_of(1, 1, 0.75, 1), true, channels({-1}), {-0.5946}},
      {"after a huge value", kLrn, lrn_of(3, 3, 1, 1), false, channels({1e6, 1, 1, 1, 1, 1}), {0.25, 0.25, 1. / 3}},
      {"within a channel",
       reference::Across::Space,
       lrn_of(3, 9, 1, 1),
       true,
       Array({1, 1, 3, 3}, 1),
       {0.2, 1. / 7, 0.2, 1. / 7, 0.1, 1. / 7, 0.2, 1. / 7, 0.2}},
  };
}

/// The right values are given to four digits.
inline testing::AssertionResult ends_with(const Array& actual, const std::vector<double>& last_values, DataType type) {
  const Dims shape{static_cast<std::int64_t>(last_values.size())};
  reference::Result expected(shape);
  expected.value.values = last_values;
  for (std::int64_t i = 0; i < shape[0]; ++i) expected.magnitude[i] = std::abs(last_values[i]);
  return is_close({shape, {actual.values.end() - shape[0], actual.values.end()}}, expected, type, 1e-4);
}

/// y = -log 1999 and a one-hot dy give dy - 1/1999 in the hot row.
struct HardLogBackward {
  HardLogBackward() {
    for (const std::int64_t hot : {5, 1999 + 1998}) {
      dy[hot] = 1;
      dx[hot] += 1;
    }
  }

  Array y{{2, 1999}, -std::log(1999)};
  Array dy{{2, 1999}};
  Array dx{{2, 1999}, -1. / 1999};
};

}  // namespace dnncuda::test
