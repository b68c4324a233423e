#include "test/layers/nodes_fixture.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "csl/jit/compile_queue.hpp"
#include "test/reference/nodes.hpp"

namespace dnncuda::test {

Libraries& GpuNodes::libraries() {
  static Libraries& shared = *new Libraries;
  return shared;
}

std::optional<csl::jit::Gpu> GpuNodes::gpu() {
  const char* wanted = std::getenv("DNNCUDA_TEST_ARCHITECTURE");
  if (wanted == nullptr) return csl::jit::Gpu::of_device(csl::current_device());
  const int architecture = std::stoi(wanted);
  if (architecture == 0) return std::nullopt;
  return csl::jit::Gpu{{architecture, csl::jit::Target::Code::Portable}, capabilities_of_architecture(architecture)};
}

void GpuNodes::check(const Op& op, const std::vector<Dims>& shapes, double low) {
  std::vector<Array> inputs;
  inputs.reserve(shapes.size());
  for (const Dims& shape : shapes) inputs.push_back(random_.array(shape, low, 2));
  check_values(op, inputs);
}

void GpuNodes::check_values(const Op& op, const std::vector<Array>& inputs, DataType integer_type) {
  std::vector<TensorType> given;
  std::vector<DataType> types;
  given.reserve(inputs.size());
  for (const Array& input : inputs) {
    given.push_back({input.shape, types.emplace_back(input.integers.empty() ? DataType::Float : integer_type)});
  }
  for (const DataType type : {DataType::Half, DataType::Float}) {
    if (type == DataType::Half && op.precision() == Precision::Float) continue;
    const Case each{op, inputs, types, op.infer(given), type, reference::evaluate(op, inputs, type)};
    for (const Stored stored : storages_) {
      SCOPED_TRACE(testing::Message() << op.name() << " " << csl::to_string(inputs[0].shape) << " to "
                                      << csl::to_string(each.outputs[0].shape) << " " << name_of(type) << " stored "
                                      << static_cast<int>(stored));
      if (stored != Stored::RowMajor || op.output_needs().strides != Strides::Pixels) check_stored(each, stored);
    }
  }
}

Constant GpuNodes::weights(const Dims& shape) {
  const std::int64_t count = csl::element_count(shape);
  const double bound = 2 / std::sqrt(static_cast<double>(count) / static_cast<double>(shape[0]));
  return Constant::of(shape, random_.floats(count, -bound, bound));
}

std::vector<Dims> GpuNodes::add_steps(WeightedOp& op, const Dims& x, const Steps& steps) {
  const Dims y = op.result_shape({x});
  if (steps.channel_terms) {
    op.scale = random_.floats(y[1], 0.5, 1.5);
    op.bias = random_.floats(y[1]);
  }
  Expression& e = op.epilogue = Expression::identity();
  if (steps.residual) e.apply(Function::Add, {0, e.input(1)});
  if (const std::optional<Function> activation = steps.activation) {
    std::vector<int> operands{e.result()};
    for (int i = 1; i < operand_count(*activation); ++i) operands.push_back(e.literal(i == 1 ? 0.125F : 6));
    e.apply(*activation, operands);
  }
  return steps.residual ? std::vector<Dims>{x, y} : std::vector<Dims>{x};
}

void GpuNodes::check_convolution(const Dims& x, std::int64_t outputs, const Window& window, int groups,
                                 const Steps& steps) {
  Convolution op(weights({outputs, x[1] / groups, window.size[0], window.size[1]}), window, groups);
  check(op, add_steps(op, x, steps));
}

TestTensor GpuNodes::allocate(const TensorType& tensor, Needs needs, DataType type, Stored stored) {
  const Dims& shape = tensor.shape;
  if (stored == Stored::Mixed) {
    stored = static_cast<Stored>(random_.integer(0, 2));
    // Only a GEMM of halves may write another type.
    if (needs.any_type && random_.coin())
      type = type == DataType::Half || needs.strides == Strides::RowMajor ? DataType::Float : DataType::Half;
  }
  if (needs.exact || tensor.type != DataType::Float) type = tensor.type;
  // For a batch of matrices of rank 3, channels-last means transposed.
  const bool transposes = needs.strides == Strides::Matrices && shape.size() == 3 && stored != Stored::RowMajor;
  const bool is_dense = needs.strides == Strides::RowMajor || (needs.strides == Strides::Matrices && !transposes);
  if (is_dense || shape.size() < 2) stored = Stored::RowMajor;
  if (needs.strides == Strides::Rows) {
    // As attention's heads lie in one matrix of all positions.
    Dims heads_inside = TensorDescriptor(shape).strides();
    const std::int64_t positions = *(shape.end() - 2);
    for (auto stride = heads_inside.begin(); stride < heads_inside.end() - 2; ++stride) *stride /= positions;
    *(heads_inside.end() - 2) = 3 * csl::element_count(shape) / positions;
    return {type, stored == Stored::RowMajor ? TensorDescriptor(shape) : TensorDescriptor(shape, heads_inside)};
  }
  if (needs.strides == Strides::Pixels && stored == Stored::RowMajor) stored = Stored::ChannelsLast;
  if (stored == Stored::RowMajor) return {type, TensorDescriptor(shape)};
  return {type, with_pixel_pitch(shape, stored == Stored::Sliced ? (shape[1] / 8 + 2) * 8 : shape[1])};
}

bool GpuNodes::drop_repeats(const Case& given, std::vector<Candidate>& candidates) {
  constexpr std::int64_t kLarge = 100000;
  const auto is_repeat = [&](const Candidate& candidate) {
    candidates_run_.insert(candidate.name);
    std::string key = candidate.name + name_of(given.type) + (tf32_ ? " tf32 " : " ") + given.op.name();
    // A node without rivals picks its kernel by the shape.
    if (candidate.name.empty()) key += csl::to_string(given.inputs[0].shape) + csl::to_string(given.outputs[0].shape);
    const bool is_large = candidate.name.empty() && given.inputs[0].size() > kLarge;
    return candidate.name.rfind("cu", 0) == 0 || is_large || !seen_.insert(key).second;
  };
  const auto first = std::remove_if(candidates.begin(), candidates.end(), is_repeat);
  const bool drops = first != candidates.end();
  candidates.erase(first, candidates.end());
  return drops;
}

void GpuNodes::check_stored(const Case& given, Stored stored) {
  const Op& op = given.op;
  csl::PinnedBuffer<int> alarm(1);
  *alarm.data() = 0;
  Operands operands{{}, {}, given.type, {alarm.data(), 1}};
  std::vector<TestTensor> inputs;
  for (const Array& input : given.inputs) {
    const std::size_t i = inputs.size();
    inputs.push_back(allocate({input.shape, given.input_types[i]}, op.input_needs(i), given.type, stored));
    inputs.back().write(input);
    operands.inputs.push_back(inputs.back().get());
  }
  std::vector<TestTensor> outputs;
  for (const TensorType& output : given.outputs) {
    operands.outputs.push_back(outputs.emplace_back(allocate(output, op.output_needs(), given.type, stored)).get());
  }

  std::optional<csl::jit::Gpu> target = gpu();
  if (target && multiprocessors_) target->capabilities.multiprocessors = *multiprocessors_;
  BuildContext builder(&libraries(), target, tf32_);
  builder.is_exhaustive = exhaustive_;
  if (random_.coin()) builder.next_goes_backwards();
  Choices choices = KernelRegistry::call(op, operands, builder);
  const bool has_dropped = std::getenv("DNNCUDA_TEST_BRIEF") != nullptr && drop_repeats(given, choices.candidates);
  csl::jit::CompileQueue queue;
  for (const Candidate& candidate : choices.candidates) {
    for (const csl::jit::KernelUse& use : candidate.generated) queue.add(use.kernel);
  }
  libraries().stream().synchronize();
  int count = 0;
  for (const Candidate& candidate : choices.candidates) {
    const std::optional<Kernel> kernel = candidate.make();
    if (!kernel) continue;
    for (TestTensor& output : outputs) output.poison();
    const csl::Context context(libraries().stream(), context_with(kernel->workspace_bytes).workspace);
    stream().synchronize();
    kernel->launch(context);
    libraries().stream().synchronize();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(holds(given, outputs[i], given.expected[i])) << candidate.name << " for " << choices.problem;
    }
    candidates_run_.insert(candidate.name);
    ++count;
  }
  EXPECT_TRUE(count > 0 || has_dropped) << "no candidate exists";
  EXPECT_EQ(*alarm.data(), 0);
}

/// All arithmetic is in floats, but a library may round its sums to halves before the epilogue, and attention rounds
/// its weights. The bound for float is far below TF32's error.
testing::AssertionResult GpuNodes::holds(const Case& given, const TestTensor& output, const Array& expected) const {
  const Array actual = output.read();
  const DataType type = output.get().type;
  if (!csl::is_floating(type)) {
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      if (actual.integer(i) == expected.integer(i)) continue;
      return testing::AssertionFailure() << "element " << i << " is " << actual.integer(i) << ", not "
                                         << expected.integer(i);
    }
    return testing::AssertionSuccess();
  }
  // The error of a sum goes with the size of its terms, and so with that of a typical result.
  const auto* expression = dynamic_cast<const ExpressionOp*>(&given.op);
  const double squares =
      std::inner_product(expected.values.begin(), expected.values.end(), expected.values.begin(), 0.0);
  const bool sums = (expression == nullptr || !expression->is_elementwise()) && std::isfinite(squares);
  const double typical = sums ? std::sqrt(squares / static_cast<double>(expected.size())) : 0.05;
  reference::Result bounds(expected.shape);
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    const double stored = reference::rounded(expected[i], type);
    bounds.value[i] = std::isinf(stored) ? stored : expected[i];
    bounds.magnitude[i] = std::abs(expected[i]) + typical;
  }
  std::vector<Dims> shapes;
  shapes.reserve(given.inputs.size());
  for (const Array& input : given.inputs) shapes.push_back(input.shape);
  const bool multiplies = given.op.work(shapes, expected.shape).multiply_adds > 0;
  return is_close(actual, bounds, type, multiplies && (given.type == DataType::Half || tf32_) ? 2e-3 : 2e-5);
}

}  // namespace dnncuda::test
