#include "test/networks/growing_graph.hpp"

#include <algorithm>

#include "test/networks/opencv_version.hpp"

namespace dnncuda::test {

using Ints = OnnxBuilder::Ints;

// Neighbouring seeds would start cv::RNG with like numbers, so they are spread out.
GrowingGraph::GrowingGraph(int seed)
    : dice_(0x9e3779b97f4a7c15ULL * static_cast<unsigned>(seed + 1)), onnx_(kNewestOpset, dice_.next()) {}

int GrowingGraph::between(std::int64_t low, std::int64_t high) {
  return dice_.uniform(static_cast<int>(low), static_cast<int>(high) + 1);
}

bool GrowingGraph::fits(const Ints& shape) {
  const std::int64_t values = shape[1] * shape[2] * shape[3];
  return std::min(shape[2], shape[3]) >= 3 && std::max(shape[2], shape[3]) <= 24 && shape[1] <= 48 && values >= 27 &&
         values <= 2400;
}

Image GrowingGraph::add_input(const Ints& shape) {
  const Image image{onnx_.input(shape, "input" + std::to_string(entries_.size())), shape};
  entries_.push_back({image, true});
  return image;
}

Image GrowingGraph::offer(const OnnxBuilder::Tensor& tensor, const Ints& shape, Role role) {
  const Image image{{tensor.name, shape.at(1)}, shape, role};
  // OpenCV 5.0 fuses a swish even if its gate is an output, which is then lost.
  const bool always_output = one_in(8) && (role != Role::kGate || kOpenCvVersion < 500);
  entries_.push_back({image, false, always_output});
  return image;
}

Image GrowingGraph::read(const Image& image) {
  for (Entry& entry : entries_) entry.is_read |= entry.image.name == image.name;
  return image;
}

Image GrowingGraph::any_image() {
  return entries_[one_in(2) ? entries_.size() - 1 : between(1, entries_.size()) - 1].image;
}

Image GrowingGraph::another_image(const Image& fallback, const std::function<bool(const Image&)>& suits) {
  std::vector<Image> images;
  for (const Entry& entry : entries_) {
    if (entry.image.name != fallback.name && suits(entry.image)) images.push_back(entry.image);
  }
  return images.empty() ? fallback : images[between(1, images.size()) - 1];
}

RandomGraph GrowingGraph::finish() const {
  RandomGraph graph{"", {}, onnx_.listing() + "outputs:"};
  std::vector<OnnxBuilder::Tensor> outputs;
  for (const Entry& entry : entries_) {
    if (entry.is_input) {
      graph.input_shapes.emplace_back(entry.image.shape.begin(), entry.image.shape.end());
    } else if (entry.always_output || !entry.is_read) {
      outputs.push_back(entry.image);
      graph.listing += ' ' + entry.image.name;
    }
  }
  graph.model = onnx_.serialize(outputs);
  return graph;
}

}  // namespace dnncuda::test
