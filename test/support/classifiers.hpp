// A small classifier of each well-known family, with the patterns of layers that mark it.
#pragma once

#include <string>
#include <vector>

namespace dnncuda::test {

constexpr int kSide = 32;
constexpr int kClasses = 10;

std::vector<std::string> classifier_families();

/// The bytes of an ONNX file. It takes images of 3 x kSide x kSide, and ends in a softmax.
/// Only squeeze-and-excite, as OpenCV 4.6 imports it, is tied to the declared batch.
std::string small_classifier(const std::string& family, int batch = 1);

}  // namespace dnncuda::test
