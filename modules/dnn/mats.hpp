// Between cv::Mat and the engine's shapes and memory.
#pragma once

#include <memory>
#include <opencv2/dnn.hpp>

#include "layers/op.hpp"

namespace dnncuda::dnn {

inline csl::Dims to_dims(const cv::dnn::MatShape& shape) { return {shape.begin(), shape.end()}; }
inline cv::dnn::MatShape to_shape(const csl::Dims& dims) { return {dims.begin(), dims.end()}; }
inline cv::dnn::MatShape shape_of(const cv::Mat& mat) { return {mat.size.p, mat.size.p + mat.dims}; }

/// Shares the Mat's memory if it is dense float already.
layers::Constant to_constant(const cv::Mat& mat, const csl::Dims& shape);
std::vector<float> to_floats(const cv::Mat& mat);

/// A float Mat over `memory`, which is released with the last Mat that refers to it.
cv::Mat mat_owning(const cv::dnn::MatShape& shape, std::shared_ptr<void> memory);
/// The memory of a Mat that mat_owning() made, and null for any other.
void* owned_memory(const cv::Mat& mat);

}  // namespace dnncuda::dnn
