// Out of GPU memory, and engines that fail.
#include <cuda_runtime_api.h>

#include <climits>

#include "test/faults/fault_fixture.hpp"

namespace dnncuda::test {
namespace {

constexpr const char* kNeededAndFree = "out of GPU memory: .*needs at least [0-9]+ bytes.* [0-9]+ bytes are free";

class Shortage : public CudaFaultTest {
 protected:
  /// Fails `count` allocations from each of a new Net's in turn. Returns how many forwards threw.
  static int fail_each_allocation(long count, const std::function<Net()>& make) {
    const cv::Mat input = image(0, 12, 12);
    const cv::Mat right = expected(input);
    const std::size_t idle = spy::bytes_in_use();
    int thrown = 0;
    for (long turn = 0;; ++turn) {
      SCOPED_TRACE("from allocation " + std::to_string(turn));
      EXPECT_EQ(spy::bytes_in_use(), idle);
      Net net = make();
      spy::first_failure = spy::allocations + turn;
      spy::last_failure = spy::first_failure + count - 1;
      try {
        EXPECT_TRUE(is_near(run(net, input), right));
      } catch (const cv::Exception& error) {
        EXPECT_EQ(error.code, cv::Error::StsNoMem);
        EXPECT_THAT(error.err, testing::ContainsRegex(kNeededAndFree));
        ++thrown;
      }
      spy::reset();
      if (spy::allocations <= spy::first_failure) {
        EXPECT_GT(turn, 5) << "the spy sees too few allocations";
        return thrown;
      }
      EXPECT_TRUE(works(net, image(1)));
    }
  }
};

TEST_F(Shortage, OneFailedAllocationIsGotOver) {
  EXPECT_EQ(fail_each_allocation(1, [] { return on_gpu(small_net()); }), 0);
}

TEST_F(Shortage, ALastingOneIsNamedWhereverItStarts) {
  EXPECT_GT(fail_each_allocation(INT_MAX, [] { return untuned(small_net()); }), 5);
}

TEST_F(Shortage, WhileTuning) {
  // Each Net has a limit that no cache has seen, and so tunes anew.
  std::size_t limit = (std::size_t{1} << 32) + cv::getTickCount() % (1 << 30);
  const auto make = [&] {
    Net net = on_gpu(small_net());
    set_options(net, {-1, false, Options::Tuning::Timed, ++limit});
    return net;
  };
  EXPECT_GT(fail_each_allocation(INT_MAX, make), 5);
}

TEST_F(Shortage, CachedPlansAreGivenUpFirst) {
  const cv::Mat large = image(0, 512, 512);
  const std::size_t idle = spy::bytes_in_use();
  Net net = untuned(small_net());
  run(net, large);
  spy::byte_limit = idle + (spy::bytes_in_use() - idle) * 3 / 2;
  for (const int height : {511, 510, 512}) EXPECT_TRUE(works(net, image(height, height, 512)));
  EXPECT_THAT([&] { run(net, image(0, 1024, 1024)); }, fails_with(kNeededAndFree));
  EXPECT_TRUE(works(net, image(1)));
}

TEST_F(Shortage, OnAGpuThatIsReallyFull) {
  Net net = on_gpu(small_net());
  EXPECT_TRUE(works(net, image(0)));
  std::vector<std::shared_ptr<void>> ballast;
  for (std::size_t bytes = std::size_t{1} << 30; bytes >= 1 << 20; bytes /= 4) {
    for (void* memory = nullptr; cudaMalloc(&memory, bytes) == cudaSuccess;) ballast.emplace_back(memory, cudaFree);
  }
  cudaGetLastError();
  EXPECT_THAT([&] { run(net, image(1, 512, 512, 8)); }, fails_with(kNeededAndFree));
  Net late = on_gpu(classifier("resnet"));
  EXPECT_THAT([&] { run(late, image(1, kSide, kSide, 4096)); }, fails_with("out of GPU memory"));
  ballast.erase(ballast.begin());
  EXPECT_THAT([&] { run(net, image(1, 1024, 1024, 16)); }, fails_with(kNeededAndFree));
  EXPECT_TRUE(works(net, image(2, 64, 64)));
  EXPECT_NO_THROW(run(late, image(1, kSide, kSide)));
}

using FailingEngine = CudaFaultTest;

TEST_F(FailingEngine, GivesWayToTheNext) {
  // Timed or not, and remembered as the winner or not.
  for (const int turn : {0, 1, 2}) {
    const int failures = spy::engine_failures;
    spy::break_engines(1);
    Net net = turn == 0 ? untuned(small_net()) : on_gpu(small_net());
    EXPECT_TRUE(works(net, image(turn, 17, 19)));
    EXPECT_GT(spy::engine_failures, failures);
  }
}

TEST_F(FailingEngine, TheLastOneIsAnError) {
  spy::break_engines(INT_MAX);
  Net net = on_gpu(small_net());
  EXPECT_THAT([&] { run(net, image(0)); }, fails_with("cannot run convolution, groups 2"));
  spy::reset();
  EXPECT_TRUE(works(net, image(0)));
}

}  // namespace
}  // namespace dnncuda::test
