#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <opencv2/core.hpp>
#include <vector>

namespace dnncuda::test {

inline std::int64_t product(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

inline std::vector<float> uniform_values(cv::RNG& random, const std::vector<std::int64_t>& shape, double low,
                                         double high) {
  std::vector<float> values(product(shape));
  for (float& value : values) value = static_cast<float>(random.uniform(low, high));
  return values;
}

/// Uniform weights within this bound keep activations at about their size, when each output sums `terms` of them.
inline double weight_bound(std::int64_t terms) { return std::sqrt(5.0 / static_cast<double>(terms)); }

}  // namespace dnncuda::test
