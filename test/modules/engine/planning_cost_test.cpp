// Planning takes time and memory in proportion to the graph, whatever its form.
#include <gtest/gtest.h>

#include "layers/ops/concat.hpp"
#include "test/support/graphs.hpp"
#include "test/support/instructions.hpp"

namespace dnncuda::test {
namespace {

using Link = std::function<ValueId(GraphBuilder&, ValueId)>;

/// What takes memory also takes instructions.
std::int64_t instructions_to_plan(const Link& link, int length) {
  GraphBuilder b;
  ValueId x = b.conv(b.input({1, 8, 8, 8}), 8, 1);
  for (int i = 0; i < length; ++i) x = link(b, x);
  b.graph.outputs = {x};
  return instructions_of([&] { make_plan(std::move(b.graph), {DataType::Half}); });
}

TEST(PlanningCost, GrowsLinearlyWithAChain) {
  if (!counts_instructions()) GTEST_SKIP() << kNotCounted;
  const auto transposed = [](GraphBuilder& b, ValueId x) { return b.permute(x, {0, 2, 3, 1}); };
  const std::vector<std::pair<const char*, Link>> links{
      {"transposes", transposed},
      {"reshapes", [](GraphBuilder& b, ValueId x) { return b.reshape(b.reshape(x, {1, 64, 8}), {1, 8, 8, 8}); }},
      {"activations", [](GraphBuilder& b, ValueId x) { return b.apply(Function::Tanh, {x}); }},
      {"both", [&](GraphBuilder& b, ValueId x) { return b.apply(Function::Add, transposed(b, x), 1); }},
      {"norms", [](GraphBuilder& b, ValueId x) { return b.standardized(x, {1}); }},
      {"slices", [](GraphBuilder& b, ValueId x) { return b.slice(b.graph.add(layers::Concat(1), {x, x}), 1, 4, 8); }}};
  for (const auto& [name, link] : links) {
    const std::int64_t few = instructions_to_plan(link, 1000);
    EXPECT_LT(instructions_to_plan(link, 10000), kMostForTenfold * few) << name;
  }
}

}  // namespace
}  // namespace dnncuda::test
