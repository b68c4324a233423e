#include "test/networks/pixel_networks.hpp"

#include "test/networks/opencv_version.hpp"
#include "test/support/onnx_builder.hpp"

namespace dnncuda::test {
namespace {

using Attributes = std::vector<OnnxBuilder::Attribute>;
using Ints = OnnxBuilder::Ints;
using Tensor = OnnxBuilder::Tensor;

constexpr int kSegmentClasses = 7;

Tensor input(OnnxBuilder& b, const std::vector<int>& shape) { return b.input({shape.begin(), shape.end()}); }
Tensor norm_relu(OnnxBuilder& b, const Tensor& x) { return b.node("Relu", {b.batch_norm(x)}); }

Tensor unit(OnnxBuilder& b, const Tensor& x, int channels, int size, int stride = 1) {
  return norm_relu(b, b.conv(x, channels, size, stride));
}

/// Its weights are halves from -1 to 1.
Tensor exact_unit(OnnxBuilder& b, const Tensor& x, std::int64_t channels, cv::RNG& random) {
  std::vector<float> filters(channels * x.channels);
  for (float& weight : filters) weight = random.uniform(-2, 3) / 2.0F;
  const Tensor y = b.node("Conv", {x, b.floats({channels, x.channels, 1, 1}, filters)}, {{"kernel_shape", Ints{1, 1}}});
  return {b.node("Relu", {y}).name, channels};
}

/// Features at a quarter, an eighth and a sixteenth of the size.
std::vector<Tensor> backbone(OnnxBuilder& b, const Tensor& image) {
  std::vector<Tensor> stages{b.pool("MaxPool", unit(b, image, 8, 3, 2), 3, 2, 1)};
  for (const int channels : {12, 16}) {
    const Tensor x = unit(b, stages.back(), channels, 3, 2);
    stages.push_back(b.node("Relu", {b.node("Add", {b.batch_norm(b.conv(x, channels, 3)), x})}));
  }
  return stages;
}

}  // namespace

cv::dnn::Net deeplab(const std::vector<int>& shape, SegmentationOutput output) {
  OnnxBuilder b(kNewestOpset);
  const Tensor fine = unit(b, input(b, shape), 8, 3, 2);
  const Tensor coarse = unit(b, fine, 16, 3, 2);
  std::vector<Tensor> pyramid{unit(b, coarse, 8, 1)};
  for (const int rate : {2, 3}) {
    pyramid.push_back(
        norm_relu(b, b.conv(coarse, 8, 3, 1, 1, {{"dilations", Ints(2, rate)}, {"pads", Ints(4, rate)}})));
  }
  const Tensor whole = unit(b, b.node("GlobalAveragePool", {coarse}), 8, 1);
  // Not linear, for which OpenCV 5.0 reads past the end of a single pixel.
  const Tensor sizes = b.integers({shape[0], 8, shape[2] / 4, shape[3] / 4});
  pyramid.push_back(b.node("Resize", {whole, {}, {}, sizes}, {{"mode", std::string("nearest")}}));
  const Tensor context = b.resize(unit(b, b.concat(pyramid), 12, 1), 2, "linear", "align_corners");
  const Tensor logits = b.deconv(unit(b, b.concat({context, fine}), 8, 3), kSegmentClasses, 4, 2);
  if (output == SegmentationOutput::kLogits) return b.load({logits});
  Tensor labels = b.node("ArgMax", {logits}, {{"axis", 1}});
  labels.type = OnnxBuilder::kInt64;
  return b.load({labels});
}

cv::dnn::Net segnet(const std::vector<int>& shape) {
  OnnxBuilder b(kNewestOpset);
  cv::RNG random(7);
  const Attributes window{{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}};
  Tensor x = input(b, shape);
  std::vector<Tensor> indexes;
  for (const int channels : {8, 5}) {
    const std::vector<Tensor> pooled = b.node_with_outputs(2, "MaxPool", {exact_unit(b, x, channels, random)}, window);
    x = pooled[0];
    indexes.push_back(pooled[1]);
  }
  x = unit(b, b.node("MaxUnpool", {unit(b, x, 5, 3), indexes[1]}, window), 8, 3);
  return b.load({b.conv(b.node("MaxUnpool", {x, indexes[0]}, window), kSegmentClasses, 3)});
}

cv::dnn::Net super_resolution(const std::vector<int>& shape) {
  OnnxBuilder b(kNewestOpset);
  const auto reflecting_conv = [&](const Tensor& x, int channels, int size) {
    const int rim = size / 2;
    return b.conv(b.pad(x, "reflect", {0, 0, rim, rim, 0, 0, rim, rim}), channels, size, 1, 1, {{"pads", Ints(4, 0)}});
  };
  const auto doubled = [&](const Tensor& x, int channels, const std::string& mode) {
    const Tensor deep = reflecting_conv(x, 4 * channels, 3);
    return Tensor{b.node("DepthToSpace", {deep}, {{"blocksize", 2}, {"mode", mode}}).name, channels};
  };
  const Tensor image = input(b, shape);
  const Tensor features = b.prelu(reflecting_conv(image, 8, 5));
  const Tensor refined = b.node("Add", {reflecting_conv(b.prelu(reflecting_conv(features, 8, 3)), 8, 3), features});
  const Tensor detail = doubled(b.prelu(doubled(refined, 6, "CRD")), 3, "DCR");
  return b.load({b.clip(b.node("Add", {detail, b.resize(image, 4, "linear", "half_pixel")}), -2, 2)});
}

cv::dnn::Net db_text_detector(const std::vector<int>& shape) {
  OnnxBuilder b(kNewestOpset);
  const auto enlarged = [&](const Tensor& x, float factor) { return b.resize(x, factor, "nearest", "asymmetric"); };
  const std::vector<Tensor> stages = backbone(b, input(b, shape));
  const Tensor coarse = b.conv(stages[2], 16, 1);
  const Tensor middle = b.node("Add", {b.conv(stages[1], 16, 1), enlarged(coarse, 2)});
  const Tensor fine = b.node("Add", {b.conv(stages[0], 16, 1), enlarged(middle, 2)});
  const Tensor fused =
      b.concat({enlarged(b.conv(coarse, 4, 3), 4), enlarged(b.conv(middle, 4, 3), 2), b.conv(fine, 4, 3)});
  const Tensor logits = b.deconv(norm_relu(b, b.deconv(unit(b, fused, 8, 3), 8, 2, 2)), 1, 2, 2);
  return b.load({b.node("Sigmoid", {b.node("Mul", {logits, b.scalar(0.25F)})})});
}

cv::dnn::Net east_text_detector(const std::vector<int>& shape) {
  OnnxBuilder b(kNewestOpset);
  const std::vector<Tensor> stages = backbone(b, input(b, shape));
  Tensor x = stages[2];
  for (const int stage : {1, 0}) {
    x = unit(b, unit(b, b.concat({b.resize(x, 2, "linear", "asymmetric"), stages[stage]}), 8, 1), 8, 3);
  }
  const auto shares = [&](int channels) { return b.node("Sigmoid", {b.conv(x, channels, 1)}); };
  const Tensor score = shares(1);
  const Tensor distances = b.node("Mul", {shares(4), b.scalar(512)});
  const Tensor angle = b.node("Mul", {b.node("Sub", {shares(1), b.scalar(0.5F)}), b.scalar(CV_PI / 2)});
  return b.load({score, b.concat({distances, angle})});
}

}  // namespace dnncuda::test
