// Runs the project's programs as a user would.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

namespace dnncuda::test {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

std::string content_of(const std::filesystem::path& path);

/// The folder with bin/ and lib/.
std::filesystem::path build_folder();

/// Gives each test an empty folder, in which its programs run.
class ProcessTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  const std::filesystem::path& folder() const { return folder_; }
  void write(const std::string& name, const std::string& content) const;
  /// A relative `program` is in bin/. The variables are NAME=value. DNNCUDA_REQUIRE_GPU is unset unless it is among
  /// them.
  Outcome run(const std::vector<std::string>& variables, const std::string& program,
              const std::vector<std::string>& arguments = {}) const;

  static std::string no_gpu() { return "CUDA_VISIBLE_DEVICES="; }
  /// Makes a linked program load the plugin that has the reference executor for a GPU.
  static std::string reference_as_gpu() { return searching(build_folder() / "reference"); }
  static std::string searching(const std::filesystem::path& first);

 private:
  std::filesystem::path folder_;
};

}  // namespace dnncuda::test
