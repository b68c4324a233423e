#include "csl/attention/attention.hpp"

#include <algorithm>
#include <numeric>

#include "csl/attention/attention_kernel.cuh"
#include "csl/core/axes.hpp"
#include "csl/elementwise/loops.hpp"

namespace dnncuda::csl::nn {
namespace {

/// The arguments of AttentionBlock that are tuned.
struct Tiling {
  const char* name;
  int tiles;
  int warps;
  int splits;
  int keys;
  bool warpgroups = false;
  int least_blocks = 0;  ///< That its registers must leave room for.

  int queries() const { return 16 * tiles * warps; }
  int threads() const { return kWarp * warps * splits; }
};

Heads<void> heads_of(const AnyTensor& tensor) {
  const int rows = tensor.descriptor.rank() - 2;
  const Dims& strides = tensor.strides();
  Heads<void> heads{tensor.data,
                    {},
                    strides[rows],
                    strides.back(),
                    static_cast<int>(tensor.shape()[rows]),
                    static_cast<int>(tensor.shape().back())};
  std::reverse_copy(strides.begin(), strides.end() - 2, heads.head_stride);
  return heads;
}

bool has_row_vectors(const AnyTensor& tensor) {
  const int vector = widest_vector(tensor.type);
  bool whole =
      tensor.shape().back() % vector == 0 && tensor.strides().back() == 1 && is_aligned(tensor.data, kVectorBytes);
  for (int axis = 0; axis + 1 < tensor.descriptor.rank(); ++axis) {
    whole = whole && (tensor.shape()[axis] == 1 || tensor.strides()[axis] % vector == 0);
  }
  return whole;
}

/// Whether the scale can wait for the exponential, where it costs nothing.
bool defers_scale(const AttentionProblem& problem) {
  return problem.scores.is_identity() && problem.scale > 1e-20F && problem.scale < 1e20F;
}

Formula formula_of(const AttentionProblem& problem) {
  Expression expression = Expression::identity();
  if (!defers_scale(problem)) {
    std::vector<int> inputs{expression.apply(Function::Multiply, {0, expression.literal(problem.scale)})};
    for (const AnyTensor& operand : problem.operands) {
      inputs.push_back(expression.input(static_cast<int>(inputs.size()), operand.type));
    }
    expression.splice(problem.scores, inputs);
  }
  Dims shape(problem.q.shape().begin(), problem.q.shape().end() - 2);
  shape.insert(shape.end(), problem.grid.begin(), problem.grid.end());
  FormulaOperands operands{{shape.rbegin(), shape.rend()}, {std::nullopt}, std::nullopt};
  for (const AnyTensor& operand : problem.operands) {
    const Dims strides = broadcast_to(operand.descriptor, shape).strides();
    operands.inputs.emplace_back(Access{operand.data, operand.type, {strides.rbegin(), strides.rend()}});
  }
  return {expression, operands, problem.operands.empty() ? 1 : static_cast<int>(std::gcd(shape.back(), 4))};
}

class Generator {
 public:
  Generator(const AttentionProblem& problem, const jit::Gpu& gpu)
      : problem_(problem),
        gpu_(gpu),
        formula_(formula_of(problem)),
        params_{heads_of(problem.y), heads_of(problem.q), heads_of(problem.k), heads_of(problem.v)},
        steps_(ceil_div(params_.q.columns * size_of(problem.q.type), kStepBytes)) {
    // Deeper values are shared out among blocks, each of which computes the scores again.
    constexpr int kMostColumns = 128;
    columns_ = round_up(ceil_div(params_.v.columns, ceil_div(params_.v.columns, kMostColumns)), 16);
    params_.column_tiles = Divisor(ceil_div(params_.v.columns, columns_));
    const Dims& shape = problem.q.shape();
    std::transform(shape.rbegin() + 2, shape.rend(), params_.heads, [](std::int64_t size) { return Divisor(size); });
    params_.query_width = Divisor(problem.grid[1]);
    params_.key_width = Divisor(problem.grid[3]);
    params_.factor = 1.44269504F * (defers_scale(problem) ? problem.scale : 1);
    params_.zeroes_undefined_rows = problem.zeroes_undefined_rows;
    params_.share_step = problem.share_step;
    params_.most_share_steps = problem.most_share_steps;
  }

  std::vector<Tiling> tilings() const {
    const int queries = params_.q.rows;
    const int keys = params_.k.rows;
    const bool has_warpgroups = problem_.math == Math::Half && gpu_.target.has_wgmma();
    // With 128 registers for each thread, 16 warps hide each other's latencies.
    const bool is_light = problem_.math == Math::Half && columns_ <= 64 && steps_ <= 4;
    const Tiling plain{"64 queries", 1, 4, 1, 64, has_warpgroups, is_light ? 4 : 0};
    const bool is_small = geometry_of(plain).blocks < gpu_.capabilities.multiprocessors;
    std::vector<Tiling> all;
    if (is_small && keys > 64) all.push_back({"32 queries, split keys", 1, 2, 4, 64, false, is_light ? 2 : 0});
    if (queries <= 32) all.push_back({"16 queries", 1, 1, 1, 32, false, is_light ? 16 : 0});
    if (!is_small && queries > 64) {
      if (has_warpgroups && !is_light) all.push_back({"128 queries", 1, 8, 1, 64, true});
      if (!has_warpgroups && columns_ <= 64) {
        all.push_back(problem_.math == Math::Tf32 ? Tiling{"128 queries", 2, 4, 1, 32, false, 3}
                                                  : Tiling{"128 queries", 2, 4, 1, 64});
      }
    }
    all.push_back(plain);
    const auto is_too_large = [&](const Tiling& tiling) { return !geometry_of(tiling).fits(gpu_.capabilities); };
    all.erase(std::remove_if(all.begin(), all.end(), is_too_large), all.end());
    // Deep heads leave room for few blocks, or for none.
    if (geometry_of(plain).shared_bytes > shared_bytes_each(gpu_.capabilities, has_warpgroups ? 3 : 2)) {
      Tiling shallow{"few keys", 1, 4, 1, 32, has_warpgroups};
      if (is_too_large(shallow)) shallow = {"few keys", 1, 4, 1, 16};
      if (is_too_large(shallow)) shallow.warps = 2;
      all.push_back(shallow);
    }
    return all;
  }

  Generated generate(const Tiling& tiling) const {
    const bool aligned = has_row_vectors(problem_.y) && has_row_vectors(problem_.q) && has_row_vectors(problem_.k) &&
                         has_row_vectors(problem_.v);
    const std::string body = jit::instance(
        "attend", {static_cast<int>(problem_.math), steps_, columns_, tiling.tiles, tiling.warps, tiling.splits,
                   tiling.keys, aligned, tiling.warpgroups, problem_.grid[2] > 1, problem_.share_step > 0});
    const jit::Kernel kernel({"attention",
                              "csl/attention/attention_kernel.cuh",
                              params_for("AttentionParams", problem_.q.type),
                              body,
                              tiling.threads(),
                              {formula_.source},
                              false,
                              tiling.least_blocks},
                             gpu_);
    const Geometry geometry = geometry_of(tiling);
    AttentionParams<void> params = params_;
    params.query_tiles = Divisor(ceil_div(params.q.rows, tiling.queries()));
    return {{kernel, geometry},
            [=, words = formula_.words](const Context& context) { kernel.launch(context, geometry, params, words); }};
  }

 private:
  Geometry geometry_of(const Tiling& tiling) const {
    const int key_bytes = steps_ * kStepBytes;
    const int value_bytes = columns_ * size_of(problem_.v.type);
    const int keys = tiling.keys * tiling.splits;
    const int stage = tile_bytes(keys, key_bytes) + tile_bytes(keys, value_bytes);
    const int in_loop = tile_bytes(tiling.queries(), key_bytes) + (params_.k.rows > keys ? 2 : 1) * stage;
    const int at_end = tile_bytes(tiling.queries(), value_bytes) +
                       (tiling.splits - 1) * tiling.warps * kWarp * (columns_ / 8 + 1) * kVectorBytes;
    const std::int64_t heads = problem_.q.descriptor.size() / params_.q.rows / params_.q.columns;
    return {heads * params_.column_tiles.value() * ceil_div(params_.q.rows, tiling.queries()), tiling.threads(), 1,
            kTileAlignment + std::max(in_loop, at_end)};
  }

  const AttentionProblem& problem_;
  const jit::Gpu& gpu_;
  Formula formula_;
  AttentionParams<void> params_;
  int steps_;
  int columns_;
};

}  // namespace

std::vector<std::pair<std::string, Generated>> generate_attention(const AttentionProblem& problem,
                                                                  const jit::Gpu& gpu) {
  const Generator generator(problem, gpu);
  std::vector<std::pair<std::string, Generated>> kernels;
  for (const Tiling& tiling : generator.tilings()) kernels.emplace_back(tiling.name, generator.generate(tiling));
  return kernels;
}

}  // namespace dnncuda::csl::nn
