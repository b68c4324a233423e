#include <sys/mman.h>

#include <chrono>

#include "test/faults/fault_fixture.hpp"

namespace dnncuda::test {
namespace {

class BadInput : public FaultTest {
 protected:
  void expect_quick_refusal(const std::function<void()>& call, const std::string& cause) {
    EXPECT_TRUE(works(net_, image(0)));
    const auto start = std::chrono::steady_clock::now();
    EXPECT_THAT(call, fails_with(cause));
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(2)) << cause;
    EXPECT_TRUE(works(net_, image(1))) << "after: " << cause;
  }

  Net net_ = on_gpu(small_net());
};

TEST_F(BadInput, WrongChannelsOrRank) {
  for (const std::vector<int>& shape :
       Shapes{{1, 4, 8, 8}, {1, 1, 8, 8}, {3, 8, 8}, {8, 8}, {1, 3, 8}, {1, 3, 8, 8, 2}}) {
    expect_quick_refusal([&] { run(net_, synthetic_blob(shape, 0)); }, csl::to_string({shape.begin(), shape.end()}));
  }
}

TEST_F(BadInput, EmptyMissingOrUnknown) {
  EXPECT_THAT([&] { net_.forward(); }, fails_with("\"image\" has not been set"));
  expect_quick_refusal([&] { run(net_, cv::Mat()); }, "empty");
  expect_quick_refusal([&] { run(net_, cv::Mat(std::vector<int>{0, 3, 8, 8}, CV_32F)); }, "empty");
  expect_quick_refusal([&] { net_.forward("nothing"); }, "no layer named \"nothing\"");
}

TEST_F(BadInput, AbsurdSizes) {
  // Address space alone. Reading it would crash.
  const std::size_t bytes = std::size_t{12} << 36;
  void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const cv::Mat huge(std::vector<int>{1, 3, 1 << 18, 1 << 18}, CV_32F, memory);
  expect_quick_refusal([&] { run(net_, huge); }, "1x3x262144x262144 needs 824633720832 bytes");
  munmap(memory, bytes);
  expect_quick_refusal([&] { output_shapes(net_, {{1 << 30, 4, 1 << 30, 1}}); }, "needs [0-9]+ bytes");
  expect_quick_refusal([&] { output_shapes(net_, {{1 << 30, 3, 1 << 30, 1 << 30}}); }, "too large");
  expect_quick_refusal([&] { output_shapes(net_, {{1, 3, -8, 8}}); }, "negative");
}

TEST_F(BadInput, ASmallInputThatMakesAnAbsurdTensor) {
  OnnxBuilder b;
  const OnnxBuilder::Tensor x = b.conv(b.conv(b.input({1, 3, 8, 8}), 1 << 15, 1), 8, 1);
  Net net = untuned(b.load({b.node("GlobalAveragePool", {x})}));
  EXPECT_THAT([&] { run(net, image(0, 2048, 2048)); }, fails_with("out of GPU memory.*needs at least [0-9]{12} bytes"));
  EXPECT_TRUE(cv::checkRange(run(net, image(0, 1, 1))));
}

TEST_F(BadInput, NanStaysInItsImage) {
  constexpr int kBatch = 3;
  const cv::Mat clean = image(0, kSide, kSide, kBatch);
  for (const std::string& family : classifier_families()) {
    for (const int target : {cv::dnn::DNN_TARGET_CUDA, cv::dnn::DNN_TARGET_CUDA_FP16}) {
      SCOPED_TRACE(family + " on target " + std::to_string(target));
      Net net = on_gpu(classifier(family, kBatch), target);
      const cv::Mat right = run(net, clean);
      for (const float poison : {NAN, INFINITY}) {
        cv::Mat spoilt = clean.clone();
        std::fill_n(spoilt.ptr<float>(1), 3 * kSide * kSide, poison);
        const cv::Mat output = run(net, spoilt);
        const auto is_same = [&](int row) {
          return std::equal(right.ptr<float>(row), right.ptr<float>(row) + kClasses, output.ptr<float>(row));
        };
        EXPECT_TRUE(is_same(0) && !is_same(1) && is_same(2));
      }
      EXPECT_EQ(cv::norm(run(net, clean), right), 0) << "it has stayed in the Net";
    }
  }
}

}  // namespace
}  // namespace dnncuda::test
