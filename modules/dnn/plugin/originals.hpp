// OpenCV's own definitions of the functions that the plugin takes over.
#pragma once

#include <opencv2/dnn.hpp>
#include <utility>
#include <vector>

namespace dnncuda::dnn {

/// A member function is called as a free one whose first argument is the Net.
struct Originals {
  using Net = cv::dnn::Net;
  using Names = std::vector<cv::String>;

  void (*set_backend)(Net*, int);
  void (*set_target)(Net*, int);
  void (*set_input)(Net*, cv::InputArray, const cv::String&, double, const cv::Scalar&);
  cv::Mat (*forward)(Net*, const cv::String&);
  void (*forward_layer)(Net*, cv::OutputArrayOfArrays, const cv::String&);
  void (*forward_names)(Net*, cv::OutputArrayOfArrays, const Names&);
  void (*forward_layers)(Net*, std::vector<std::vector<cv::Mat>>&, const Names&);
  cv::AsyncArray (*forward_async)(Net*, const cv::String&);
  std::vector<cv::dnn::Target> (*available_targets)(cv::dnn::Backend);
  std::vector<std::pair<cv::dnn::Backend, cv::dnn::Target>> (*available_backends)();
};

const Originals& originals();

}  // namespace dnncuda::dnn
