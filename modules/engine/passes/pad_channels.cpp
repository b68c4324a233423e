// The added channels hold zeros throughout: their filters are zeros, and only epilogues that keep a zero are padded.
#include <algorithm>
#include <cmath>
#include <map>

#include "csl/core/types.hpp"
#include "layers/ops/convolution.hpp"
#include "layers/ops/host_functions.hpp"
#include "layers/ops/pooling.hpp"
#include "layers/ops/views.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Convolution;
using layers::Expression;
using layers::Function;

/// For the functions of common activations. `a`, `b` and `c` are NaN where they are unknown, and so is the result.
float value_of(Function function, float a, float b, float c) {
  if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return NAN;
  switch (function) {
    case Function::Add:
    case Function::Multiply:
    case Function::Max:
    case Function::Min:
    case Function::Clip:
    case Function::Quantize: {
      const layers::Cell operands[]{{a}, {b}, {c}};
      layers::Cell result;
      layers::apply(function, DataType::Float, DataType::Float, {1, &result, &operands[0], &operands[1], &operands[2]});
      return result.real;
    }
    case Function::Divide:
      return b == 0 ? NAN : a / b;
    case Function::Sigmoid:
      return a == 0 ? 0.5F : NAN;
    case Function::Relu:
    case Function::LeakyRelu:
    case Function::Elu:
    case Function::Swish:
    case Function::HardSwish:
    case Function::Mish:
    case Function::Gelu:
    case Function::GeluTanh:
    case Function::Tanh:
      return a == 0 && std::isfinite(b) ? 0 : NAN;
    default:
      return NAN;
  }
}

/// Whether the result is sure to be 0 where all inputs are.
bool keeps_zero(const Expression& expression) {
  std::vector<float> values;
  for (const csl::nn::Instruction& step : expression.code()) {
    const auto operand = [&](int which) { return step.operands[which] < 0 ? 0 : values[step.operands[which]]; };
    float value = step.function == Function::Input ? 0 : value_of(step.function, operand(0), operand(1), operand(2));
    if (step.function == Function::Literal) value = step.as_float();
    values.push_back(step.type == DataType::Float ? value : NAN);
  }
  return values[expression.result()] == 0;
}

class ChannelPadder {
 public:
  ChannelPadder(Graph& graph, std::int64_t multiple) : graph_(graph), multiple_(multiple), uses_(uses_of(graph)) {
    for (const Node& node : graph.nodes) {
      const auto* op = node.op.get();
      const bool slides =
          dynamic_cast<const Convolution*>(op) != nullptr || dynamic_cast<const layers::Pooling*>(op) != nullptr;
      kinds_.push_back(slides ? Kind::Slides : Kind::Other);
      if (op->is_view() || op->concat_axis()) kinds_.back() = Kind::NeedsDense;
    }
  }

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      bool is_padded = false;
      if (auto* convolution = dynamic_cast<Convolution*>(node.op.get())) is_padded = pad(node, *convolution);
      if (const auto* pooling = dynamic_cast<const layers::Pooling*>(node.op.get())) is_padded = pad(node, *pooling);
      graph_.nodes.push_back(std::move(node));
      if (is_padded) widen_last_output();
    }
  }

 private:
  /// Of a reader. A view or a concatenation might need a copy of a slice, where it needs none of a dense tensor.
  enum class Kind : std::uint8_t { Slides, NeedsDense, Other };

  std::int64_t missing(ValueId value) const {
    return (multiple_ - graph_.values[value].shape()[1] % multiple_) % multiple_;
  }

  bool has_reader(ValueId value, Kind kind) const {
    const std::vector<Uses::Reader>& readers = uses_[value].readers;
    return std::any_of(readers.begin(), readers.end(),
                       [&](Uses::Reader reader) { return kinds_[reader.node] == kind; });
  }

  /// Whether the operand has padded channels, or is a constant with a term for each channel.
  bool can_widen(ValueId operand, std::int64_t channels) const {
    const Value& value = graph_.values[operand];
    const Dims& shape = value.shape();
    return padded_.count(operand) != 0 ? shape[1] == channels
                                       : value.constant && value.type == DataType::Float && shape.size() >= 3 &&
                                             shape[shape.size() - 3] == channels && value.constant->size() == channels;
  }

  ValueId widened(ValueId operand) {
    const std::optional<layers::Constant> constant = graph_.values[operand].constant;
    if (!constant) return padded_.at(operand);
    std::vector<float> terms(constant->floats(), constant->floats() + constant->size());
    terms.resize((terms.size() + multiple_ - 1) / multiple_ * multiple_, 0);
    return graph_.add_constant(layers::Constant::of({static_cast<std::int64_t>(terms.size()), 1, 1}, terms));
  }

  /// Gives the node the padded forms of its inputs from `first` on, if it has them all and its epilogue allows it.
  bool widen_inputs(Node& node, const layers::EpilogueOp& op, int first) {
    const ValueId output = node.outputs[0];
    const auto fits = [&](ValueId input) { return can_widen(input, graph_.values[output].shape()[1]); };
    if (has_reader(output, Kind::NeedsDense) || !keeps_zero(op.epilogue) ||
        !std::all_of(node.inputs.begin() + first, node.inputs.end(), fits)) {
      return false;
    }
    for (auto input = node.inputs.begin() + first; input != node.inputs.end(); ++input) *input = widened(*input);
    return true;
  }

  bool pad(Node& node, const layers::Pooling& op) {
    return padded_.count(node.inputs[0]) != 0 && op.prologue.is_identity() && widen_inputs(node, op, 0);
  }

  bool pad(Node& node, Convolution& op) {
    const ValueId input = node.inputs[0];
    const ValueId output = node.outputs[0];
    const bool has_padded_input = padded_.count(input) != 0;
    if (op.groups > 1) {
      if (!op.is_depthwise() || !has_padded_input || !widen_inputs(node, op, 0)) return false;
      op.zero_channels = op.zero_filters = missing(input);
      return true;
    }
    if (has_padded_input) {
      op.zero_channels = missing(input);
      node.inputs[0] = padded_.at(input);
    }
    const bool is_cheap = missing(output) <= std::max(op.weights.shape[0], op.weights.shape[1] / 4);
    const bool gains = has_reader(output, Kind::Slides) || !op.window.is_pointwise();
    if (missing(output) == 0 || !is_cheap || !gains || !widen_inputs(node, op, 1)) return false;
    op.zero_filters = missing(output);
    return true;
  }

  /// The former output becomes a slice of the wider one.
  void widen_last_output() {
    const ValueId output = graph_.nodes.back().outputs[0];
    Dims shape = graph_.values[output].shape();
    const std::int64_t channels = std::exchange(shape[1], shape[1] + missing(output));
    const ValueId wide = padded_[output] = graph_.add_value({TensorDescriptor(shape)});
    graph_.nodes.back().outputs = {wide};
    graph_.nodes.push_back(
        {std::make_unique<layers::View>(layers::View::slice(shape, 1, 0, channels)), {wide}, {output}, {}});
  }

  Graph& graph_;
  std::int64_t multiple_;
  std::vector<Uses> uses_;
  std::vector<Kind> kinds_;
  std::map<ValueId, ValueId> padded_;
};

}  // namespace

void pad_channels(Graph& graph, DataType target) {
  ChannelPadder(graph, kAlignment / csl::size_of(target)).run();
  prune(graph);
}

}  // namespace dnncuda::engine
