// Quantized graphs against their unfused selves.
#include "test/support/quantized_graphs.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "layers/ops/concat.hpp"
#include "layers/ops/convolution.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/softmax.hpp"
#include "test/modules/engine/graphs_fixture.hpp"

namespace dnncuda::test {
namespace {

using namespace layers;
using testing::ElementsAre;

ValueId first_conv(GraphBuilder& b, std::int64_t channels) {
  return quantized_conv(b, quantized_input(b, {2, 16, 5, 6}, {DataType::Int8, 1.0F / 64, 0}), channels, 1);
}

void expect_convolutions_take_bytes(const engine::Plan& plan) {
  for (const engine::Node& node : plan.graph.nodes) {
    const auto* convolution = dynamic_cast<const Convolution*>(node.op.get());
    EXPECT_TRUE(convolution == nullptr || convolution->takes_bytes());
  }
}

int roundings_in(const engine::Plan& plan) {
  int count = 0;
  for (const engine::Node& node : plan.graph.nodes) {
    const auto* host = dynamic_cast<const EpilogueOp*>(node.op.get());
    const auto* op = dynamic_cast<const ExpressionOp*>(node.op.get());
    if (host == nullptr && op == nullptr) continue;
    for (const csl::nn::Instruction& step : (host != nullptr ? host->epilogue : op->expression).code())
      count += step.function == Function::Quantize || step.function == Function::Round ? 1 : 0;
  }
  return count;
}

TEST_P(Graphs, AQuantizedResidualBlockPassesBytesFromConvolutionToConvolution) {
  const auto block = [](GraphBuilder& b) {
    const auto rounded = [&](ValueId x, float zero) { return test::rounded(b, x, {DataType::Int8, 1.0F / 32, zero}); };
    const ValueId x =
        rounded(quantized_conv(b, quantized_input(b, {2, 16, 5, 6}, {DataType::Int8, 1.0F / 64, 0}), 32, 3), 6);
    const ValueId y = rounded(quantized_conv(b, rounded(quantized_conv(b, x, 16, 1), -128), 32, 3), 17);
    return quantized_conv(b, rounded(b.apply(Function::Add, {x, y}), -128), 8, 1);
  };
  const GraphRecipe whole = [&](GraphBuilder& b) { return std::vector{block(b)}; };
  for (const DataType target : {DataType::Float, DataType::Half}) {
    EXPECT_THAT(check(whole, 1, target).nodes, testing::Contains("Convolution").Times(4));
    const engine::Plan plan = plan_of(whole, {target});
    EXPECT_EQ(launch_count(plan), 6) << "the convolutions, and a change of layout at each end";
    expect_convolutions_take_bytes(plan);
  }
}

TEST_P(Graphs, AQuantizedShortcutWaitsAsBytes) {
  for (const Quantization levels : {Quantization{DataType::Int8, 1.0F / 32, 5}, {DataType::UInt8, 1.0F / 32, 131}}) {
    const GraphRecipe block = [&](GraphBuilder& b) {
      const ValueId x = quantized_input(b, {2, 16, 5, 6}, {DataType::Int8, 1.0F / 64, 0});
      const auto branch = [&](int size) { return rounded(b, quantized_conv(b, x, 32, size), levels); };
      const ValueId shortcut = branch(1);
      return std::vector{b.apply(Function::Add, {branch(3), shortcut})};
    };
    check(block, 1, DataType::Half);
    const engine::Plan plan = plan_of(block, {DataType::Half});
    std::vector<DataType> results;
    for (const engine::Node& node : plan.graph.nodes) {
      if (node.op->name() == std::string("Convolution")) results.push_back(plan.graph.values[node.outputs[0]].type);
    }
    EXPECT_THAT(results, ElementsAre(DataType::UInt8, DataType::Float));
  }
}

TEST_P(Graphs, AQuantizedSplitBlockHasOneKernelBesideItsConvolutions) {
  const GraphRecipe block = [](GraphBuilder& b) { return std::vector{quantized_split_block(b)}; };
  for (const DataType target : {DataType::Float, DataType::Half}) {
    check(block, 1, target);
    check(block, 1, target, true, true);
    EXPECT_EQ(launch_count(plan_of(block, {target})), 6) << "with a change of layout at each end";
  }
}

TEST_P(Graphs, QuantizingASliceLeavesTheChannelsThatOthersRead) {
  enum class Other : std::uint8_t { Apart, Overlapping, Whole, Unquantized, Rows };
  for (const Other other : {Other::Apart, Other::Overlapping, Other::Whole, Other::Unquantized, Other::Rows}) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      const Quantization coarse{DataType::UInt8, 0.5F, 128};
      const ValueId x = first_conv(b, 13);
      const ValueId part = b.slice(x, 1, 3, 6);
      const std::array others{b.slice(x, 1, 9, 4), b.slice(x, 1, 8, 5), x, part, b.slice(x, 2, 0, 2)};
      return std::vector{rounded(b, part, coarse), others.at(static_cast<int>(other))};
    };
    for (const DataType target : {DataType::Float, DataType::Half}) check(recipe, 1, target);
  }
}

TEST_P(Graphs, APoolingReadsTheBytesOfAQuantizedConvolution) {
  for (const auto& [kind, channels] : {std::pair(PoolingKind::Max, 32), {PoolingKind::Average, 13}}) {
    const GraphRecipe stem = [kind = kind, channels = channels](GraphBuilder& b) {
      const Quantization levels{DataType::Int8, 1.0F / 32, -8};  // An odd zero would round ties the other way.
      const ValueId x =
          quantized_conv(b, quantized_input(b, {2, 16, 7, 9}, {DataType::Int8, 1.0F / 64, 0}), channels, 3);
      return std::vector{b.pool(kind, rounded(b, x, levels), 3, 2)};
    };
    for (const DataType target : {DataType::Float, DataType::Half}) check(stem, 1, target);
    const engine::Plan plan = plan_of(stem, {DataType::Half});
    const auto pools_bytes = [&](const engine::Node& node) {
      return node.op->name() == std::string("Pooling") && plan.graph.values[node.inputs[0]].type == DataType::UInt8;
    };
    EXPECT_TRUE(std::any_of(plan.graph.nodes.begin(), plan.graph.nodes.end(), pools_bytes));
  }
}

TEST_P(Graphs, ATensorIsNotRoundedAgainToItsOwnLevels) {
  using Step = std::function<ValueId(GraphBuilder&, ValueId)>;
  const Quantization levels{DataType::Int8, 1.0F / 64, -8};
  const auto roundings_after = [&](const Step& step, Quantization again) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      return std::vector{b.apply(Function::Abs, {rounded(b, step(b, rounded(b, first_conv(b, 16), levels)), again)})};
    };
    check(recipe, 1, DataType::Float);
    return roundings_in(plan_of(recipe, {DataType::Float}));
  };
  const Step transpose = [](GraphBuilder& b, ValueId x) { return b.permute(x, {0, 3, 2, 1}); };
  EXPECT_EQ(roundings_after(transpose, levels), 1);
  EXPECT_EQ(roundings_after(transpose, {DataType::UInt8, levels.scale, 120}), 1);
  EXPECT_EQ(roundings_after(transpose, {DataType::Int8, levels.scale, 60}), 2) << "it saturates";
  EXPECT_EQ(roundings_after(transpose, {DataType::Int8, 2 * levels.scale, -8}), 2);
  const Step negate = [](GraphBuilder& b, ValueId x) { return b.apply(Function::Divide, x, -2); };
  EXPECT_EQ(roundings_after(negate, {DataType::Int8, levels.scale / 2, 7}), 1);
  EXPECT_EQ(roundings_after(negate, {DataType::Int8, levels.scale / 2, -8}), 2);
  EXPECT_EQ(roundings_after([](GraphBuilder& b, ValueId x) { return b.pool(PoolingKind::Max, x, 3, 1); }, levels), 1);
  EXPECT_EQ(roundings_after([](GraphBuilder& b, ValueId x) { return b.pool(PoolingKind::Sum, x, 3, 1); }, levels), 2);
  EXPECT_EQ(roundings_after([](GraphBuilder& b, ValueId x) { return b.graph.add(Concat(2), {x, x}); }, levels), 1);
  const Step mix = [](GraphBuilder& b, ValueId x) { return b.graph.add(Concat(2), {x, first_conv(b, 16)}); };
  EXPECT_EQ(roundings_after(mix, levels), 2);
}

TEST_P(Graphs, BytesPassThroughATransposeToTheNextConvolution) {
  for (const bool is_shared : {false, true}) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      const Quantization levels{DataType::Int8, 1.0F / 16, -8};
      const ValueId x = b.permute(rounded(b, first_conv(b, 16), levels), {0, 1, 3, 2});
      const ValueId y = quantized_conv(b, rounded(b, x, levels), 8, 1);
      return is_shared ? std::vector{y, x} : std::vector{y};
    };
    for (const DataType target : {DataType::Float, DataType::Half}) check(recipe, 1, target);
    const engine::Plan plan = plan_of(recipe, {DataType::Half});
    EXPECT_EQ(roundings_in(plan), is_shared ? 2 : 1);
    expect_convolutions_take_bytes(plan);
  }
}

TEST_P(Graphs, QuantizedSelfAttentionIsAGemmAndOneMoreKernel) {
  const GraphRecipe recipe = [](GraphBuilder& b) { return std::vector{quantized_self_attention(b, 70)}; };
  for (const DataType target : {DataType::Float, DataType::Half}) {
    check(recipe, 1, target, true, true);
    EXPECT_EQ(launch_count(plan_of(recipe, {target})), target == DataType::Half ? 3 : 2) << "and a copy to floats";
  }
}

TEST_P(Graphs, AQuantizedSoftmaxJoinsItsWeightedSum) {
  const GraphRecipe recipe = [](GraphBuilder& b) {
    const ValueId shares = b.graph.add(Softmax(1, Softmax::Form::Plain), {first_conv(b, 16)});
    return std::vector{quantized_conv(b, rounded(b, shares, {DataType::Int8, 1.0F / 256, -128}), 1, 1)};
  };
  check(recipe, 1, DataType::Float);
  EXPECT_EQ(launch_count(plan_of(recipe, {DataType::Float})), 3) << "with a change of layout first";
}

TEST_P(Graphs, StepsBetweenTwoRoundingsBecomeATable) {
  enum class Form : std::uint8_t { Floats, Signed, Unsigned, WithResidual, OfTwoTensors };
  for (const Form form : {Form::Floats, Form::Signed, Form::Unsigned, Form::WithResidual, Form::OfTwoTensors}) {
    const GraphRecipe recipe = [&](GraphBuilder& b) {
      const Quantization levels{DataType::Int8, 1.0F / 64, form == Form::Signed ? -100.0F : -128.0F};
      const ValueId x = first_conv(b, 16);
      const ValueId other = quantized_input(b, b.shape(x), levels);
      ValueId y = quantized_swish(b, x, {DataType::Int8, 1.0F / 32, 20});
      if (form == Form::OfTwoTensors) y = b.apply(Function::Add, {y, other});
      y = rounded(b, y, levels);
      if (form == Form::WithResidual) y = b.apply(Function::Add, {y, other});
      return std::vector{form == Form::Signed || form == Form::Unsigned ? quantized_conv(b, y, 8, 1) : y};
    };
    for (const DataType target : {DataType::Float, DataType::Half}) check(recipe, 1, target, true, true);
    // Only the sigmoid is in a table, so its input and the sum are rounded as before.
    EXPECT_EQ(roundings_in(plan_of(recipe, {DataType::Half})), form == Form::OfTwoTensors ? 2 : 0);
  }
}

TEST_P(Graphs, FewQuantizedChannelsArePadded) {
  const GraphRecipe recipe = [](GraphBuilder& b) {
    const ValueId x = rounded(b, first_conv(b, 6), {DataType::Int8, 1.0F / 32, 10});
    return std::vector{quantized_conv(b, x, 16, 1)};
  };
  for (const DataType target : {DataType::Float, DataType::Half}) check(recipe, 1, target, true, true);
  const engine::Plan plan = plan_of(recipe, {DataType::Half});
  const auto is_padded = [](const engine::Node& node) {
    const auto* convolution = dynamic_cast<const Convolution*>(node.op.get());
    return convolution != nullptr && convolution->zero_filters == 2;
  };
  EXPECT_TRUE(std::any_of(plan.graph.nodes.begin(), plan.graph.nodes.end(), is_padded));
}

}  // namespace
}  // namespace dnncuda::test
