// dnncuda-run. test/install has the cases that need Python or a second OpenCV.
#include <gmock/gmock.h>

#include "test/support/process.hpp"

namespace dnncuda::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// An installation in a folder with spaces, whose GPU is the reference executor.
class DnncudaRun : public ProcessTest {
 protected:
  void SetUp() override {
    ProcessTest::SetUp();
    fs::copy(build_folder() / "reference", folder() / "lib");
    fs::create_directory(folder() / "bin");
    fs::copy(build_folder() / "bin/dnncuda-run", folder() / "bin");
  }

  Outcome launch(const std::vector<std::string>& arguments) const {
    return run({"DNNCUDA_REQUIRE_GPU=1"}, folder() / "bin/dnncuda-run", arguments);
  }

  const std::string program_ = build_folder() / "bin/ordinary_program";
};

TEST_F(DnncudaRun, TakesOverABinary) {
  const Outcome outcome = launch({program_});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("score 0.333252"));
  EXPECT_EQ(outcome.err, "");
}

TEST_F(DnncudaRun, ForcesAProgramThatNeverAsks) {
  EXPECT_THAT(launch({program_, "--cpu"}).out, HasSubstr("score 0.333333"));
  EXPECT_THAT(launch({"--force=fp16", program_, "--cpu"}).out, HasSubstr("score 0.333252"));
  EXPECT_THAT(launch({"--force", program_}).out, HasSubstr("score 0.333252")) << "the program's own choice stands";
  const Outcome floats = run({no_gpu()}, "dnncuda-run", {"--force", program_, "--cpu"});
  EXPECT_THAT(floats.err, HasSubstr("no usable GPU"));
  EXPECT_THAT(run({"DNNCUDA_FORCE=yes"}, "ordinary_program_linked").err, HasSubstr("must be fp32 or fp16"));
}

TEST_F(DnncudaRun, PassesOnArgumentsAndTheStatus) {
  const Outcome outcome = launch({"--no-check", "sh", "-c", R"(echo "$1"; "$0"; exit 7)", program_, "--help é"});
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.out, testing::StartsWith("--help é\nclass 1 score 0.333252"));
}

TEST_F(DnncudaRun, NamesWhatItWillNotStart) {
  write("notes", "text");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "name a program"},
      {{"--force=int8", program_}, "must be fp32 or fp16"},
      {{"nothing-of-that-name"}, "no program nothing-of-that-name"},
      {{"./notes"}, "not executable"},
      {{"true"}, "does not link a shared OpenCV"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = launch(arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace dnncuda::test
