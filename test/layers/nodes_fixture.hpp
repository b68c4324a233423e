// Holds a node against its reference. Where a node has several candidates, every one of them is held.
#pragma once

#include <set>

#include "layers/cuda/kernel.hpp"
#include "layers/ops/convolution.hpp"
#include "layers/ops/expression.hpp"
#include "test/support/gpu.hpp"

namespace dnncuda::test {

using namespace layers;
using csl::nn::Window;

enum class Stored : std::uint8_t { RowMajor, ChannelsLast, Sliced, Mixed };

/// What follows a convolution or GEMM: a scale and a bias, a residual, and an activation.
struct Steps {
  bool channel_terms = false;
  bool residual = false;
  std::optional<Function> activation = {};
};

/// DNNCUDA_TEST_ARCHITECTURE=75 or 80 runs the kernels that such a GPU gets, within its shared memory, and 0 those of a
/// machine without NVRTC. DNNCUDA_TEST_BRIEF is for sanitizers: a test then runs each of our own kernels only once.
class GpuNodes : public GpuTest {
 protected:
  /// In both types, and in each way of storing the tensors that the node accepts.
  void check(const Op& op, const std::vector<Dims>& shapes, double low = -2);
  /// An input that the node needs exact may hold what no half does. One with integers has the type `integer_type`.
  void check_values(const Op& op, const std::vector<Array>& inputs, DataType integer_type = DataType::Int64);

  Constant weights(const Dims& shape);
  /// Returns the shapes of the node's inputs.
  std::vector<Dims> add_steps(WeightedOp& op, const Dims& x, const Steps& steps);
  void check_convolution(const Dims& x, std::int64_t outputs, const Window& window, int groups, const Steps& steps);

  static Libraries& libraries();
  static std::optional<csl::jit::Gpu> gpu();
  static bool has_tensor_cores() { return gpu().value_or(csl::jit::Gpu{}).capabilities.tensor_cores; }

  bool tf32_ = false;
  bool exhaustive_ = false;
  /// If set, kernels are planned for so many, so that small tensors take the paths of large ones.
  std::optional<int> multiprocessors_;
  std::vector<Stored> storages_{Stored::RowMajor, Stored::ChannelsLast, Stored::Sliced, Stored::Mixed};
  Random random_;
  std::set<std::string> candidates_run_;

 private:
  struct Case {
    const Op& op;
    const std::vector<Array>& inputs;
    std::vector<DataType> input_types;
    std::vector<TensorType> outputs;
    DataType type;
    std::vector<Array> expected;
  };

  TestTensor allocate(const TensorType& tensor, Needs needs, DataType type, Stored stored);
  /// Returns whether it dropped any.
  bool drop_repeats(const Case& given, std::vector<Candidate>& candidates);
  void check_stored(const Case& given, Stored stored);
  testing::AssertionResult holds(const Case& given, const TestTensor& output, const Array& expected) const;

  std::set<std::string> seen_;
};

inline Window square(int size, int stride = 1, int pad = 0, int dilation = 1) {
  return {{size, size}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

}  // namespace dnncuda::test
