#pragma once

#include "test/faults/cuda_spy.hpp"
#include "test/modules/dnn/net_fixture.hpp"

namespace dnncuda::test {

class FaultTest : public NetTest {
 protected:
  void TearDown() override { spy::reset(); }

  /// It takes any size. Only cuDNN can run its grouped convolution, and two branches may run side by side.
  static Net small_net() {
    OnnxBuilder b;
    const OnnxBuilder::Tensor x = b.node("Relu", {b.conv(b.input({1, 3, 8, 8}), 16, 3)});
    const OnnxBuilder::Tensor sum = b.node("Add", {b.conv(x, 16, 3, 1, 2), b.node("Sigmoid", {b.conv(x, 16, 1)})});
    return b.load({b.conv(b.node("GlobalAveragePool", {sum}), 8, 1)});
  }

  static Net untuned(Net net) {
    Options options;
    options.tuning = Options::Tuning::None;
    set_options(net, options);
    return on_gpu(net);
  }

  static cv::Mat image(int seed, int height = 8, int width = 8, int batch = 1) {
    return synthetic_blob({batch, 3, height, width}, seed);
  }

  static cv::Mat run(Net& net, const cv::Mat& input) {
    net.setInput(input);
    return net.forward();
  }

  static cv::Mat expected(const cv::Mat& input) {
    Net cpu = small_net();
    return run(cpu, input).clone();
  }

  static testing::AssertionResult works(Net& net, const cv::Mat& input) {
    return is_near(run(net, input), expected(input));
  }

  static bool is_real_gpu() {
    Net net = untuned(small_net());
    run(net, image(0));
    return last_device(net) != "reference executor";
  }

  /// The reference executor is slow, and gets a fiftieth.
  static int rounds(int on_a_gpu) { return is_real_gpu() ? on_a_gpu : on_a_gpu / 50; }

  static auto fails_with(const std::string& pattern) {
    return testing::ThrowsMessage<cv::Exception>(testing::ContainsRegex(pattern));
  }
};

/// For faults of CUDA itself.
class CudaFaultTest : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    if (!IsSkipped() && !HasFailure() && !is_real_gpu()) GTEST_SKIP() << "the reference executor does not call CUDA";
  }
};

}  // namespace dnncuda::test
