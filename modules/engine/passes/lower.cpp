#include "layers/ops/convolution.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/pooling.hpp"
#include "layers/ops/softmax.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Expression;
using layers::ExpressionOp;
using layers::Function;
using layers::PoolingKind;

std::optional<ExpressionOp> as_reduction(const layers::Pooling& pool, const Dims& input) {
  const csl::nn::Window& window = pool.window;
  std::vector<int> axes;
  for (const int axis : {0, 1}) {
    const std::int64_t size = input[axis + 2];
    if (window.is_identity(axis) && pool.output_size[axis] == size) continue;
    if (window.size[axis] != size || window.span(axis) != size || window.pad_begin[axis] != 0 ||
        pool.output_size[axis] != 1) {
      return std::nullopt;
    }
    axes.push_back(axis + 2);
  }
  Function function = pool.kind == PoolingKind::Max ? Function::Greatest : Function::Mean;
  if (pool.kind == PoolingKind::Sum) function = Function::Sum;
  Expression expression;
  expression.apply(function, {expression.input(0)});
  return ExpressionOp::over_rows(expression, input, axes);
}

/// CSL has kernels for longer rows.
std::optional<ExpressionOp> as_reduction(const layers::Softmax& softmax, const Dims& input) {
  constexpr std::int64_t kLongestRow = 4096;
  if (input[softmax.axis] > kLongestRow) return std::nullopt;
  Expression e;
  const int x = e.input(0);
  const int shifted = e.apply(Function::Subtract, {x, e.apply(Function::Greatest, {x})});
  const int powers = e.apply(Function::Exp, {shifted});
  const int total = e.apply(Function::Sum, {powers});
  if (softmax.form == layers::Softmax::Form::Log) {
    e.apply(Function::Subtract, {shifted, e.apply(Function::Log, {total})});
  } else {
    e.apply(Function::Multiply, {powers, e.apply(Function::Reciprocal, {total})});
  }
  return ExpressionOp::over_rows(e, input, {softmax.axis});
}

/// Whether a node folds these rows, and only a few steps, such as quantizing, lead from it to the value.
bool follows_reduction(const Graph& graph, const std::vector<Uses>& uses, ValueId value, const Dims& row) {
  constexpr int kMostSteps = 8;
  for (int steps = 0; steps < kMostSteps && uses[value].has_single_reader(); ++steps) {
    const auto* op = graph.op_at<ExpressionOp>(uses[value].writer);
    if (op == nullptr) return false;
    if (op->expression.reduction_count() > 0) return op->row == row;
    if (graph.nodes[uses[value].writer].inputs.size() != 1) return false;
    value = graph.nodes[uses[value].writer].inputs[0];
  }
  return false;
}

}  // namespace

void lower_to_reductions(Graph& graph, KernelSupport kernels) {
  for (Node& node : graph.nodes) {
    const auto* pool = dynamic_cast<const layers::Pooling*>(node.op.get());
    const auto* softmax = dynamic_cast<const layers::Softmax*>(node.op.get());
    std::optional<ExpressionOp> lowered;
    if (pool != nullptr) lowered = as_reduction(*pool, graph.values[node.inputs[0]].shape());
    if (softmax != nullptr && kernels.generated) lowered = as_reduction(*softmax, graph.values[node.inputs[0]].shape());
    if (lowered) node.op = std::make_unique<ExpressionOp>(*lowered);
  }
}

void lower_weighted_sums(Graph& graph) {
  const std::vector<Uses> uses = uses_of(graph);
  for (int index = 0; index < static_cast<int>(graph.nodes.size()); ++index) {
    const auto* op = graph.op_at<layers::Convolution>(index);
    if (op == nullptr || op->weights.shape[0] != 1 || !op->window.is_pointwise() || !op->scale.empty() ||
        !op->bias.empty() || !op->epilogue.is_identity()) {
      continue;
    }
    Node& node = graph.nodes[index];
    const Dims row = graph.values[node.outputs[0]].shape();
    if (!follows_reduction(graph, uses, node.inputs[0], row)) continue;
    node.inputs.push_back(graph.add_constant(op->weights));
    Expression e;
    const int x = e.input(0);
    e.apply(Function::Sum, {e.apply(Function::Multiply, {x, e.input(1)})});
    ExpressionOp sum = ExpressionOp::elementwise(e, graph.shapes_of(node.inputs));
    sum.row = sum.output_shape = sum.operand_shapes.back() = row;
    node.op = std::make_unique<ExpressionOp>(sum);
  }
}

}  // namespace dnncuda::engine
