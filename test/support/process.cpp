#include "test/support/process.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

namespace dnncuda::test {
namespace {

namespace fs = std::filesystem;

std::string shell_word(const std::string& word) {
  std::string result = " '";
  for (const char c : word) result += c == '\'' ? "'\\''" : std::string(1, c);
  return result + "'";
}

}  // namespace

std::string content_of(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

fs::path build_folder() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

void ProcessTest::SetUp() {
  std::string pattern = fs::temp_directory_path() / "dnncuda test é XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  folder_ = pattern;
}

void ProcessTest::TearDown() { fs::remove_all(folder_); }

void ProcessTest::write(const std::string& name, const std::string& content) const {
  fs::create_directories((folder_ / name).parent_path());
  std::ofstream(folder_ / name, std::ios::binary) << content;
}

Outcome ProcessTest::run(const std::vector<std::string>& variables, const std::string& program,
                         const std::vector<std::string>& arguments) const {
  std::string command = "cd" + shell_word(folder_) + " && env -u DNNCUDA_REQUIRE_GPU";
  for (const std::string& variable : variables) command += shell_word(variable);
  command += shell_word(build_folder() / "bin" / program);
  for (const std::string& argument : arguments) command += shell_word(argument);
  // NOLINTNEXTLINE(bugprone-command-processor): every word is quoted.
  const int status = std::system((command + " >.out 2>.err").c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, content_of(folder_ / ".out"), content_of(folder_ / ".err")};
}

std::string ProcessTest::searching(const fs::path& first) {
  const char* others = std::getenv("LD_LIBRARY_PATH");
  return "LD_LIBRARY_PATH=" + first.string() + (others != nullptr ? ":" + std::string(others) : "");
}

}  // namespace dnncuda::test
