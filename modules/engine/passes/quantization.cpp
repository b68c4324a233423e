// Importers write quantization as plain arithmetic: q = cast(round(x / scale) + zero), and (q - zero) * scale. That is
// exact but slow. Behind a convolution or GEMM the order of its sums already decides near ties, so there a quicker form
// loses nothing.
#include <algorithm>
#include <cmath>
#include <map>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/pooling.hpp"
#include "layers/ops/views.hpp"
#include "layers/ops/weight_steps.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::ExpressionOp;
using layers::Function;
using layers::WeightedOp;

struct Levels {
  bool operator==(const Levels& other) const { return scale == other.scale && zero == other.zero; }

  float scale;
  float zero;
};

bool is_byte(DataType type) { return type == DataType::Int8 || type == DataType::UInt8; }

/// If instruction `at` is that function of something and a literal, returns the literal and moves `at` to the rest.
std::optional<float> take(const Expression& expression, int& at, Function function) {
  const csl::nn::Instruction& step = expression[at];
  const std::optional<float> literal =
      step.function == function ? expression.float_literal(step.operands[1]) : std::nullopt;
  if (literal) at = step.operands[0];
  return literal;
}

int dequantize(Expression& expression, int q, Levels levels) {
  int x = expression.cast(q, DataType::Float);
  if (levels.zero != 0) x = expression.apply(Function::Subtract, {x, expression.literal(levels.zero)});
  return expression.apply(Function::Multiply, {x, expression.literal(levels.scale)});
}

/// The levels of `type` as floats, moved by `shift`.
Expression quantizing(Levels levels, DataType type, float shift) {
  Expression expression = Expression::identity();
  int x = expression.apply(Function::Multiply, {0, expression.literal(1 / levels.scale)});
  if (levels.zero + shift != 0) x = expression.apply(Function::Add, {x, expression.literal(levels.zero + shift)});
  const int least = expression.literal(static_cast<float>(csl::traits_of(type).least) + shift);
  const int most = expression.literal(static_cast<float>(csl::traits_of(type).most) + shift);
  expression.apply(Function::Quantize, {x, least, most});
  return expression;
}

class Quantizer {
 public:
  Quantizer(Graph& graph, bool multiplies_bytes)
      : graph_(graph), multiplies_bytes_(multiplies_bytes), uses_(uses_of(graph)), is_inexact_(graph.values.size()) {}

  void run() {
    for (int index = 0; index < static_cast<int>(graph_.nodes.size()); ++index) {
      const Node& node = graph_.nodes[index];
      const auto* weighted = graph_.op_at<WeightedOp>(index);
      const auto is_inexact = [&](ValueId input) { return is_inexact_[input]; };
      is_inexact_[node.outputs[0]] = (weighted != nullptr && !weighted->is_exact) ||
                                     std::any_of(node.inputs.begin(), node.inputs.end(), is_inexact);
      if (is_byte(graph_.values[node.outputs[0]].type) && is_inexact_[node.outputs[0]]) rewrite_quantizing(index);
      if (const std::optional<Levels> levels = dequantized_by(index)) pass_bytes_on(node, *levels);
    }
  }

 private:
  /// Null unless the node is element-wise, with one input.
  const Expression* expression_at(int node) const {
    const auto* op = graph_.op_at<ExpressionOp>(node);
    const bool is_plain = op != nullptr && op->is_elementwise() && graph_.nodes[node].inputs.size() == 1 &&
                          graph_.values[graph_.nodes[node].inputs[0]].shape() == op->shape;
    return is_plain ? &op->expression : nullptr;
  }

  std::optional<Levels> dequantized_by(int node) const {
    const Expression* expression = expression_at(node);
    if (expression == nullptr || !is_byte(graph_.values[graph_.nodes[node].inputs[0]].type)) return std::nullopt;
    int at = expression->result();
    const std::optional<float> scale = take(*expression, at, Function::Multiply);
    const float zero = take(*expression, at, Function::Subtract).value_or(0);
    const csl::nn::Instruction& cast = (*expression)[at];
    const bool matches = cast.function == Function::Cast && cast.type == DataType::Float &&
                         expression->is_input(cast.operands[0], 0) && std::abs(zero) < 256;
    return scale && std::isnormal(*scale) && matches ? std::optional(Levels{*scale, zero}) : std::nullopt;
  }

  /// If `value` is that function of one tensor, returns its literal or 0, and moves `value` to that tensor.
  std::optional<float> step_back(ValueId& value, Function function) const {
    const Expression* expression = expression_at(uses_[value].writer);
    if (expression == nullptr) return std::nullopt;
    const csl::nn::Instruction& last = expression->last();
    if (last.function != function || !expression->is_input(last.operands[0], 0)) return std::nullopt;
    const std::optional<float> literal = last.operands[1] < 0 ? 0 : expression->float_literal(last.operands[1]);
    if (literal) value = graph_.nodes[uses_[value].writer].inputs[0];
    return literal;
  }

  /// The convolution or GEMM that a reader is, or is a reshape for, if it could take the bytes themselves.
  int product_at(Uses::Reader reader, float zero) {
    if (graph_.op_at<layers::Reshape>(reader.node) != nullptr) {
      const Uses& reshaped = uses_[graph_.nodes[reader.node].outputs[0]];
      if (!reshaped.has_single_reader()) return kNone;
      reader = reshaped.readers[0];
    }
    const auto* op = graph_.op_at<WeightedOp>(reader.node);
    if (!multiplies_bytes_ || op == nullptr || reader.input != 0 || op->is_exact || !op->scale.empty()) return kNone;
    const Node& node = graph_.nodes[reader.node];
    if (!op->could_take_bytes(graph_.values[node.inputs[0]].shape(), zero == 0)) return kNone;
    const auto [known, is_new] = steps_.try_emplace(reader.node);
    if (is_new) known->second = layers::weight_steps(op->weights, op->output_axis);
    return known->second.empty() ? kNone : reader.node;
  }

  /// Whether a product can take the bytes, and no other reader would need a kernel to dequantize them.
  bool is_read_as_bytes(ValueId q, float zero) {
    bool has_product = false;
    for (const Uses::Reader dequantizer : uses_[q].readers) {
      const Uses& floats = uses_[graph_.nodes[dequantizer.node].outputs[0]];
      if (floats.is_output) return false;
      for (const Uses::Reader reader : floats.readers) {
        if (graph_.op_at<ExpressionOp>(reader.node) != nullptr) continue;
        if (product_at(reader, zero) == kNone) return false;
        has_product = true;
      }
    }
    return has_product;
  }

  bool could_pool_bytes(Uses::Reader reader) const {
    const auto* op = graph_.op_at<layers::Pooling>(reader.node);
    return multiplies_bytes_ && op != nullptr && reader.input == 0 && op->prologue.is_identity();
  }

  /// Whether the tensor has one reader, which gets it from memory and can dequantize it. That is a pooling, or a step
  /// that also takes a later tensor and will be that one's epilogue, as the sum with a shortcut is.
  bool waits_in_memory(ValueId q) const {
    if (!multiplies_bytes_ || !uses_[q].has_single_reader()) return false;
    const Uses& floats = uses_[graph_.nodes[uses_[q].readers[0].node].outputs[0]];
    if (!floats.has_single_reader()) return false;
    if (graph_.op_at<ExpressionOp>(floats.readers[0].node) == nullptr) return could_pool_bytes(floats.readers[0]);
    const auto comes_later = [&](ValueId input) {
      const int writer = uses_[input].writer;
      return dequantized_by(writer) && uses_[graph_.nodes[writer].inputs[0]].writer > uses_[q].writer;
    };
    const std::vector<ValueId>& inputs = graph_.nodes[floats.readers[0].node].inputs;
    return std::any_of(inputs.begin(), inputs.end(), comes_later);
  }

  void rewrite_quantizing(int index) {
    const ValueId q = graph_.nodes[index].outputs[0];
    ValueId x = q;
    if (uses_[q].is_output || uses_[q].readers.empty() || !step_back(x, Function::Cast)) return;
    const float zero = step_back(x, Function::Add).value_or(0);
    const std::optional<float> scale = step_back(x, Function::Round) ? step_back(x, Function::Divide) : std::nullopt;
    if (!scale || !std::isnormal(1 / *scale) || graph_.values[x].type != DataType::Float || zero != std::trunc(zero))
      return;
    const Levels levels{*scale, zero};
    const auto undoes = [&](Uses::Reader reader) { return dequantized_by(reader.node) == levels; };
    if (!std::all_of(uses_[q].readers.begin(), uses_[q].readers.end(), undoes)) return;

    // Padding is zeros, so the other signedness is better where it moves the zero point to 0.
    const DataType type = graph_.values[q].type;
    const bool flips = zero == (type == DataType::Int8 ? -128.0F : 128.0F);
    graph_.nodes[index].inputs = {x};
    if (is_read_as_bytes(q, flips ? 0 : zero)) return store_bytes(index, levels, flips);
    if (waits_in_memory(q)) return store_bytes(index, levels, type == DataType::Int8);  // Unsigned ones are quicker.
    store_floats(index, levels);
  }

  void set_expression(Node& node, const Expression& expression) {
    node.op = std::make_unique<ExpressionOp>(ExpressionOp::elementwise(expression, graph_.shapes_of(node.inputs)));
    graph_.values[node.outputs[0]].type = expression.last().type;
  }

  /// With `flips`, in the type of the other signedness.
  void store_bytes(int index, Levels levels, bool flips) {
    const ValueId q = graph_.nodes[index].outputs[0];
    DataType type = graph_.values[q].type;
    const float shift = !flips ? 0 : (type == DataType::Int8 ? 128.0F : -128.0F);
    Expression forth = quantizing(levels, type, shift);
    if (flips) type = type == DataType::Int8 ? DataType::UInt8 : DataType::Int8;
    forth.cast(forth.result(), type);
    set_expression(graph_.nodes[index], forth);
    Expression back;
    dequantize(back, back.input(0, type), {levels.scale, levels.zero + shift});
    for (const Uses::Reader reader : uses_[q].readers) set_expression(graph_.nodes[reader.node], back);
  }

  /// The node dequantizes too, and so takes the place of its readers.
  void store_floats(int index, Levels levels) {
    Node& node = graph_.nodes[index];
    const ValueId q = node.outputs[0];
    Expression both = quantizing(levels, graph_.values[q].type, -levels.zero);
    const int level = both.result();
    both.apply(Function::Multiply, {level, both.literal(levels.scale)});
    set_expression(node, both);
    for (const Uses::Reader dequantizer : uses_[q].readers) {
      Node& idle = graph_.nodes[dequantizer.node];
      idle.op = std::make_unique<layers::Reshape>(graph_.values[q].shape());
      node.layers.insert(node.layers.end(), idle.layers.begin(), idle.layers.end());
      for (const Uses::Reader reader : uses_[idle.outputs[0]].readers)
        graph_.nodes[reader.node].inputs[reader.input] = q;
    }
  }

  /// Gives the readers of a dequantized tensor its bytes, where they can work with those.
  void pass_bytes_on(const Node& dequantizer, Levels levels) {
    const ValueId q = dequantizer.inputs[0];
    const DataType type = graph_.values[q].type;
    for (const Uses::Reader reader : uses_[dequantizer.outputs[0]].readers) {
      Node& node = graph_.nodes[reader.node];
      if (auto* op = graph_.op_at<ExpressionOp>(reader.node); op != nullptr && is_inexact_[q]) {
        Expression spliced;
        std::vector<int> arguments;
        for (const ValueId input : node.inputs) {
          const bool is_own = arguments.size() == reader.input;
          const int given =
              spliced.input(static_cast<int>(arguments.size()), is_own ? type : graph_.values[input].type);
          arguments.push_back(is_own ? dequantize(spliced, given, levels) : given);
        }
        spliced.splice(op->expression, arguments);
        if (spliced.size() > Expression::kMostInstructions) continue;
        op->expression = spliced;
      } else if (could_pool_bytes(reader) && is_inexact_[q]) {
        Expression& prologue = graph_.op_at<layers::Pooling>(reader.node)->prologue = {};
        dequantize(prologue, prologue.input(0, type), levels);
      } else if (const int product = product_at(reader, levels.zero); product != kNone) {
        graph_.op_at<WeightedOp>(product)->take_bytes(steps_.at(product), levels.scale, levels.zero);
        if (product != reader.node) graph_.values[node.outputs[0]].type = type;
      } else {
        continue;
      }
      node.inputs[reader.input] = q;
    }
  }

  Graph& graph_;
  bool multiplies_bytes_;
  std::vector<Uses> uses_;
  std::vector<bool> is_inexact_;             ///< By value: whether a convolution or GEMM lies before it.
  std::map<int, std::vector<float>> steps_;  ///< By node.
};

}  // namespace

void lower_quantization(Graph& graph, KernelSupport kernels) {
  Quantizer(graph, kernels.bytes).run();
  prune(graph);
}

}  // namespace dnncuda::engine
