#pragma once

#include <filesystem>
#include <opencv2/core.hpp>
#include <string>
#include <vector>

namespace dnncuda::classify {

extern const char* const kUsage;

struct Options {
  std::vector<std::filesystem::path> paths;
  std::string model;
  std::string config;
  std::string labels;
  cv::Size size{224, 224};
  /// ImageNet's, for pixels from 0 to 255. Both are in the order of the model's channels.
  cv::Scalar mean{123.675, 116.28, 103.53};
  cv::Scalar scale{1 / 58.395, 1 / 57.12, 1 / 57.375};
  bool bgr = false;
  bool half = false;
  int batch = 32;
  bool help = false;
};

/// Without --model it takes the pretrained classifier that ./run classify has cached, and its sample photo if none is
/// named. Throws BadInput.
Options parse_options(int argc, char** argv);

}  // namespace dnncuda::classify
