// Small SSD detectors with seeded weights. They take images of 3 x kSsdSide x kSsdSide, in a batch of any size.
#pragma once

#include <opencv2/dnn.hpp>

#include "test/networks/detections.hpp"

namespace dnncuda::test {

constexpr int kSsdSide = 40;
/// With the background, which is class 0.
constexpr int kSsdClasses = 4;
/// No fewer than the pairs of a prior box and a class.
constexpr int kSsdCandidates = 2000;

/// In the manner of SSD300 on VGG. It throws on OpenCV 5, which has no Caffe importer.
cv::dnn::Net caffe_ssd(const Selection& selection);

/// In the manner of MobileNet-SSD: frozen weights, and a text graph like those of OpenCV's tf_text_graph_ssd.py.
cv::dnn::Net tensorflow_ssd(const Selection& selection);

}  // namespace dnncuda::test
