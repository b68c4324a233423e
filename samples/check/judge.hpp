// Holds a Net on the CUDA backend against the same Net on OpenCV's CPU.
//
// A tolerance on the outputs alone lets stale or ignored input pass. So two different inputs are run, and for each
// image the L2 distance from the CPU's output is divided by the distance between the CPU's outputs for the two.
// The error is the worst such ratio. Where an output is a softmax, which saturates, its logits are judged.
#pragma once

#include <functional>
#include <opencv2/dnn.hpp>
#include <vector>

#include "modules/dnn/capture.hpp"

namespace dnncuda::check {

constexpr double kMostFloatError = 0.001;
constexpr double kMostHalfError = 0.1;

/// One blob for each input of a Net.
using Blobs = std::vector<cv::Mat>;

/// The two must differ in every image of the batch. NaN in an output makes the error infinite.
double network_error(cv::dnn::Net& gpu, cv::dnn::Net& cpu, const Blobs& first, const Blobs& second);

/// A seeded stand-in for a photo: broad patches and fine noise, with a brightness and contrast of its own.
cv::Mat synthetic_blob(const cv::dnn::MatShape& shape, int seed);

void set_inputs(cv::dnn::Net& net, const Blobs& blobs);

/// One setInput and forward of all outputs, from host memory to host memory.
double forward_milliseconds(cv::dnn::Net& net, const Blobs& blobs);

/// The median of up to 100 calls, at least 3, taking about `budget` milliseconds in all.
double median_of(const std::function<double()>& milliseconds, double budget);

}  // namespace dnncuda::check
