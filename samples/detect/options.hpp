#pragma once

#include <cstdint>
#include <filesystem>
#include <opencv2/core.hpp>
#include <string>
#include <vector>

namespace dnncuda::detect {

extern const char* const kUsage;

enum class Family : std::uint8_t { kDarknet, kYoloV8 };

struct Options {
  std::vector<std::filesystem::path> paths;
  std::filesystem::path out = "detections";
  Family family = Family::kYoloV8;
  std::string model;
  std::string config;
  std::string labels;
  cv::Size size;
  float least_score = 0.25F;
  float most_overlap = 0.45F;
  bool half = false;
  bool help = false;
};

/// The family, and the size if none is given, follow from the model's files. Throws BadInput.
Options parse_options(int argc, char** argv);

}  // namespace dnncuda::detect
