#include "test/support/onnx_builder.hpp"

#include <cmath>

#include "dnncuda/csl/descriptor.hpp"

namespace dnncuda::test {
namespace {

using Tensor = OnnxBuilder::Tensor;

constexpr int kFloat = 1;
constexpr int kInt64 = 7;
constexpr int kOpset = 10;  // OpenCV 4.6 reads only the Clip of opsets before 11.

// The field numbers below are those of onnx.proto.

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string number(int field, std::int64_t value) { return varint(field << 3) + varint(value); }

std::string bytes(int field, const std::string& value) { return varint(field << 3 | 2) + varint(value.size()) + value; }

std::string numbers(int field, const OnnxBuilder::Ints& values) {
  std::string encoded;
  for (const std::int64_t value : values) encoded += number(field, value);
  return encoded;
}

std::string encode(const OnnxBuilder::Attribute& attribute) {
  const std::string name = bytes(1, attribute.name);
  if (const auto* value = std::get_if<float>(&attribute.value)) {
    return name + varint(2 << 3 | 5) + std::string(reinterpret_cast<const char*>(value), 4) + number(20, 1);
  }
  if (const auto* value = std::get_if<int>(&attribute.value)) return name + number(3, *value) + number(20, 2);
  if (const auto* value = std::get_if<std::string>(&attribute.value)) return name + bytes(4, *value) + number(20, 3);
  return name + numbers(8, std::get<OnnxBuilder::Ints>(attribute.value)) + number(20, 7);
}

std::string value_info(const std::string& name, const OnnxBuilder::Ints& shape) {
  std::string dims;
  for (const std::int64_t size : shape) dims += bytes(1, number(1, size));
  return bytes(1, name) + bytes(2, bytes(1, number(1, kFloat) + bytes(2, dims)));
}

}  // namespace

Tensor OnnxBuilder::input(const Ints& shape, const std::string& name) {
  graph_ += bytes(11, value_info(name, shape));
  return {name, shape.at(1)};
}

Tensor OnnxBuilder::initializer(const Ints& shape, int type, const void* data, std::size_t size) {
  const std::string name = "constant" + std::to_string(++names_);
  graph_ += bytes(5, numbers(1, shape) + number(2, type) + bytes(8, name) +
                         bytes(9, std::string(static_cast<const char*>(data), size)));
  return {name};
}

Tensor OnnxBuilder::weights(const Ints& shape, double low, double high) {
  std::vector<float> values(csl::element_count(shape));
  for (float& value : values) value = static_cast<float>(random_.uniform(low, high));
  return initializer(shape, kFloat, values.data(), values.size() * sizeof(float));
}

Tensor OnnxBuilder::integers(const Ints& values) {
  return initializer({static_cast<std::int64_t>(values.size())}, kInt64, values.data(), values.size() * 8);
}

Tensor OnnxBuilder::node(const std::string& type, const std::vector<Tensor>& inputs,
                         const std::vector<Attribute>& attributes) {
  const std::string name = type + std::to_string(++names_);
  std::string message;
  for (const Tensor& input : inputs) message += bytes(1, input.name);
  message += bytes(2, name) + bytes(3, name) + bytes(4, type);
  for (const Attribute& attribute : attributes) message += bytes(5, encode(attribute));
  graph_ += bytes(1, message);
  return {name, inputs.at(0).channels};
}

Tensor OnnxBuilder::conv(const Tensor& x, std::int64_t channels, int size, int stride, int groups,
                         std::vector<Attribute> attributes) {
  if (attributes.empty()) attributes.push_back({"pads", Ints(4, size / 2)});
  attributes.insert(attributes.end(),
                    {{"kernel_shape", Ints(2, size)}, {"strides", Ints(2, stride)}, {"group", groups}});
  const std::int64_t depth = x.channels / groups;
  const double bound = std::sqrt(5.0 / static_cast<double>(depth * size * size));
  const Tensor filters = weights({channels, depth, size, size}, -bound, bound);
  return {node("Conv", {x, filters, weights({channels}, -0.2, 0.2)}, attributes).name, channels};
}

Tensor OnnxBuilder::batch_norm(const Tensor& x) {
  return node("BatchNormalization", {x, weights({x.channels}, 0.5, 1.5), weights({x.channels}, -0.3, 0.3),
                                     weights({x.channels}, -0.3, 0.3), weights({x.channels}, 0.5, 2)});
}

Tensor OnnxBuilder::pool(const std::string& type, const Tensor& x, int size, int stride, int pad, int ceil_mode) {
  return node(type, {x},
              {{"kernel_shape", Ints(2, size)},
               {"strides", Ints(2, stride)},
               {"pads", Ints(4, pad)},
               {"ceil_mode", ceil_mode}});
}

Tensor OnnxBuilder::concat(const std::vector<Tensor>& parts) {
  Tensor whole{node("Concat", parts, {{"axis", 1}}).name};
  for (const Tensor& part : parts) whole.channels += part.channels;
  return whole;
}

Tensor OnnxBuilder::dense(const Tensor& x, std::int64_t features, std::int64_t outputs) {
  const double bound = std::sqrt(5.0 / static_cast<double>(features));
  const std::vector<Tensor> inputs{node("Flatten", {x}, {{"axis", 1}}), weights({outputs, features}, -bound, bound),
                                   weights({outputs}, -0.2, 0.2)};
  return {node("Gemm", inputs, {{"transB", 1}}).name, outputs};
}

std::string OnnxBuilder::serialize(const std::vector<Tensor>& outputs) const {
  std::string graph = graph_ + bytes(2, "test");
  for (const Tensor& output : outputs) graph += bytes(12, value_info(output.name, {}));
  return number(1, 5) + bytes(7, graph) + bytes(8, number(2, kOpset));
}

cv::dnn::Net OnnxBuilder::load(const std::vector<Tensor>& outputs) const {
  const std::string model = serialize(outputs);
  return cv::dnn::readNetFromONNX(model.data(), model.size());
}

}  // namespace dnncuda::test
