// Photos for programs that do not link OpenCV's imgcodecs.
#pragma once

#include <fstream>
#include <opencv2/core.hpp>
#include <stdexcept>
#include <string>

namespace dnncuda::test {

/// Red comes first.
inline cv::Mat read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  cv::Size size;
  int most = 0;
  if (!(file >> magic >> size.width >> size.height >> most) || magic != "P6" || most != 255 || size.empty()) {
    throw std::runtime_error(path + " is not a binary PPM file of 8 bits without comments");
  }
  cv::Mat photo(size, CV_8UC3);
  if (!file.ignore().read(photo.ptr<char>(), static_cast<std::streamsize>(photo.total() * 3))) {
    throw std::runtime_error(path + " is cut short");
  }
  return photo;
}

}  // namespace dnncuda::test
