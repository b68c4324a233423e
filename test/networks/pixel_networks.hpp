// Small ONNX networks with seeded weights that give a value for each pixel. They take batch x 3 x height x width.
#pragma once

#include <cstdint>
#include <opencv2/dnn.hpp>
#include <vector>

namespace dnncuda::test {

enum class SegmentationOutput : std::uint8_t { kLogits, kLabels };

/// Like DeepLab: dilated convolutions, image pooling, bilinear resizing and a deconvolution. Sides are multiples of 4.
cv::dnn::Net deeplab(const std::vector<int>& shape, SegmentationOutput output);

/// Like SegNet, which unpools by the indexes of its max pooling. Sides are multiples of 4.
/// Where a maximum lies must not hang on rounding, so for images of quarters from -3 to 3 the encoder is exact in half.
cv::dnn::Net segnet(const std::vector<int>& shape);

/// Like ESPCN and SRResNet: reflected borders, PReLU and DepthToSpace.
cv::dnn::Net super_resolution(const std::vector<int>& shape);

/// Like DBNet: a feature pyramid, and deconvolutions to the probability of text. Sides are multiples of 16.
cv::dnn::Net db_text_detector(const std::vector<int>& shape);

/// Like EAST: a U-shaped merge, to a score and to four distances and an angle. Sides are multiples of 16.
cv::dnn::Net east_text_detector(const std::vector<int>& shape);

}  // namespace dnncuda::test
