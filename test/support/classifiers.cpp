#include "test/support/classifiers.hpp"

#include <map>

#include "test/support/onnx_builder.hpp"

namespace dnncuda::test {
namespace {

using Tensor = OnnxBuilder::Tensor;

Tensor relu(OnnxBuilder& b, const Tensor& x) { return b.node("Relu", {x}); }
Tensor lrn(OnnxBuilder& b, const Tensor& x) { return b.node("LRN", {x}, {{"size", 5}, {"alpha", 0.3F}}); }
Tensor head(OnnxBuilder& b, const Tensor& x) { return b.dense(b.node("GlobalAveragePool", {x}), x.channels, kClasses); }

Tensor alexnet(OnnxBuilder& b, Tensor x) {
  x = b.pool("MaxPool", lrn(b, relu(b, b.conv(x, 16, 7, 2))), 3, 2);
  x = b.pool("MaxPool", lrn(b, relu(b, b.conv(x, 24, 5, 1, 2))), 3, 2);
  return b.dense(relu(b, b.dense(b.pool("AveragePool", x, 1, 1), 24L * 3 * 3, 40)), 40, kClasses);
}

Tensor vgg(OnnxBuilder& b, Tensor x) {
  for (const int channels : {8, 16, 16}) {
    x = b.pool("MaxPool", relu(b, b.conv(relu(b, b.conv(x, channels, 3)), channels, 3)), 2, 2);
  }
  return b.dense(b.node("Dropout", {relu(b, b.dense(x, 16L * 4 * 4, 32))}), 32, kClasses);
}

Tensor googlenet(OnnxBuilder& b, Tensor x) {
  x = lrn(b, b.pool("MaxPool", relu(b, b.conv(x, 16, 7, 2)), 3, 2, 0, 1));
  for (int block = 0; block < 2; ++block) {
    x = b.concat({relu(b, b.conv(x, 8, 1)), relu(b, b.conv(relu(b, b.conv(x, 12, 1)), 16, 3)),
                  relu(b, b.conv(b.pool("MaxPool", x, 3, 1, 1, 1), 8, 1))});
  }
  return head(b, x);
}

Tensor squeezenet(OnnxBuilder& b, Tensor x) {
  x = relu(b, b.conv(x, 16, 3, 2));
  for (const int channels : {8, 13}) {
    const Tensor squeezed = relu(b, b.conv(x, 8, 1));
    x = b.concat({relu(b, b.conv(squeezed, channels, 1)), relu(b, b.conv(squeezed, channels, 3))});
    x = b.pool("MaxPool", x, 3, 2, 0, 1);
  }
  return b.node("Flatten", {b.node("GlobalAveragePool", {relu(b, b.conv(x, kClasses, 1))})}, {{"axis", 1}});
}

Tensor resnet(OnnxBuilder& b, Tensor x) {
  const auto unit = [&](const Tensor& in, int channels, int size, int stride = 1) {
    return b.batch_norm(b.conv(in, channels, size, stride));
  };
  x = b.pool("MaxPool", relu(b, unit(x, 16, 7, 2)), 3, 2, 1);
  x = relu(b, b.node("Add", {unit(relu(b, unit(x, 16, 3)), 16, 3), x}));
  x = relu(b, b.node("Add", {unit(relu(b, unit(relu(b, unit(x, 8, 1)), 8, 3, 2)), 32, 1), unit(x, 32, 1, 2)}));
  return head(b, x);
}

Tensor densenet(OnnxBuilder& b, Tensor x) {
  x = b.conv(x, 16, 7, 2);
  for (int block = 0; block < 2; ++block) {
    std::vector<Tensor> features{b.pool(block == 0 ? "MaxPool" : "AveragePool", x, 2, 2)};
    for (int layer = 0; layer < 3; ++layer) {
      features.push_back(b.conv(relu(b, b.conv(relu(b, b.batch_norm(b.concat(features))), 16, 1)), 8, 3));
    }
    x = b.conv(relu(b, b.batch_norm(b.concat(features))), 16, 1);
  }
  return head(b, x);
}

Tensor mobilenet(OnnxBuilder& b, Tensor x) {
  const auto relu6 = [&](const Tensor& in) { return b.clip(in, 0, 6); };
  x = relu6(b.conv(x, 8, 3, 2));
  for (const int stride : {2, 1}) {
    const Tensor y = b.conv(relu6(b.conv(relu6(b.conv(x, 48, 1)), 48, 3, stride, 48)), 16, 1);
    x = stride == 1 ? b.node("Add", {x, y}) : y;
  }
  return head(b, x);
}

Tensor efficientnet(OnnxBuilder& b, Tensor x) {
  x = b.swish(b.conv(x, 16, 3, 2));
  for (const int stride : {2, 1}) {
    const Tensor wide = b.swish(b.conv(b.swish(b.conv(x, 32, 1)), 32, 5, stride, 32));
    const Tensor gate = b.node("Sigmoid", {b.conv(b.swish(b.conv(b.node("GlobalAveragePool", {wide}), 6, 1)), 32, 1)});
    const Tensor y = b.conv(b.node("Mul", {gate, wide}), 16, 1);
    x = stride == 1 ? b.node("Add", {y, x}) : y;
  }
  return head(b, x);
}

const std::map<std::string, Tensor (*)(OnnxBuilder&, Tensor)>& families() {
  static const std::map<std::string, Tensor (*)(OnnxBuilder&, Tensor)> all{
      {"alexnet", alexnet}, {"vgg", vgg},           {"googlenet", googlenet}, {"squeezenet", squeezenet},
      {"resnet", resnet},   {"densenet", densenet}, {"mobilenet", mobilenet}, {"efficientnet", efficientnet}};
  return all;
}

}  // namespace

std::vector<std::string> classifier_families() {
  std::vector<std::string> names;
  for (const auto& family : families()) names.push_back(family.first);
  return names;
}

std::string small_classifier(const std::string& family, int batch) {
  OnnxBuilder b;
  const Tensor logits = families().at(family)(b, b.input({batch, 3, kSide, kSide}));
  return b.serialize({b.node("Softmax", {logits}, {{"axis", 1}})});
}

}  // namespace dnncuda::test
