// OpenCV forgets the input shapes of Darknet models, and 4.6 those of ONNX models, so they are read from the files.
// An open size is 0, and an unknown shape is empty.
#pragma once

#include <string>
#include <vector>

namespace dnncuda::samples {

/// Of the input named `wanted`, or of the first if that is empty.
std::vector<int> onnx_input_shape(const std::string& model, const std::string& wanted = "");

std::vector<int> darknet_input_shape(const std::string& config);

}  // namespace dnncuda::samples
