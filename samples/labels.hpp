#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace dnncuda::samples {

/// One to a line, in UTF-8. Blank lines at the end do not count. Throws BadInput.
std::vector<std::string> read_labels(const std::string& path);

/// Throws BadInput, with both numbers, if they differ.
void check_label_count(const std::string& path, std::size_t lines, int classes);

}  // namespace dnncuda::samples
