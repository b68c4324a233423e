// The classifier that ./run fetches, on real photos.
#include <gmock/gmock.h>

#include <opencv2/dnn.hpp>

#include "test/support/process.hpp"
#include "test/support/skip.hpp"

namespace dnncuda::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::HasSubstr;

class Pretrained : public ProcessTest {
 protected:
  void SetUp() override {
    ProcessTest::SetUp();
    on_cpu_ = run({no_gpu()}, "classify");
    if (on_cpu_.err.find("./run classify") != std::string::npos) GTEST_SKIP() << "./run has not fetched the classifier";
  }

  static std::string top_label(const Outcome& outcome) {
    const std::size_t start = outcome.out.find("%  ");
    return start == std::string::npos ? outcome.err
                                      : outcome.out.substr(start + 3, outcome.out.find('\n', start) - start - 3);
  }

  /// On both targets, with the CPU's top label.
  void expect_label(const std::vector<std::string>& variables, std::vector<std::string> photo, const char* pattern) {
    const std::string on_cpu = top_label(run({no_gpu()}, "classify", photo));
    EXPECT_THAT(on_cpu, ContainsRegex(pattern));
    for (const char* type : {"(fp32", "(fp16"}) {
      const Outcome outcome = run(variables, "classify", photo);
      EXPECT_EQ(top_label(outcome), on_cpu);
      EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr(type), testing::Not(HasSubstr("CPU"))));
      photo.emplace_back("--fp16");
    }
  }

  Outcome on_cpu_;
};

TEST_F(Pretrained, NamesItsSamplePhotoOnTheCpu) {
  EXPECT_EQ(on_cpu_.status, 0);
  EXPECT_THAT(top_label(on_cpu_), ContainsRegex("cat|tabby"));
}

TEST_F(Pretrained, NamesItThroughTheReferenceExecutor) { expect_label({reference_as_gpu()}, {}, "cat|tabby"); }

class GpuPretrained : public Pretrained {
  void SetUp() override {
    Pretrained::SetUp();
    if (cv::dnn::getAvailableTargets(cv::dnn::DNN_BACKEND_CUDA).empty()) skip_for_lack_of_gpu("no CUDA target");
  }
};

TEST_F(GpuPretrained, NamesACatAndAnEagle) {
  const fs::path images = DNNCUDA_PHOTOS;
  if (!fs::exists(images)) GTEST_SKIP() << "there are no photos in " << images;
  expect_label({"DNNCUDA_REQUIRE_GPU=1"}, {images / "cat.jpg"}, "cat|tabby");
  expect_label({"DNNCUDA_REQUIRE_GPU=1"}, {images / "eagle.jpg"}, "eagle|kite");
}

TEST_F(GpuPretrained, NamesItsSamplePhoto) { expect_label({"DNNCUDA_REQUIRE_GPU=1"}, {}, "cat|tabby"); }

}  // namespace
}  // namespace dnncuda::test
