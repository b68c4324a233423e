#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace dnncuda::test {

/// Each fuzzer defines it.
void fuzz(const std::string& bytes);

inline void require(bool holds) {
  if (!holds) std::abort();
}

/// The same file on each call, in the current folder.
inline std::string file_with(const std::string& bytes) {
  std::string name = std::filesystem::read_symlink("/proc/self/exe").filename().string() + ".input";
  std::filesystem::remove(name);
  std::ofstream(name, std::ios::binary) << bytes;
  return name;
}

}  // namespace dnncuda::test

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): each fuzzer is one source file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  dnncuda::test::fuzz({data, data + size});
  return 0;
}
