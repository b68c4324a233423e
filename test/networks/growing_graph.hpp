// A random graph while it is built: the tensors that later steps may read, and the dice.
#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include "test/networks/random_graph.hpp"
#include "test/support/onnx_builder.hpp"

namespace dnncuda::test {

/// What made a tensor, as far as that steers the graph around the faults of OpenCV's CPU.
enum class Role : std::uint8_t {
  kPlain,
  kActivation,
  /// The sigmoid of a swish.
  kGate
};

/// A tensor of batch x channels x height x width.
struct Image : OnnxBuilder::Tensor {
  OnnxBuilder::Ints shape;
  Role role = Role::kPlain;
};

class GrowingGraph {
 public:
  explicit GrowingGraph(int seed);

  OnnxBuilder& onnx() { return onnx_; }

  /// Both ends are included. Never roll twice among the arguments of a call: their order is the compiler's choice.
  int between(std::int64_t low, std::int64_t high);
  bool one_in(int times) { return between(1, times) == 1; }
  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[between(1, values.size()) - 1];
  }
  /// Odd as often as a multiple of 8.
  int channel_count() { return one_of({3, 4, 5, 7, 8, 8, 8, 11, 12, 13, 16, 16}); }

  /// Whether an image of this shape is cheap to run, and large enough that two inputs cannot agree on it by chance.
  static bool fits(const OnnxBuilder::Ints& shape);

  Image add_input(const OnnxBuilder::Ints& shape);
  /// Offers a tensor to later steps. It is an output until read() is called for it, and by chance after that too.
  Image offer(const OnnxBuilder::Tensor& tensor, const OnnxBuilder::Ints& shape, Role role = Role::kPlain);
  Image read(const Image& image);
  /// Often the newest, so that chains form.
  Image any_image();
  /// One of those that `suits`, which `fallback` must be among. It is chosen only if there is no other.
  Image another_image(const Image& fallback, const std::function<bool(const Image&)>& suits);

  RandomGraph finish() const;

 private:
  struct Entry {
    Image image;
    bool is_input = false;
    bool always_output = false;
    bool is_read = false;
  };

  cv::RNG dice_;
  OnnxBuilder onnx_;
  std::vector<Entry> entries_;
};

}  // namespace dnncuda::test
