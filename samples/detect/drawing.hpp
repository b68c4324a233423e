#pragma once

#include <opencv2/core.hpp>
#include <string>
#include <vector>

#include "samples/detect/detector.hpp"

namespace dnncuda::detect {

/// Frames each object in the colour of its class, and tags it with its name and score. Later tags give way.
void draw_objects(cv::Mat& photo, const std::vector<Object>& objects, const std::vector<std::string>& labels);

}  // namespace dnncuda::detect
