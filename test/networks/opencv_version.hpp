// What the OpenCV under test can import.
#pragma once

#include <opencv2/dnn.hpp>

namespace dnncuda::test {

constexpr int kOpenCvVersion = 100 * CV_VERSION_MAJOR + CV_VERSION_MINOR;

/// Before 4.7, ONNX arithmetic became Scale and Eltwise layers, which broadcast in only a few ways.
constexpr bool kBroadcastsFreely = kOpenCvVersion >= 407;

/// 4.6 takes the sizes of a Split and the axes of a ReduceSum only as attributes, and has no LayerNormalization.
constexpr int kNewestOpset = kOpenCvVersion >= 409 ? 17 : 11;

inline bool is_on_new_engine([[maybe_unused]] const cv::dnn::Net& net) {
#if CV_VERSION_MAJOR >= 5
  return !net.getMainGraph().empty();
#else
  return false;
#endif
}

}  // namespace dnncuda::test
