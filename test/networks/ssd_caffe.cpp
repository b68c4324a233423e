#include "test/networks/protobuf.hpp"
#include "test/networks/seeded_values.hpp"
#include "test/networks/ssd.hpp"

namespace dnncuda::test {
namespace {

using Names = std::vector<std::string>;
using protobuf::bytes;

/// Writes a prototxt and its caffemodel. The field numbers are those of caffe.proto.
class CaffeBuilder {
 public:
  /// Returns the name of the layer's output, which is `top` if it works in place.
  std::string layer(const std::string& type, const Names& bottoms, const std::string& parameters = "",
                    const std::string& blobs = "", const std::string& top = "") {
    const std::string name = type + std::to_string(++names_);
    text += "layer { name: '" + name + "' type: '" + type + "' top: '" + (top.empty() ? name : top) + "' ";
    for (const std::string& bottom : bottoms) text += "bottom: '" + bottom + "' ";
    text += parameters + " }\n";
    if (!blobs.empty()) weights += bytes(100, bytes(1, name) + bytes(2, type) + blobs);
    return top.empty() ? name : top;
  }

  std::string blob(const std::vector<std::int64_t>& shape, double low, double high) {
    return bytes(7,
                 bytes(7, protobuf::numbers(1, shape)) + protobuf::raw(5, uniform_values(random_, shape, low, high)));
  }

  std::string conv(const std::string& x, int depth, int channels, int stride = 1, int dilation = 1) {
    const double bound = weight_bound(9L * depth);
    const std::string filters = blob({channels, depth, 3, 3}, -bound, bound);
    const char* form = "convolution_param { num_output: %d kernel_size: 3 stride: %d pad: %d dilation: %d }";
    return layer("Convolution", {x}, cv::format(form, channels, stride, dilation, dilation),
                 filters + blob({channels}, -0.2, 0.2));
  }

  std::string relu(const std::string& x) { return layer("ReLU", {x}, "", "", x); }

  std::string pool(const std::string& x) {
    return layer("Pooling", {x}, "pooling_param { pool: MAX kernel_size: 2 stride: 2 }");
  }

  std::string flatten(const std::string& x) { return layer("Flatten", {x}, "flatten_param { axis: 1 }"); }

  /// A row for each image, with the channels of each pixel together.
  std::string rows(const std::string& x) {
    return flatten(layer("Permute", {x}, "permute_param { order: 0 order: 2 order: 3 order: 1 }"));
  }

  std::string concat(const Names& parts, int axis) {
    return layer("Concat", parts, cv::format("concat_param { axis: %d }", axis));
  }

  std::string text = "input: 'data'\n";
  std::string weights;

 private:
  int names_ = 0;
  cv::RNG random_{7};
};

cv::dnn::Net load([[maybe_unused]] const CaffeBuilder& b) {
#if CV_VERSION_MAJOR < 5
  return cv::dnn::readNetFromCaffe(b.text.data(), b.text.size(), b.weights.data(), b.weights.size());
#else
  CV_Error(cv::Error::StsNotImplemented, "this OpenCV has no Caffe importer");
#endif
}

}  // namespace

cv::dnn::Net caffe_ssd(const Selection& selection) {
  constexpr int kDepth = 16;
  constexpr int kPriors = 4;
  CaffeBuilder b;
  const std::string fine = b.relu(b.conv(b.pool(b.relu(b.conv("data", 3, 8, 2))), 8, kDepth, 2));
  const std::string middle = b.relu(b.conv(b.pool(fine), kDepth, kDepth, 1, 2));
  const std::string coarse = b.relu(b.conv(middle, kDepth, kDepth, 2));
  const std::string normal = b.layer("Normalize", {fine}, "norm_param { across_spatial: false channel_shared: false }",
                                     b.blob({kDepth}, 3, 5));

  Names offsets;
  Names logits;
  Names priors;
  int size = 8;
  for (const std::string& features : {normal, middle, coarse}) {
    offsets.push_back(b.rows(b.conv(features, kDepth, kPriors * 4)));
    logits.push_back(b.rows(b.conv(features, kDepth, kPriors * kSsdClasses)));
    const char* form =
        "prior_box_param { min_size: %d max_size: %d aspect_ratio: 2 flip: true clip: false offset: 0.5 "
        "variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2 }";
    priors.push_back(b.layer("PriorBox", {features, "data"}, cv::format(form, size, size + 9)));
    size += 9;
  }

  const std::string by_prior = b.layer("Reshape", {b.concat(logits, 1)},
                                       cv::format("reshape_param { shape { dim: 0 dim: -1 dim: %d } }", kSsdClasses));
  const std::string scores = b.flatten(b.layer("Softmax", {by_prior}, "softmax_param { axis: 2 }"));
  const char* form =
      "detection_output_param { num_classes: %d share_location: true background_label_id: 0 code_type: CENTER_SIZE "
      "nms_param { nms_threshold: %f top_k: %d } keep_top_k: %zu confidence_threshold: %f }";
  b.layer("DetectionOutput", {b.concat(offsets, 1), scores, b.concat(priors, 2)},
          cv::format(form, kSsdClasses, selection.most_overlap, kSsdCandidates, selection.most_boxes,
                     selection.least_score));
  return load(b);
}

}  // namespace dnncuda::test
