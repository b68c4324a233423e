// Everything that the plugin assumes of OpenCV beyond its public headers.
#pragma once

#include <opencv2/dnn.hpp>
#include <string>
#include <vector>

namespace dnncuda::dnn {

/// One output of one layer. Layer 0 stands for the Net's inputs.
struct Pin {
  int layer;
  int output;

  friend bool operator==(Pin a, Pin b) { return a.layer == b.layer && a.output == b.output; }
};

/// The first members of OpenCV's private LayerData.
struct LayerRecord {
  int id;
  cv::String name;
  cv::String type;
  int depth;
  cv::dnn::LayerParams params;
  std::vector<Pin> inputs;
};

/// The members that OpenCV's private DataLayer adds to Layer.
struct InputRecord {
  std::vector<cv::String> names;
  std::vector<cv::dnn::MatShape> declared_shapes;
  std::vector<double> scales;
  std::vector<cv::Scalar> means;
  std::vector<cv::Mat> data;
};

/// Both live as long as the Net. Call them only once check_private_abi() has passed.
const LayerRecord& layer_record(const cv::dnn::Net& net, int id);
const InputRecord& input_record(const cv::dnn::Net& net);

/// Holds the assumptions against the public API on a tiny Net, once. Throws, naming the one that fails.
void check_private_abi();

/// The symbol of something in OpenCV's versioned dnn namespace, from the part of it that follows the namespace.
std::string mangled_name(const char* qualifiers, const char* rest);

}  // namespace dnncuda::dnn
