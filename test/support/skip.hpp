#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace dnncuda::test {

/// Call it from SetUp(): the test is skipped, or fails under DNNCUDA_REQUIRE_GPU=1.
inline void skip_for_lack_of_gpu(const std::string& why) {
  const char* required = std::getenv("DNNCUDA_REQUIRE_GPU");
  if (required != nullptr && std::string(required) == "1") FAIL() << "DNNCUDA_REQUIRE_GPU is set, but: " << why;
  GTEST_SKIP() << "needs a GPU: " << why;
}

}  // namespace dnncuda::test
