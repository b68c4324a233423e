// The passes that look through views. Each graph is run with and without them, through the reference executor.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "layers/ops/concat.hpp"
#include "layers/ops/matmul.hpp"
#include "layers/ops/softmax.hpp"
#include "layers/ops/views.hpp"
#include "test/support/graphs.hpp"

namespace dnncuda::test {
namespace {

using namespace layers;
using testing::ElementsAre;

class Mover {
 public:
  explicit Mover(GraphBuilder& builder) : b_(builder) {}

  std::int64_t below(std::int64_t end) { return b_.random.integer(0, static_cast<int>(end) - 1); }

  /// A view or an element-wise step.
  ValueId any_step(ValueId x) {
    Dims to = b_.shape(x);
    const auto axis = static_cast<int>(below(static_cast<std::int64_t>(to.size())));
    const std::int64_t cut = below(to[axis]);
    std::vector<int> order(to.size());
    std::iota(order.begin(), order.end(), 0);
    switch (below(10)) {
      case 0:
        for (std::int64_t turns = below(24); turns > 0; --turns) std::next_permutation(order.begin(), order.end());
        return b_.permute(x, order);
      case 1:
        return b_.slice(x, axis, cut, 1 + below(to[axis] - cut));
      case 2:
        if (cut == 0) return x;
        return b_.graph.add(Concat(axis), {b_.slice(x, axis, 0, cut),
                                           b_.slice(x, axis, cut, to[axis] - cut - below(to[axis] - cut)), x});
      case 3:
        for (std::int64_t& size : to) size = below(3) == 0 ? size : 1;
        x = b_.apply(Function::Multiply, {x, b_.constant(to)});
        return b_.apply(Function::Add, {x, b_.input(to)});
      case 4:
        x = b_.apply(Function::Add, below(2) == 0 ? std::vector{x, b_.input(to)} : std::vector{b_.input(to), x});
        return below(2) == 0 ? b_.apply(Function::Relu, {x}) : x;
      case 5:
        return b_.apply(Function::Add, {x, b_.channel_terms(x)});
      case 6:
        return below(2) == 0 ? b_.standardized(x, {axis}) : b_.reduce(Function::Greatest, x, {axis});
      default:
        return b_.reshape(x, factors_of(csl::element_count(to)));
    }
  }

 private:
  Dims factors_of(std::int64_t count) {
    Dims factors(2 + below(3), 1);
    for (std::int64_t prime = 2; count > 1; ++prime) {
      for (; count % prime == 0; count /= prime) factors[below(static_cast<std::int64_t>(factors.size()))] *= prime;
    }
    return factors;
  }

  GraphBuilder& b_;
};

/// Returns the names of the nodes that launch something, once the passes have run.
std::vector<std::string> expect_same_results(int seed, const std::function<ValueId(GraphBuilder&)>& build) {
  return expect_right_results([&](GraphBuilder& b) { return std::vector{build(b)}; }, seed, {}).nodes;
}

ValueId scale(GraphBuilder& b, ValueId x, float factor) { return b.apply(Function::Multiply, x, factor); }

TEST(ViewPasses, KeepTheResultsOfRandomChains) {
  for (int seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    expect_same_results(seed, [](GraphBuilder& b) {
      Mover mover(b);
      ValueId x = b.dense(b.input({12, 5}), 8);
      for (std::int64_t steps = 2 + mover.below(6); steps > 0; --steps) x = mover.any_step(x);
      return x;
    });
  }
}

TEST(ViewPasses, AConvNextBlockEndsInItsGemm) {
  const auto block = [](GraphBuilder& b) {
    const ValueId x = b.reshape(b.dense(b.input({30, 4}), 8), {2, 3, 5, 8});
    const ValueId biased = b.apply(Function::Add, {x, b.constant({8})});
    const ValueId skip = b.permute(b.input({2, 3, 5, 8}), {0, 3, 1, 2});
    return b.apply(Function::Add, {skip, scale(b, b.permute(biased, {0, 3, 1, 2}), 3)});
  };
  EXPECT_THAT(expect_same_results(0, block), ElementsAre("InnerProduct", "Copy"));
}

TEST(ViewPasses, TorchsAttentionIsOneNodeWithNoCopies) {
  constexpr std::int64_t kPositions = 7;
  constexpr std::int64_t kBatch = 2;
  constexpr std::int64_t kHeads = 3;
  for (const bool splits_batch : {false, true}) {
    const auto block = [&](GraphBuilder& b) {
      const ValueId all =
          b.reshape(b.dense(b.input({kPositions * kBatch, 4}), 3 * kHeads * 32), {kPositions, kBatch, 3, kHeads * 32});
      const auto part = [&](int which) {
        const ValueId heads =
            b.permute(b.reshape(b.slice(all, 2, which, 1), {kPositions, kBatch * kHeads, 32}), {1, 0, 2});
        return splits_batch ? b.reshape(heads, {kBatch, kHeads, kPositions, 32}) : heads;
      };
      const ValueId keys = b.permute(part(1), splits_batch ? std::vector{0, 1, 3, 2} : std::vector{0, 2, 1});
      const ValueId scores = scale(b, b.graph.add(MatMul(), {scale(b, part(0), 0.5), scale(b, keys, 0.7F)}), 0.6F);
      const ValueId shares = b.graph.add(Softmax(splits_batch ? 3 : 2, Softmax::Form::Plain), {scores});
      const ValueId mixed = b.permute(b.graph.add(MatMul(), {shares, part(2)}),
                                      splits_batch ? std::vector{2, 0, 1, 3} : std::vector{1, 0, 2});
      return b.dense(b.reshape(mixed, {kPositions * kBatch, kHeads * 32}), 4);
    };
    EXPECT_THAT(expect_same_results(0, block), ElementsAre("InnerProduct", "Attention", "InnerProduct"));
  }
}

TEST(ViewPasses, SwappingTheBatchAndThePositionsAroundAttentionCostsNoKernel) {
  const auto block = [](GraphBuilder& b) {
    const ValueId x = b.input({2, 7, 16});
    const ValueId rows = b.reshape(b.permute(b.standardized(x, {2}), {1, 0, 2}), {14, 16});
    const ValueId heads = b.permute(b.reshape(b.dense(rows, 16), {7, 2, 2, 8}), {1, 2, 0, 3});
    const ValueId scores = b.graph.add(MatMul(), {heads, b.permute(heads, {0, 1, 3, 2})});
    const ValueId mixed = b.graph.add(MatMul(), {b.graph.add(Softmax(3, Softmax::Form::Plain), {scores}), heads});
    const ValueId y =
        b.apply(Function::Add, {b.dense(b.reshape(b.permute(mixed, {2, 0, 1, 3}), {14, 16}), 16), b.constant({16})});
    return b.apply(Function::Add, {b.permute(b.reshape(y, {7, 2, 16}), {1, 0, 2}), x});
  };
  EXPECT_THAT(expect_same_results(0, block), ElementsAre("Normalization", "InnerProduct", "Attention", "InnerProduct"));
}

TEST(ViewPasses, HeadsThatAreRepeatedOrJoinedWithTheBatchNeedNoCopies) {
  const auto block = [](GraphBuilder& b) {
    const ValueId all = b.reshape(b.dense(b.input({14, 4}), 80), {2, 7, 10, 8});
    const auto heads = [&](std::int64_t first, std::int64_t count) {
      const ValueId own = b.reshape(b.permute(b.slice(all, 2, first, count), {0, 2, 1, 3}), {2, count, 1, 7, 8});
      return b.reshape(b.graph.add(View::expand(b.shape(own), {2, count, 6 / count, 7, 8}), {own}), {12, 7, 8});
    };
    const ValueId scores = b.graph.add(MatMul(), {heads(0, 6), b.permute(heads(6, 2), {0, 2, 1})});
    const ValueId mixed = b.graph.add(MatMul(), {b.graph.add(Softmax(2, Softmax::Form::Plain), {scores}), heads(8, 2)});
    return b.dense(b.reshape(b.permute(b.reshape(mixed, {2, 6, 7, 8}), {0, 2, 1, 3}), {14, 48}), 4);
  };
  EXPECT_THAT(expect_same_results(0, block), ElementsAre("InnerProduct", "Attention", "InnerProduct"));
}

/// The rows of each GEMM in the plan.
Dims rows_of_gemms(const GraphRecipe& recipe) {
  expect_right_results(recipe, 0, {});
  const engine::Plan plan = plan_of(recipe, {});
  Dims rows;
  for (const engine::Node& node : plan.graph.nodes) {
    if (node.op->name() == std::string("InnerProduct")) rows.push_back(plan.graph.values[node.outputs[0]].shape()[0]);
  }
  return rows;
}

TEST(ViewPasses, OnlyThePickedTokenIsComputedAfterTheLastStepThatMixesTokens) {
  const auto encoder = [](GraphBuilder& b) {
    const auto dense = [&](ValueId x, std::int64_t outputs) {
      return b.reshape(b.dense(b.reshape(x, {21, b.shape(x)[2]}), outputs), {3, 7, outputs});
    };
    const ValueId x = b.input({3, 7, 8});
    const ValueId mixed = b.apply(Function::Add, {dense(b.standardized(dense(x, 8), {1}), 8), x});
    const ValueId wide = dense(b.apply(Function::Add, {b.standardized(mixed, {2}), b.constant({7, 1})}), 24);
    return b.standardized(b.apply(Function::Add, {mixed, dense(b.tanh_gelu(wide), 8)}), {2});
  };
  const auto picking = [&](const Dims& tokens, bool keeps_all) {
    return rows_of_gemms([&](GraphBuilder& b) {
      const ValueId all = encoder(b);
      std::vector<ValueId> outputs(keeps_all ? 1 : 0, all);
      for (const std::int64_t token : tokens) outputs.push_back(b.slice(all, 1, token, 1));
      return outputs;
    });
  };
  EXPECT_THAT(picking({0}, false), ElementsAre(21, 3, 3, 3));
  EXPECT_THAT(picking({6, 6}, false), ElementsAre(21, 3, 3, 3));
  EXPECT_THAT(picking({0, 1}, false), ElementsAre(21, 21, 21, 21));
  EXPECT_THAT(picking({0}, true), ElementsAre(21, 21, 21, 21));
}

TEST(ViewPasses, PickingAfterRandomChainsKeepsTheResults) {
  int shortened = 0;
  for (int seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Dims rows = rows_of_gemms([&](GraphBuilder& b) {
      b.random = Random(seed);
      Mover mover(b);
      ValueId x = b.dense(b.input({12, 5}), 8);
      if (mover.below(2) == 0) x = b.reshape(x, {2, 3, 2, 8});
      for (std::int64_t steps = mover.below(4); steps > 0; --steps) x = mover.any_step(x);
      const auto axis = static_cast<int>(mover.below(static_cast<std::int64_t>(b.shape(x).size())));
      return std::vector{b.slice(x, axis, mover.below(b.shape(x)[axis]), 1)};
    });
    shortened += rows.at(0) < 12 ? 1 : 0;
  }
  EXPECT_GT(shortened, 400);
}

}  // namespace
}  // namespace dnncuda::test
