// fork and exit.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "test/faults/fault_fixture.hpp"

namespace dnncuda::test {
namespace {

class Fork : public FaultTest {
 protected:
  /// The child's exit status, or -1 if it crashed or hung.
  static int in_child(const std::function<void()>& work) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      work();
      std::fflush(nullptr);
      _exit(HasFailure() ? 1 : 0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
};

TEST_F(Fork, TheParentGetsNewAndRightResultsAfterwards) {
  Net net = on_gpu(small_net());
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_TRUE(works(net, image(2 * turn)));
    EXPECT_EQ(in_child([] {}), 0);
    EXPECT_TRUE(works(net, image(2 * turn + 1)));
    EXPECT_EQ(std::system("true"), 0);  // NOLINT(bugprone-command-processor)
  }
  EXPECT_TRUE(works(net, image(7)));
}

TEST_F(Fork, AChildThatUsesTheParentsNetIsToldWhyItCannot) {
  std::optional<Net> net = on_gpu(small_net());
  Net unused = on_gpu(small_net());
  const cv::Mat input = image(0);
  const cv::Mat right = expected(input);
  cv::Mat earlier = run(*net, input);
  const cv::AsyncArray in_flight = net->forwardAsync();
#ifdef __SANITIZE_ADDRESS__
  net->forward();  // Waits for it: a child inherits the locks that other threads hold in ASan's allocator.
#endif
  const auto child = [&] {
    EXPECT_THAT([&] { net->setInput(input); }, fails_with("was forked"));
    EXPECT_THAT([&] { net->forward(); }, fails_with("was forked"));
    EXPECT_THAT([&] { net->forwardAsync(); }, fails_with("was forked"));
    EXPECT_TRUE(is_near(earlier, right));
    EXPECT_THAT(cv::dnn::getAvailableTargets(cv::dnn::DNN_BACKEND_CUDA), testing::IsEmpty());
    EXPECT_THAT([&] { run(unused, input); }, fails_with("would run on the CPU.*was forked"));
    earlier.release();
    net.reset();
  };
  EXPECT_EQ(in_child(child), 0);
  EXPECT_TRUE(works(*net, image(1)));
}

std::optional<Net> global_net;
cv::Mat global_output;

class Exit : public FaultTest {
 protected:
  static void expect_silence(const std::function<void()>& program) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(program(), testing::ExitedWithCode(0), "^$");
  }

  static void start_requests(Net& net) {
    net.setInput(image(0, 64, 64, is_real_gpu() ? 256 : 1));
    static std::vector<cv::AsyncArray> futures(12);
    for (cv::AsyncArray& future : futures) future = net.forwardAsync();
  }
};

TEST_F(Exit, StaticNetsAndOutputsGoQuietly) {
  expect_silence([] {
    static Net later = untuned(small_net());
    static const cv::Mat kOutput = run(later, image(0));
    global_net = untuned(small_net());
    global_output = run(*global_net, image(1));
    std::exit(is_near(kOutput, expected(image(0))) ? 0 : 1);
  });
}

TEST_F(Exit, WithRequestsInFlight) {
  expect_silence([] {
    Net never_destroyed = untuned(small_net());
    start_requests(never_destroyed);
    std::exit(0);
  });
}

TEST_F(Exit, OnAnotherThreadWithRequestsInFlight) {
  expect_silence([] {
    std::thread([] {
      static Net net = untuned(small_net());
      start_requests(net);
      std::exit(0);
    }).join();
  });
}

}  // namespace
}  // namespace dnncuda::test
