// Finds and reads photos.
#pragma once

#include <filesystem>
#include <opencv2/core.hpp>
#include <vector>

namespace dnncuda::samples {

/// Files as they are named, and from folders those with an image's extension, sorted.
std::vector<std::filesystem::path> find_photos(const std::vector<std::filesystem::path>& paths);

/// Blue, green and red of 8 bits, with white for what is transparent. Throws BadInput with the reason.
cv::Mat read_photo(const std::filesystem::path& path);

}  // namespace dnncuda::samples
