// Nets on many threads, beside other users of CUDA.
#include <cuda_runtime_api.h>

#include <atomic>
#include <future>
#include <thread>

#include "test/faults/fault_fixture.hpp"

namespace dnncuda::test {
namespace {

/// Repeats some work on a thread until it is destroyed.
class Background {
 public:
  explicit Background(const std::function<void()>& work)
      : thread_([this, work] {
          do {
            EXPECT_NO_THROW(work());
          } while (!done_);
        }) {}
  ~Background() {
    done_ = true;
    thread_.join();
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

 private:
  std::atomic<bool> done_{false};
  std::thread thread_;
};

/// On the default stream, as a program that has never heard of graphs would.
void use_cuda_elsewhere() {
  void* memory = nullptr;
  void* pinned = nullptr;
  unsigned word = 0;
  ASSERT_EQ(cudaMalloc(&memory, 1 << 20), cudaSuccess);
  EXPECT_EQ(cudaMallocHost(&pinned, 1 << 12), cudaSuccess);
  EXPECT_EQ(cudaMemset(memory, 0x5a, 1 << 20), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(&word, memory, sizeof(word), cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT_EQ(word, 0x5a5a5a5aU);
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(cudaFreeHost(pinned), cudaSuccess);
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

void on_another_thread(const std::function<void()>& work) { std::async(std::launch::async, work).get(); }

using Threads = FaultTest;

TEST_F(Threads, SixteenNetsRunWhileOthersComeAndGo) {
  constexpr int kThreads = 16;
  const int forwards = rounds(1000);
  const bool has_cuda = is_real_gpu();
  Blobs inputs;
  Blobs outputs;
  for (int i = 0; i < 3 * kThreads; ++i) outputs.push_back(expected(inputs.emplace_back(image(i, 8, 8 + i / 12))));

  const Background builder([&] {
    Net net = on_gpu(small_net());
    EXPECT_TRUE(is_near(run(net, inputs[0]), outputs[0]));
  });
  const Background other(
      [&] { has_cuda ? use_cuda_elsewhere() : std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
  std::vector<std::future<int>> right(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    right[thread] = std::async(std::launch::async, [&, thread] {
      Net net = on_gpu(small_net());
      int count = 0;
      for (int turn = 0; turn < forwards; ++turn) {
        const int i = 3 * thread + turn % 3;
        count += is_near(run(net, inputs[i]), outputs[i]) ? 1 : 0;
      }
      return count;
    });
  }
  for (std::future<int>& count : right) EXPECT_EQ(count.get(), forwards);
}

TEST_F(Threads, ANetIsMadeUsedAndDestroyedOnDifferentOnes) {
  std::optional<Net> net;
  cv::Mat output;
  cv::AsyncArray future;
  on_another_thread([&] { net = on_gpu(small_net()); });
  on_another_thread([&] { EXPECT_TRUE(works(*net, image(0))); });
  on_another_thread([&] { net->setInput(image(1)); });
  on_another_thread([&] { output = net->forward(); });
  on_another_thread([&] { future = net->forwardAsync(); });
  on_another_thread([&] { net.reset(); });
  EXPECT_TRUE(is_near(output, expected(image(1))));
  future.get(output);
  EXPECT_TRUE(is_near(output, expected(image(1))));
}

TEST_F(Threads, ADeviceThatDoesNotExistIsNamed) {
  Net net = on_gpu(small_net());
  EXPECT_THAT([&] { set_options(net, {99}); }, fails_with("there is no device 99"));
  EXPECT_TRUE(works(net, image(0)));
}

class CudaThreads : public CudaFaultTest {
 protected:
  static void reset_between_nets() {
    for (int turn = 0; turn < 6; ++turn) {
      ASSERT_EQ(cudaFree(nullptr), cudaSuccess);  // Without a current context, there is nothing to reset.
      ASSERT_EQ(cudaDeviceReset(), cudaSuccess);
      Net net = on_gpu(small_net());
      EXPECT_TRUE(works(net, image(turn)));
    }
  }
};

// A context of the program's own stands for another device, which a machine with one GPU does not have.
TEST_F(CudaThreads, ANetKeepsItsDeviceAndLeavesTheThreadsAlone) {
  const auto current = [] {
    void* context = nullptr;
    spy::in_driver<int(void**)>("cuCtxGetCurrent")(&context);
    return context;
  };
  on_another_thread([&] {
    std::optional<Net> net = on_gpu(small_net());
    set_options(*net, {0});
    cv::Mat kept = run(*net, image(0));
    EXPECT_EQ(current(), nullptr);
    void* own = nullptr;
    ASSERT_EQ(spy::in_driver<int(void**, unsigned, int)>("cuCtxCreate_v2")(&own, 0, 0), 0);
    spy::watched_context = own;
    for (const int side : {8, 9, 9}) EXPECT_TRUE(works(*net, image(side, side)));
    std::vector<double> times;
    net->getPerfProfile(times);
    net->forwardAsync().get(kept);
    kept = run(*net, image(0));
    net.reset();
    kept.release();

    net = on_gpu(small_net());
    EXPECT_TRUE(works(*net, image(1)));
    net.reset();
    EXPECT_EQ(current(), own);
    EXPECT_EQ(spy::calls_in_watched_context, 0);
    cudaFree(nullptr);
    EXPECT_EQ(spy::calls_in_watched_context, 1) << "the spy sees nothing";
    spy::in_driver<int(void*)>("cuCtxDestroy_v2")(own);
  });
}

TEST_F(CudaThreads, AnotherMaySynchronizeTheDeviceWhilePlansAreMade) {
  const Background other([] {
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
  Net net = on_gpu(small_net());
  for (int side = 8; side < 48; ++side) EXPECT_TRUE(works(net, image(side, side)));
}

// In a process of its own: after other tests, too many Nets have come and gone.
TEST_F(CudaThreads, TheDeviceMayBeResetBetweenNets) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((reset_between_nets(), std::exit(HasFailure() ? 1 : 0)), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace dnncuda::test
