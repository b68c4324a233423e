// Writes small ONNX models with seeded weights, so that tests meet the layers that each OpenCV's importer really makes.
// It encodes the few protobuf messages itself: a protobuf library would clash with the one inside OpenCV.
#pragma once

#include <cstdint>
#include <opencv2/dnn.hpp>
#include <string>
#include <variant>
#include <vector>

namespace dnncuda::test {

class OnnxBuilder {
 public:
  using Ints = std::vector<std::int64_t>;
  struct Attribute {
    std::string name;
    std::variant<int, float, Ints, std::string> value;
  };
  /// A value of the graph. `channels` is kept up to date by the layers below, not by node().
  struct Tensor {
    std::string name;
    std::int64_t channels = 0;
  };

  Tensor input(const Ints& shape, const std::string& name = "image");
  Tensor weights(const Ints& shape, double low, double high);
  Tensor integers(const Ints& values);
  Tensor node(const std::string& type, const std::vector<Tensor>& inputs,
              const std::vector<Attribute>& attributes = {});

  /// Padded to keep the size at a stride of 1, unless `attributes` says otherwise.
  Tensor conv(const Tensor& x, std::int64_t channels, int size, int stride = 1, int groups = 1,
              std::vector<Attribute> attributes = {});
  Tensor batch_norm(const Tensor& x);
  Tensor pool(const std::string& type, const Tensor& x, int size, int stride, int pad = 0, int ceil_mode = 0);
  Tensor concat(const std::vector<Tensor>& parts);
  /// Flattens x, which then has `features` columns.
  Tensor dense(const Tensor& x, std::int64_t features, std::int64_t outputs);

  std::string serialize(const std::vector<Tensor>& outputs) const;
  cv::dnn::Net load(const std::vector<Tensor>& outputs) const;

 private:
  Tensor initializer(const Ints& shape, int type, const void* data, std::size_t bytes);

  std::string graph_;
  int names_ = 0;
  cv::RNG random_{7};
};

}  // namespace dnncuda::test
