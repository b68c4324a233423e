#include "test/networks/random_graph.hpp"

#include <gtest/gtest-spi.h>

#include "test/modules/dnn/net_fixture.hpp"

namespace dnncuda::test {
namespace {

constexpr int kShards = 6;
constexpr int kSeedsInShard = 50;
constexpr int kSteps = 12;
constexpr int kMostReports = 3;

class RandomGraphs : public NetTest, public testing::WithParamInterface<int> {
 protected:
  /// What expect_match() has against the graph, without failing the test. Empty if nothing.
  static std::string faults_of(const RandomGraph& graph) {
    testing::TestPartResultArray results;
    std::string faults;
    try {
      const testing::ScopedFakeTestPartResultReporter intercept(&results);
      expect_match([&] { return graph.load(); }, graph.input_shapes);
    } catch (const std::exception& error) {
      faults = error.what();
    }
    for (int i = 0; i < results.size(); ++i) faults += results.GetTestPartResult(i).message() + std::string("\n");
    return faults;
  }

  static std::string shortest_failure(int seed, std::string faults) {
    int steps = 1;
    for (; steps < kSteps; ++steps) {
      const std::string earlier = faults_of(random_graph(seed, steps));
      if (earlier.empty()) continue;
      faults = earlier;
      break;
    }
    return cv::format("The shortest failing graph of this seed is random_graph(%d, %d):\n", seed, steps) +
           random_graph(seed, steps).listing + '\n' + faults;
  }
};

TEST_P(RandomGraphs, MatchTheCpu) {
  std::vector<int> failing_seeds;
  for (int seed = GetParam() * kSeedsInShard; seed < (GetParam() + 1) * kSeedsInShard; ++seed) {
    const std::string faults = faults_of(random_graph(seed, kSteps));
    if (faults.empty()) continue;
    if (failing_seeds.size() < kMostReports) ADD_FAILURE() << shortest_failure(seed, faults);
    failing_seeds.push_back(seed);
  }
  EXPECT_THAT(failing_seeds, testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Shard, RandomGraphs, testing::Range(0, kShards));

TEST(RandomGraphGenerator, ExtendsTheGraphOfOneStepFewer) {
  for (int seed = 0; seed < 20; ++seed) {
    const std::string shorter = random_graph(seed, kSteps - 1).listing;
    const RandomGraph graph = random_graph(seed, kSteps);
    EXPECT_THAT(graph.listing, testing::StartsWith(shorter.substr(0, shorter.find("outputs:"))));
    EXPECT_GT(graph.listing.find("outputs:"), shorter.find("outputs:"));
    EXPECT_EQ(graph.model, random_graph(seed, kSteps).model);
  }
}

}  // namespace
}  // namespace dnncuda::test
