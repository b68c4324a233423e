// The arithmetic that importers write for quantization is exact but slow. Behind a convolution or GEMM the order of its
// sums already decides near ties, so there a quicker form loses nothing.
#include <algorithm>
#include <cmath>
#include <map>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/pooling.hpp"
#include "layers/ops/views.hpp"
#include "layers/ops/weight_steps.hpp"
#include "modules/engine/passes/passes.hpp"
#include "modules/engine/passes/quantizing.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::ExpressionOp;
using layers::Function;
using layers::WeightedOp;

int dequantize(Expression& expression, int q, Levels levels) {
  int x = expression.cast(q, DataType::Float);
  if (levels.zero != 0) x = expression.apply(Function::Subtract, {x, expression.literal(levels.zero)});
  return expression.apply(Function::Multiply, {x, expression.literal(levels.scale)});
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
      if (is_inexact_[node.outputs[0]]) rewrite_quantizing(index);
      if (const std::optional<Levels> levels = dequantized_by(graph_, index)) pass_bytes_on(node, *levels);
    }
    for (int index = 0; index < static_cast<int>(graph_.nodes.size()); ++index) multiply_instead(index);
  }

 private:
  /// Where rounded floats are divided by a number, as in a GELU in pieces. A division branches, and so holds up the
  /// steps of a thread's other elements.
  void multiply_instead(int index) {
    const std::optional<UnaryStep> step = UnaryStep::of(graph_, index);
    if (!step || step->function != Function::Divide || !std::isnormal(1 / step->literal)) return;
    const auto* before = graph_.op_at<ExpressionOp>(uses_[graph_.nodes[index].inputs[0]].writer);
    if (before == nullptr || !layers::quantizes(before->expression)) return;
    Expression product = Expression::identity();
    product.apply(Function::Multiply, {0, product.literal(1 / step->literal)});
    set_expression(graph_.nodes[index], product);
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
      return dequantized_by(graph_, writer) && uses_[graph_.nodes[writer].inputs[0]].writer > uses_[q].writer;
    };
    const std::vector<ValueId>& inputs = graph_.nodes[floats.readers[0].node].inputs;
    return std::any_of(inputs.begin(), inputs.end(), comes_later);
  }

  void rewrite_quantizing(int index) {
    const ValueId q = graph_.nodes[index].outputs[0];
    const std::optional<Quantized> quantized = quantized_into(graph_, uses_, q);
    if (!quantized || uses_[q].is_output || uses_[q].readers.empty()) return;
    const Levels levels = quantized->levels;
    const auto undoes = [&](Uses::Reader reader) { return dequantized_by(graph_, reader.node) == levels; };
    if (!std::all_of(uses_[q].readers.begin(), uses_[q].readers.end(), undoes)) return;

    // Padding is zeros, so the other signedness is better where it moves the zero point to 0.
    const bool is_signed = levels.type == DataType::Int8;
    const bool flips = levels.zero == (is_signed ? -128.0F : 128.0F);
    graph_.nodes[index].inputs = {quantized->source};
    if (is_read_as_bytes(q, flips ? 0 : levels.zero)) return store_bytes(index, levels, flips);
    if (waits_in_memory(q)) return store_bytes(index, levels, is_signed);  // Unsigned ones are quicker.
    store_floats(index, levels);
  }

  void set_expression(Node& node, const Expression& expression) {
    node.op = std::make_unique<ExpressionOp>(ExpressionOp::elementwise(expression, graph_.shapes_of(node.inputs)));
    graph_.values[node.outputs[0]].type = expression.last().type;
  }

  /// With `flips`, in the type of the other signedness.
  void store_bytes(int index, Levels levels, bool flips) {
    const ValueId q = graph_.nodes[index].outputs[0];
    DataType type = levels.type;
    const float shift = !flips ? 0 : (type == DataType::Int8 ? 128.0F : -128.0F);
    Expression forth = quantizing(levels, shift);
    if (flips) type = type == DataType::Int8 ? DataType::UInt8 : DataType::Int8;
    forth.cast(forth.result(), type);
    set_expression(graph_.nodes[index], forth);
    Expression back;
    dequantize(back, back.input(0, type), {type, levels.scale, levels.zero + shift});
    for (const Uses::Reader reader : uses_[q].readers) set_expression(graph_.nodes[reader.node], back);
  }

  /// The node dequantizes too, and so takes the place of its readers.
  void store_floats(int index, Levels levels) {
    Node& node = graph_.nodes[index];
    const ValueId q = node.outputs[0];
    set_expression(node, rounding_to(levels));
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
    const DataType type = levels.type;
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
