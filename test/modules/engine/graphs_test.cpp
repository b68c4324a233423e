// Whole graphs against their unfused selves in fp32. Each test runs on the reference executor and on the GPU.
#include <gmock/gmock.h>

#include <array>
#include <cfloat>
#include <cmath>

#include "layers/ops/concat.hpp"
#include "layers/ops/convolution.hpp"
#include "layers/ops/indexed.hpp"
#include "layers/ops/matmul.hpp"
#include "layers/ops/pad.hpp"
#include "layers/ops/recurrent.hpp"
#include "layers/ops/softmax.hpp"
#include "test/modules/engine/graphs_fixture.hpp"
#include "test/support/attention_graphs.hpp"

namespace dnncuda::test {
namespace {

using namespace layers;
using testing::ElementsAre;

TEST_P(Graphs, RandomOnesOfAllTypesKeepTheirResults) {
  // A GPU compiles each one's kernels.
  const unsigned count = GetParam() == Where::Reference ? 600 : 80;
  for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
    check(random_typed_graph, seed, DataType::Float);
    check(random_typed_graph, seed, DataType::Half, seed % 8 != 0, seed % 4 == 1);
  }
}

TEST_P(Graphs, StepsAfterAConvolutionNeedNoKernel) {
  EXPECT_THAT(between_convolutions([](GraphBuilder& b, ValueId x) { return b.tanh_gelu(x); }), ElementsAre());
  const auto darknet_shortcut = [](GraphBuilder& b, ValueId x) {
    return b.apply(Function::Add, {b.apply(Function::Mish, {b.conv(x, 16)}), x});
  };
  EXPECT_THAT(between_convolutions(darknet_shortcut), ElementsAre("Convolution"));
  const auto mlp = [](GraphBuilder& b) {
    const ValueId x = b.reshape(b.dense(b.input({14, 8}), 32), {2, 7, 32});
    return b.dense(b.reshape(b.tanh_gelu(b.apply(Function::Add, {x, b.constant({32})})), {14, 32}), 8);
  };
  EXPECT_THAT(check(mlp).nodes, ElementsAre("Copy", "InnerProduct", "InnerProduct", "Copy"));
}

TEST_P(Graphs, ABorderBecomesPaddingWhereTheyMeanTheSame) {
  const auto folds = [&](const Dims& after, float value, const auto& reader) {
    const std::vector<std::string> nodes = between_convolutions([&](GraphBuilder& b, ValueId x) {
      return reader(b, b.graph.add(Pad({0, 0, 1, 0}, after, Constant::of({}, {value})), {x}));
    });
    return std::count(nodes.begin(), nodes.end(), "Pad") == 0;
  };
  const auto conv = [](GraphBuilder& b, ValueId x) { return b.conv(x, 16); };
  const auto pool = [](PoolingKind kind, int size) {
    return [=](GraphBuilder& b, ValueId x) { return b.pool(kind, x, size, 2); };
  };
  const Dims right{0, 0, 0, 1};
  EXPECT_TRUE(folds(right, 0, conv));
  EXPECT_FALSE(folds(right, 0.5F, conv));
  EXPECT_FALSE(folds({0, 8, 0, 0}, 0, conv));
  EXPECT_FALSE(folds({0, 0, 0, 2}, 0, conv));
  EXPECT_TRUE(folds({0, 0, 1, 1}, 0, [](GraphBuilder& b, ValueId x) {
    return b.conv(b.reshape(b.permute(b.reshape(x, {2, 16, 8, 1, 11}), {0, 1, 4, 3, 2}), {2, 16, 11, 8}), 16);
  }));
  EXPECT_FALSE(folds(right, 0, [](GraphBuilder& b, ValueId x) { return b.conv(b.reshape(x, {2, 16, 11, 7}), 16); }));
  EXPECT_FALSE(folds(right, 0, [](GraphBuilder& b, ValueId x) { return b.conv(b.permute(x, {0, 3, 1, 2}), 16); }));
  EXPECT_TRUE(folds(right, -INFINITY, pool(PoolingKind::Max, 5)));
  EXPECT_FALSE(folds(right, 0, pool(PoolingKind::Max, 3)));
  EXPECT_TRUE(folds(right, 0, pool(PoolingKind::AveragePadded, 3)));
  EXPECT_TRUE(folds({0, 0, 1, 0}, 0, pool(PoolingKind::Average, 2)));
  EXPECT_FALSE(folds(right, 0, pool(PoolingKind::Average, 3)));
  EXPECT_FALSE(folds(right, 0, pool(PoolingKind::Average, 2))) << "its last window starts in the border";
}

TEST_P(Graphs, OddChannelCountsArePaddedWhereZerosStayZeros) {
  const auto widths = [&](float shift) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      const ValueId x = b.apply(Function::Relu, {b.conv(b.input({2, 8, 6, 14}), 58, 1)});
      const ValueId y = b.apply(Function::Add, b.apply(Function::Relu, {b.conv(x, 58, 3, 58)}), shift);
      return std::vector{b.conv(b.pool(PoolingKind::Max, y, 3, 1), 8, 1)};
    };
    check(recipe, 1, DataType::Half, true, true);
    const engine::Plan plan = plan_of(recipe, {DataType::Half});
    Dims channels;
    for (const engine::Node& node : plan.graph.nodes) {
      if (!node.op->is_view()) channels.push_back(plan.graph.values[node.outputs[0]].shape()[1]);
    }
    return channels;
  };
  EXPECT_THAT(widths(0), ElementsAre(8, 64, 64, 64, 8, 8));
  EXPECT_THAT(widths(0.5F), ElementsAre(8, 64, 58, 58, 8, 8));
}

TEST_P(Graphs, AShuffleIsOnePass) {
  const auto of_channels = [](GraphBuilder& b, ValueId x) { return b.channel_shuffle(x, b.conv(x, 16)); };
  EXPECT_THAT(between_convolutions(of_channels), ElementsAre("Convolution", "Elementwise"));
  const auto up = [](GraphBuilder& b) {
    ValueId x = b.pixel_shuffle(b.conv(b.input({2, 3, 5, 6}), 32));
    x = b.apply(Function::Relu, {b.apply(Function::Add, {x, b.channel_terms(x)})});
    return b.conv(b.graph.add(Concat(1), {x, b.conv(b.input({2, 3, 10, 12}), 8)}), 8);
  };
  EXPECT_EQ(check(up).launches, 5) << "three convolutions, the shuffle, and the output's conversion";
}

TEST_P(Graphs, AWeightedSumJoinsItsSoftmax) {
  const auto expectation = [](GraphBuilder& b) {
    return b.conv(b.graph.add(Softmax(1, Softmax::Form::Plain), {b.input({2, 16, 4, 9})}), 1, 1);
  };
  EXPECT_EQ(check(expectation).launches == 1, kernels_.generated);
}

TEST_P(Graphs, StepsBetweenConcatenationsWriteInPlace) {
  const auto scores = [](GraphBuilder& b) {
    const ValueId first = b.input({2, 4, 8});
    const ValueId all = b.apply(Function::Sigmoid, {b.graph.add(Concat(2), {first, b.input({2, 4, 4})})});
    return b.graph.add(Concat(1), {all, b.apply(Function::Tanh, {b.input({2, 4, 12})})});
  };
  EXPECT_EQ(check(scores).launches, 3);
}

TEST_P(Graphs, PoolingTakesTheStepsAroundIt) {
  const auto pooled = [](GraphBuilder& b) {
    const ValueId x = b.input({2, 8, 1, 1});
    const ValueId squares = b.apply(Function::Pow, b.apply(Function::Add, {b.channel_terms(x), x}), 2);
    return b.apply(Function::Sqrt, {b.pool(PoolingKind::AveragePadded, squares, 3, 1)});
  };
  EXPECT_THAT(check(pooled).nodes, testing::SizeIs(kernels_.generated ? 1 : 3));
}

TEST_P(Graphs, ANormalizationInPiecesIsOneKernel) {
  using Middle = std::function<ValueId(GraphBuilder&, ValueId)>;
  for (const Middle& norm : std::initializer_list<Middle>{
           [](GraphBuilder& b, ValueId x) { return b.standardized(x, {1}); },
           [](GraphBuilder& b, ValueId x) { return b.standardized(x, {3}); },
           [](GraphBuilder& b, ValueId x) { return b.apply(Function::Relu, {b.standardized(x, {2, 3})}); },
           [](GraphBuilder& b, ValueId x) { return b.rms_norm(x, 1); },
           [](GraphBuilder& b, ValueId x) { return b.l2_norm(x, 1); },
           [](GraphBuilder& b, ValueId x) { return b.apply(Function::Swish, {b.group_norm(x, 4)}); }}) {
    EXPECT_THAT(between_convolutions(norm), ElementsAre("Normalization"));
  }
}

TEST_P(Graphs, ANormalizationOverLargePlanesIsTwoKernels) {
  // A mean far from zero would spoil a variance that is taken from sums of squares.
  const Dims shape{1, 8, 256, 260};
  EXPECT_EQ(check([&](GraphBuilder& b) { return b.standardized(b.input(shape, 100, 102), {2, 3}); }).launches, 2);
  EXPECT_EQ(check([&](GraphBuilder& b) { return b.group_norm(b.input(shape), 2); }).launches, 2);
}

TEST_P(Graphs, ValuesBeyondAHalfAreRightInFp16) {
  const auto large = [](GraphBuilder& b) { return b.conv(b.input({1, 8, 4, 4}), 16, 1, 1, 300); };
  check([&](GraphBuilder& b) { return b.conv(b.l2_norm(large(b), 1), 8); });
  check([&](GraphBuilder& b) { return b.conv(b.rms_norm(large(b), 1), 8); });
  check([&](GraphBuilder& b) { return b.conv(b.apply(Function::Pow, large(b), 2), 8, 1, 1, 1e-5); });
  check([&](GraphBuilder& b) {
    const ValueId squares = b.apply(Function::Pow, large(b), 2);
    return b.conv(b.apply(Function::Sqrt, {b.pool(PoolingKind::Average, squares, 3, 1)}), 8);
  });
  check([&](GraphBuilder& b) {
    const ValueId powers = b.apply(Function::Exp, {b.conv(b.input({1, 8, 4, 4}), 16, 1, 1, 12)});
    return b.conv(b.apply(Function::Log, {b.graph.add(Concat(1), {powers, powers})}), 8);
  });
  check([](GraphBuilder& b) {
    const ValueId x = b.input(b.random.array({1, 8, 4, 4}, 1e6, 1e6 + 2, DataType::Float));
    return b.conv(b.apply(Function::Multiply, b.apply(Function::Subtract, b.graph.add(Concat(1), {x, x}), 1e6F), 1.1F),
                  8);
  });
  check([](GraphBuilder& b) {
    return b.conv(b.input(b.random.array({1, 8, 4, 4}, -1e6, 1e6, DataType::Float)), 8, 3, 1, 1e-6);
  });
}

TEST_P(Graphs, WeightsBeyondAHalfAreRightInFp16) {
  for (const double gain : {1e-8, 1e-5, 1e5, 1e8}) {
    SCOPED_TRACE(gain);
    const auto start = [](GraphBuilder& b) { return b.conv(b.input({1, 8, 5, 5}), 16); };
    check([&](GraphBuilder& b) {
      return b.conv(b.apply(Function::Relu, {b.conv(start(b), 16, 3, 1, gain)}), 8, 1, 1, 1 / gain);
    });
    check([&](GraphBuilder& b) {
      const ValueId scaled = b.apply(Function::Multiply, b.conv(start(b), 16), static_cast<float>(gain));
      return b.conv(b.conv(b.pool(PoolingKind::Max, scaled, 2, 1), 16), 8, 1, 1, 1 / gain);
    });
    check([&](GraphBuilder& b) {
      return b.apply(Function::Divide, b.apply(Function::Abs, {b.dense(b.reshape(start(b), {25, 16}), 8, gain)}),
                     static_cast<float>(gain));
    });
  }
  // Only one channel is tiny, and only that one is looked at.
  check([](GraphBuilder& b) {
    std::vector<float> factors(16, 1);
    factors[5] = 1e-8F;
    const ValueId x = b.conv(b.conv(b.input({1, 8, 5, 5}), 16), 16);
    const ValueId terms = b.graph.add_constant(Constant::of({16, 1, 1}, factors));
    const ValueId y = b.apply(Function::Abs, {b.apply(Function::Multiply, {x, terms})});
    return b.slice(b.apply(Function::Divide, {y, terms}), 1, 5, 1);
  });
}

TEST_P(Graphs, ConstantsThatAHalfCannotHoldKeepTheirValues) {
  const auto start = [](GraphBuilder& b) { return b.conv(b.input({1, 8, 4, 4}), 16); };
  check([&](GraphBuilder& b) {
    const ValueId sums = b.apply(Function::Add, b.apply(Function::Relu, {start(b)}), 1e-15F);
    return b.conv(b.apply(Function::Min, b.apply(Function::Log, {b.permute(sums, {0, 1, 3, 2})}), -20), 8);
  });
  for (const float value : {1e-12F, 1e12F}) {
    check([&](GraphBuilder& b) {
      const ValueId padded = b.graph.add(Pad({0, 0, 1, 1}, {0, 0, 0, 0}, Constant::of({}, {value})),
                                         {b.apply(Function::Sigmoid, {start(b)})});
      return b.conv(b.apply(Function::Log, {padded}), 8);
    });
    check([&](GraphBuilder& b) {
      const ValueId table = b.constant({1, 8, 4, 4}, value, 2 * value);
      return b.conv(b.apply(Function::Log, {b.graph.add(Concat(1), {b.apply(Function::Sigmoid, {start(b)}), table})}),
                    8);
    });
  }
}

TEST_P(Graphs, AttentionScoresAreNeverHalves) {
  for (const std::int64_t depth : {8, 32}) {
    check([&](GraphBuilder& b) {
      const ValueId q = b.input({2, 6, depth}, 200, 300);
      const ValueId k = b.input({2, depth, 6}, 200, 300);
      Array padding({2, 6, 1});
      padding[3] = -FLT_MAX;
      ValueId scores = b.apply(Function::Divide, b.graph.add(MatMul(), {q, k}), 16384);
      if (depth == 8)
        scores = b.apply(
            Function::Add,
            {scores,
             b.apply(Function::Multiply, b.cast(b.cast(b.input(padding), DataType::Bool), DataType::Float), -FLT_MAX)});
      return b.graph.add(MatMul(), {b.graph.add(Softmax(2, Softmax::Form::Plain), {scores}), b.input({2, 6, depth})});
    });
  }
}

TEST_P(Graphs, AttentionInEachFormIsOneNode) {
  const unsigned count = (GetParam() == Where::Reference ? 16 : 2) * kScorings;
  for (unsigned seed = 0; seed < count; ++seed) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      const std::int64_t shared_heads = b.random.coin() ? 3 : 1;
      const std::int64_t keys = b.random.coin() ? 18 : 9;
      const ValueId q = b.input({4, 3, 9, 16});
      const ValueId k = b.input({4, shared_heads, keys, 16});
      const ValueId v = b.input({4, shared_heads, keys, 24});
      return std::vector{attention_in_pieces(b, q, k, v, static_cast<Scoring>(seed % kScorings))};
    };
    const GraphRun run = check(recipe, seed, seed / kScorings % 2 == 0 ? DataType::Half : DataType::Float);
    EXPECT_THAT(run.nodes, testing::Contains("Attention").Times(kernels_.tensor_cores ? 1 : 0)) << seed;
  }
}

TEST_P(Graphs, AttentionBetweenConvolutionsNeedsNoCopy) {
  if (!kernels_.tensor_cores) return;
  const auto as_in_yolo11 = [](GraphBuilder& b, ValueId x) {
    const ValueId all = b.reshape(b.conv(x, 64, 1), {2, 2, 32, 60});
    const ValueId q = b.permute(b.apply(Function::Multiply, b.slice(all, 2, 0, 8), 0.35F), {0, 1, 3, 2});
    const ValueId shares =
        b.graph.add(Softmax(3, Softmax::Form::Plain), {b.graph.add(MatMul(), {q, b.slice(all, 2, 8, 8)})});
    return b.reshape(b.graph.add(MatMul(), {b.slice(all, 2, 16, 16), b.permute(shares, {0, 1, 3, 2})}), {2, 32, 6, 10});
  };
  EXPECT_THAT(between_convolutions(as_in_yolo11), ElementsAre("Convolution", "Attention"));
}

TEST_P(Graphs, AttentionWhoseInsidesAreReadOrChangedIsRight) {
  for (unsigned form = 0; form < 6; ++form) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      const ValueId q = b.apply(Function::Multiply, b.input({2, 8, 8}), 0.5F);
      const ValueId scores = b.graph.add(MatMul(), {q, b.input({2, 8, 8})});
      ValueId shares = b.graph.add(Softmax(form == 0 ? 1 : 2, Softmax::Form::Plain), {scores});
      if (form == 1)
        shares = b.apply(Function::Select, {b.apply(Function::Equal, {shares, shares}), b.scalar(0), shares});
      if (form == 1) shares = b.apply(Function::Add, shares, 1);
      if (form == 2) shares = b.apply(Function::Multiply, shares, 3);
      const ValueId y = b.graph.add(MatMul(), {shares, form == 3 ? shares : b.input({2, 8, 8})});
      return std::vector{y, b.apply(Function::Abs, {form == 4 ? scores : q})};
    };
    check(recipe, form, DataType::Float);
  }
}

TEST_P(Graphs, ARecurrenceIsOneLaunchAtAnyLength) {
  using Kind = csl::nn::GateFunction::Kind;
  const csl::nn::Direction forward{false, {{{Kind::Sigmoid}, {Kind::Tanh}}}};
  const Recurrent op({Recurrent::Cell::GruLinearBeforeReset, {{forward, forward}}, INFINITY});
  // No cluster holds the weights of the larger.
  for (const auto& [steps, hidden] : {std::pair{300L, 24L}, {3L, 600L}}) {
    const GraphRecipe recipe = [&, steps = steps, hidden = hidden](GraphBuilder& b) {
      const ValueId x = b.reshape(b.dense(b.input({steps * 2, 8}), 3 * hidden), {steps, 2, 1, 3 * hidden});
      const ValueId lengths = b.input(b.random.integers({2}, steps - 1, steps), DataType::Int32);
      const ValueId y = b.graph.add(op, {x, b.constant({1, 3 * hidden, hidden}, -0.05, 0.05), lengths,
                                         b.constant({1, 2, hidden}), b.constant({1, hidden})});
      return std::vector{b.apply(Function::Tanh, {y})};
    };
    EXPECT_EQ(check(recipe, 1, DataType::Float).launches, 3);
    check(recipe, 1, DataType::Half, true, true);
  }
}

TEST_P(Graphs, IntegersAreExactBeyondAFloatAndADouble) {
  constexpr std::int64_t kLarge = 3'000'000'019;
  const GraphRecipe recipe = [&](GraphBuilder& b) {
    const ValueId x = b.input(b.random.integers({1}, kLarge, kLarge), DataType::Int64);
    const ValueId square = b.apply(Function::Multiply, {x, x});
    return std::vector{b.apply(Function::Add, square, 1),
                       b.apply(Function::Less, {square, b.apply(Function::Add, square, 1)})};
  };
  const GraphRun run = check(recipe, 1, DataType::Half);
  EXPECT_THAT(run.outputs[0].integers, ElementsAre(kLarge * kLarge + 1));
  EXPECT_THAT(run.outputs[1].integers, ElementsAre(1));
}

TEST_P(Graphs, AnIndexOutOfRangeThrows) {
  for (const std::int64_t index : {std::int64_t{4}, std::int64_t{-5}, std::int64_t{1} << 32}) {
    for (const bool scatters : {false, true}) {
      const GraphRecipe recipe = [&](GraphBuilder& b) {
        const ValueId x = b.input(Dims{4});
        const ValueId indexes = b.input(b.random.integers({1}, index, index), DataType::Int64);
        return std::vector{scatters ? b.graph.add(Scatter(0), {x, indexes, b.input(Dims{1})})
                                    : b.graph.add(Gather(0), {x, indexes})};
      };
      EXPECT_THROW(run_graph(recipe, 1, {DataType::Half, true, kernels_}, backend_.get()), std::out_of_range);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Reference, Graphs, testing::Values(Where::Reference));
INSTANTIATE_TEST_SUITE_P(Gpu, Graphs, testing::Values(Where::Gpu));
INSTANTIATE_TEST_SUITE_P(GpuWithoutNvrtc, Graphs, testing::Values(Where::GpuWithoutNvrtc));

}  // namespace
}  // namespace dnncuda::test
