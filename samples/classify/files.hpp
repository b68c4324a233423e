// Finds and reads photos and labels.
#pragma once

#include <filesystem>
#include <opencv2/core.hpp>
#include <string>
#include <vector>

#include "samples/classify/options.hpp"

namespace dnncuda::classify {

/// Files as they are named, and from folders those with an image's extension, sorted.
std::vector<std::filesystem::path> find_photos(const std::vector<std::filesystem::path>& paths);

/// The photo as the model takes it: three float channels of its size. Throws BadInput with the reason.
cv::Mat read_photo(const std::filesystem::path& path, const Options& options);

/// One to a line, in UTF-8. Blank lines at the end do not count.
std::vector<std::string> read_labels(const std::string& path);

}  // namespace dnncuda::classify
