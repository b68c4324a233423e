#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "layers/ops/attention.hpp"
#include "layers/ops/recurrent.hpp"
#include "test/reference/nodes/common.hpp"

namespace dnncuda::reference {
namespace {

using namespace layers;
using csl::nn::Cell;
using csl::nn::GateFunction;

double dot(const double* a, const double* b, int64_t count) { return std::inner_product(a, a + count, b, 0.0); }

/// With a row for each query, as long as the grid of the keys.
Array scores_of(const Attention& op, const Inputs& in) {
  const int64_t depth = in[0].shape.back();
  const int64_t keys = *(in[1].shape.end() - 2);
  const int64_t queries = op.grid[0] * op.grid[1];
  Dims shape(in[0].shape.begin(), in[0].shape.end() - 2);
  shape.insert(shape.end(), op.grid.begin(), op.grid.end());
  std::vector<Array> inputs{Array(shape)};
  for (int64_t row = 0; row < in[0].size() / depth; ++row) {
    for (int64_t key = 0; key < keys; ++key) {
      inputs[0][row * op.grid[2] * op.grid[3] + key] =
          op.scale * dot(&in[0].values[row * depth], &in[1].values[(row / queries * keys + key) * depth], depth);
    }
  }
  inputs.insert(inputs.end(), in.all.begin() + 3, in.all.end());
  return interpret(op.scores, inputs, shape, shape);
}

Array attention(const Attention& op, const Inputs& in, const Dims& shape) {
  const int64_t depth = shape.back();
  const int64_t keys = *(in[1].shape.end() - 2);
  const Dims rows(in[0].shape.begin(), in[0].shape.end() - 1);
  const std::vector<int> order = op.order(static_cast<int>(shape.size()));
  Array scores = scores_of(op, in);
  Array y(shape);
  for (int64_t row = 0; row < csl::element_count(rows); ++row) {
    double* shares = &scores[row * op.grid[2] * op.grid[3]];
    const double most = *std::max_element(shares, shares + keys);
    double total = 0;
    for (int64_t key = 0; key < keys; ++key) total += shares[key] = std::exp(shares[key] - most);
    if (op.zeroes_undefined_rows && std::isnan(total)) continue;
    const Dims own = coordinates_of(row, rows);
    Dims at(shape.size());
    for (std::size_t axis = 0; axis < own.size(); ++axis) at[order[axis]] = own[axis];
    double* result = &y[index_of(at, shape)];
    const double* values = &in[2].values[row / rows.back() * keys * depth];
    for (int64_t key = 0; key < keys; ++key) {
      double share = shares[key] / total;
      if (op.share_step > 0)
        share = op.share_step * std::fmin(std::nearbyint(share / op.share_step), op.most_share_steps);
      for (int64_t i = 0; i < depth; ++i) result[i] += share * values[key * depth + i];
    }
  }
  return y;
}

double applied(const GateFunction& f, double x) {
  using Kind = GateFunction::Kind;
  // clang-format off
  switch (f.kind) {
    case Kind::Sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::Tanh: return f.alpha * std::tanh(f.beta * x);
    case Kind::Relu: return std::max(x, 0.0);
    case Kind::Affine: return f.alpha * x + f.beta;
    case Kind::LeakyRelu: return x < 0 ? f.alpha * x : x;
    case Kind::ThresholdedRelu: return x > f.alpha ? x : 0;
    case Kind::HardSigmoid: return std::clamp(f.alpha * x + f.beta, 0.0, 1.0);
    case Kind::Elu: return x < 0 ? f.alpha * std::expm1(x) : x;
    case Kind::Softsign: return x / (1 + std::abs(x));
    case Kind::Softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  // clang-format on
  return NAN;
}

/// One step of one row, which updates h and c.
void advance(const Recurrent& op, const Inputs& in, int64_t direction, const double* x, double* h, double* c) {
  const Cell cell = op.recurrence.cell;
  const auto& functions = op.recurrence.directions.at(direction).functions;
  const int64_t hidden = in[1].shape[2];
  const std::vector<double> before(h, h + hidden);
  const auto product = [&](int gate, int64_t unit, const std::vector<double>& state) {
    return dot(&in[1].values[((direction * gate_count(cell) + gate) * hidden + unit) * hidden], state.data(), hidden);
  };
  const auto term = [&](int which, int64_t unit) {
    return in[4][(direction * term_count(cell) + which) * hidden + unit];
  };
  const auto activate = [&](int which, double sum) {
    return applied(functions.at(which), std::clamp<double>(sum, -op.recurrence.clip, op.recurrence.clip));
  };
  const auto sum = [&](int gate, int64_t unit) { return x[gate * hidden + unit] + product(gate, unit, before); };
  std::vector<double> reset = before;
  for (int64_t u = 0; u < hidden && cell == Cell::Gru; ++u) reset[u] *= activate(0, sum(1, u));
  for (int64_t u = 0; u < hidden; ++u) {
    if (cell == Cell::Rnn) {
      h[u] = activate(0, sum(0, u));
    } else if (cell == Cell::Lstm) {
      const double i = activate(0, sum(0, u) + term(0, u) * c[u]);
      const double keep = op.recurrence.couples_gates ? 1 - i : activate(0, sum(2, u) + term(2, u) * c[u]);
      c[u] = keep * c[u] + i * activate(1, sum(3, u));
      h[u] = activate(0, sum(1, u) + term(1, u) * c[u]) * applied(functions[2], c[u]);
    } else {
      const double z = activate(0, sum(0, u));
      const double late_reset = cell == Cell::Gru ? 1 : activate(0, sum(1, u));
      h[u] =
          (1 - z) * activate(1, x[2 * hidden + u] + late_reset * (product(2, u, reset) + term(0, u))) + z * before[u];
    }
  }
}

std::vector<Array> recurrent(const Recurrent& op, const Inputs& in, const Dims& shape) {
  const int64_t hidden = shape[3];
  std::vector<Array> outputs{Array(shape), in[3]};
  if (op.recurrence.cell == Cell::Lstm) outputs.push_back(in[5]);
  for (int64_t state = 0; state < shape[2] * shape[1]; ++state) {
    const int64_t direction = state / shape[1];
    const int64_t row = state % shape[1];
    const int64_t length = in[2].integer(row);
    if (length < 0 || length > shape[0]) throw std::out_of_range("a sequence's length is out of range");
    double* h = &outputs[1][state * hidden];
    double* c = &outputs.back()[state * hidden];
    for (int64_t step = 0; step < length; ++step) {
      const Dims at{op.recurrence.directions.at(direction).is_reverse ? length - 1 - step : step, row, direction, 0};
      advance(op, in, direction, &in[0].values[index_of(at, in[0].shape)], h, c);
      std::copy_n(h, hidden, &outputs[0][index_of(at, shape)]);
    }
    for (double* last : {h, c}) std::fill_n(last, length == 0 ? hidden : 0, 0);
  }
  return outputs;
}

}  // namespace

bool register_sequences() { return Evaluators::add(attention) && Evaluators::add(recurrent); }

}  // namespace dnncuda::reference
