// From a photo to the objects in it, by an ordinary cv::dnn::Net.
#pragma once

#include <opencv2/dnn.hpp>
#include <vector>

#include "samples/detect/options.hpp"

namespace dnncuda::detect {

struct Object {
  int label;
  float score;
  /// In the photo's pixels, and inside it.
  cv::Rect2d box;
};

class Detector {
 public:
  /// Runs the network once. Throws BadInput if it does not take the size, or is no detector of the options' family.
  explicit Detector(Options options);

  /// The best come first. Throws BadInput if the network's output is not finite.
  std::vector<Object> detect(const cv::Mat& photo);

  int classes() const { return classes_; }
  const cv::dnn::Net& net() const { return net_; }
  double first_forward_milliseconds() const { return first_forward_; }
  /// Of the later forwards, from host memory to host memory.
  double mean_milliseconds() const { return clock_.getAvgTimeMilli(); }

 private:
  /// A row for each candidate: its centre, width and height in the pixels of `image`, then a score for each class.
  cv::Mat candidates(const cv::Mat& image);

  Options options_;
  cv::dnn::Net net_;
  int classes_ = 0;
  cv::TickMeter clock_;
  double first_forward_ = 0;
};

}  // namespace dnncuda::detect
