#include "test/reference/operators.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace dnncuda::reference {
namespace {

/// Calls `visit` with the indexes of each row.
template <class Visit>
void for_each_row(const Dims& shape, csl::Axes axes, Visit visit) {
  const int rank = static_cast<int>(shape.size());
  const int first = rank == 0 ? 0 : (axes.first + rank) % rank;
  const int end = rank == 0 ? 0 : (axes.last + rank) % rank + 1;
  const std::int64_t inner = size_between(shape, end, rank);
  const std::int64_t rows = size_between(shape, 0, first) * inner;
  std::vector<std::int64_t> row(size_between(shape, first, end));
  const auto length = static_cast<std::int64_t>(row.size());
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t i = 0; i < length; ++i) row[i] = (r / inner * length + i) * inner + r % inner;
    visit(row);
  }
}

class Windows {
 public:
  Windows(Across across, const csl::LrnDescriptor& lrn, const Dims& shape) : n_(lrn.window()), weight_(lrn.alpha()) {
    const int rank = static_cast<int>(shape.size());
    const int first = across == Across::Channels ? 1 : 2;
    const int end = across == Across::Channels ? 2 : rank;
    for (int axis = first; axis < end; ++axis) {
      size_.at(axis - first) = shape[axis];
      stride_.at(axis - first) = size_between(shape, axis + 1, rank);
      weight_ /= n_;
    }
  }

  double weight() const { return weight_; }

  std::vector<std::int64_t>& around(std::int64_t index) {
    std::array<std::int64_t, 3> low{};
    std::array<std::int64_t, 3> high{};
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t at = index / stride_[axis] % size_[axis];
      low[axis] = std::max<std::int64_t>(at - (n_ - 1) / 2, 0) - at;
      high[axis] = std::min(at + n_ / 2, size_[axis] - 1) - at;
    }
    window_.clear();
    for (std::int64_t a = low[0]; a <= high[0]; ++a) {
      for (std::int64_t b = low[1]; b <= high[1]; ++b) {
        for (std::int64_t c = low[2]; c <= high[2]; ++c) {
          window_.push_back(index + a * stride_[0] + b * stride_[1] + c * stride_[2]);
        }
      }
    }
    return window_;
  }

 private:
  int n_;
  double weight_;
  std::array<std::int64_t, 3> size_{1, 1, 1};
  std::array<std::int64_t, 3> stride_{1, 1, 1};
  std::vector<std::int64_t> window_;
};

double squares_about(double mean, const Array& x, const std::vector<std::int64_t>& window) {
  double sum = 0;
  for (const std::int64_t j : window) sum += (x[j] - mean) * (x[j] - mean);
  return sum;
}

void add(Result& result, std::int64_t index, double term) {
  result.value[index] += term;
  result.magnitude[index] += std::abs(term);
}

}  // namespace

Result softmax_forward(const csl::SoftmaxDescriptor& softmax, const Array& x) {
  Result y(x.shape);
  for_each_row(x.shape, softmax.axes, [&](const std::vector<std::int64_t>& row) {
    double max = -HUGE_VAL;
    for (const std::int64_t i : row) max = std::fmax(max, x[i]);
    long double sum = 0;
    for (const std::int64_t i : row) sum += std::exp(x[i] - max);
    for (const std::int64_t i : row) {
      if (softmax.algorithm == csl::SoftmaxAlgorithm::Log) {
        add(y, i, x[i] - max - std::log(static_cast<double>(sum)));
        y.magnitude[i] += 1;  // A relative error of the sum is an absolute one of its logarithm.
      } else {
        add(y, i, std::exp(x[i] - max) / static_cast<double>(sum));
      }
    }
  });
  return y;
}

Result softmax_backward(const csl::SoftmaxDescriptor& softmax, const Array& y, const Array& dy) {
  const bool log = softmax.algorithm == csl::SoftmaxAlgorithm::Log;
  Result dx(y.shape);
  for_each_row(y.shape, softmax.axes, [&](const std::vector<std::int64_t>& row) {
    Result sum({});
    for (const std::int64_t i : row) add(sum, 0, log ? dy[i] : dy[i] * y[i]);
    for (const std::int64_t i : row) {
      const double probability = log ? std::exp(y[i]) : y[i];
      add(dx, i, log ? dy[i] : y[i] * dy[i]);
      dx.value[i] -= probability * sum.value[0];
      dx.magnitude[i] += std::abs(probability) * sum.magnitude[0];
    }
  });
  return dx;
}

Result normalize(Across across, const csl::LrnDescriptor& lrn, const Array& x, const Array& means) {
  Windows windows(across, lrn, x.shape);
  Result y(x.shape);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    add(y, i, x[i] * std::pow(lrn.k() + windows.weight() * squares_about(means[i], x, windows.around(i)), -lrn.beta()));
  }
  return y;
}

Gradients normalize_backward(Across across, const csl::LrnDescriptor& lrn, const Array& x, const Array& means,
                             const Array& dy) {
  Windows windows(across, lrn, x.shape);
  Gradients gradients{Result(x.shape), Result(x.shape)};
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::vector<std::int64_t>& window = windows.around(i);
    const double s = lrn.k() + windows.weight() * squares_about(means[i], x, window);
    add(gradients.dx, i, dy[i] * std::pow(s, -lrn.beta()));
    const double by_s = dy[i] * x[i] * -lrn.beta() * std::pow(s, -lrn.beta() - 1);
    for (const std::int64_t j : window) {
      const double term = by_s * windows.weight() * 2 * (x[j] - means[i]);
      add(gradients.dx, j, term);
      add(gradients.dmeans, i, -term);
    }
  }
  return gradients;
}

}  // namespace dnncuda::reference
