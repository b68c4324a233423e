#include "test/support/instructions.hpp"

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>

/// Callgrind clears its count on entry, and appends it to its file on return.
extern "C" [[gnu::noinline]] void dnncuda_counted(const std::function<void()>& work) { work(); }

namespace dnncuda::test {
namespace {

const char* counts_path() { return std::getenv("DNNCUDA_TEST_COUNTS"); }

}  // namespace

bool counts_instructions() { return counts_path() != nullptr; }

std::int64_t instructions_of(const std::function<void()>& work) {
  dnncuda_counted(work);
  std::ifstream file(counts_path());
  std::int64_t last = 0;
  for (std::string word; file >> word;) {
    if (word == "totals:") file >> last;
  }
  if (last == 0) throw std::runtime_error(std::string("Callgrind wrote no count to ") + counts_path());
  return last;
}

}  // namespace dnncuda::test
