// Cost in instructions, as Callgrind counts them. Time cannot show how a cost grows: a large job leaves the CPU's cache
// where a small one does not, and how much that costs depends on what else the machine runs.
#pragma once

#include <cstdint>
#include <functional>

namespace dnncuda::test {

/// Ten times the work may take this many times the instructions. Quadratic work would take a hundred.
constexpr int kMostForTenfold = 12;

constexpr const char* kNotCounted = "it needs Valgrind, and to be started by CTest";

/// Whether this process runs under Callgrind, as `COUNTED` in test/CMakeLists.txt starts it.
bool counts_instructions();

std::int64_t instructions_of(const std::function<void()>& work);

}  // namespace dnncuda::test
