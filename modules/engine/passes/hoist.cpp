#include <algorithm>
#include <map>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "layers/ops/views.hpp"
#include "modules/engine/passes/passes.hpp"
#include "modules/engine/passes/view_steps.hpp"

namespace dnncuda::engine {
namespace {

using layers::ExpressionOp;
using layers::View;

/// How a value comes from the result of a convolution, a GEMM or an expression, which nothing else reads.
struct ViewChain {
  ValueId root;
  ViewSteps steps;
  bool has_product = true;  ///< Without one, only quantizing moves, which leaves fewer bytes to any copy.
};

/// The shape in which an operand that broadcasts over the end of a chain broadcasts over its root, if there is one.
std::optional<Dims> shape_at_root(const ViewChain& chain, const Dims& shape) {
  const std::optional<layers::Alias> spread = View::expand(shape, chain.steps.back().to).alias(TensorDescriptor(shape));
  const auto moved = spread ? through(inverse_of(chain.steps), spread->descriptor) : std::nullopt;
  if (!moved) return std::nullopt;
  Dims own = moved->shape();
  for (int axis = 0; axis < moved->rank(); ++axis) own[axis] = moved->strides()[axis] == 0 ? 1 : own[axis];
  return TensorDescriptor(own, moved->strides()).is_dense(Layout::RowMajor) ? std::optional(own) : std::nullopt;
}

/// A constant as a term for each channel of the root, where the chain starts by splitting those. So a bias after a
/// pixel shuffle is repeated for each phase.
std::optional<layers::Constant> terms_at_root(const ViewChain& chain, const Value& operand) {
  if (!operand.constant || operand.type != DataType::Float || chain.steps[0].order) return std::nullopt;
  const auto spread = View::expand(operand.shape(), chain.steps.back().to).alias(operand.descriptor);
  const auto parts =
      spread ? through(inverse_of({chain.steps.begin() + 1, chain.steps.end()}), spread->descriptor) : std::nullopt;
  if (!parts) return std::nullopt;
  const Dims& root = chain.steps[0].from;
  Dims places{0};
  std::int64_t before = 1;
  for (int axis = 0; axis < parts->rank(); before *= parts->shape()[axis++]) {
    const std::int64_t size = parts->shape()[axis];
    const std::int64_t stride = parts->strides()[axis];
    const bool is_channel = before % root[0] == 0 && root[0] * root[1] % (before * size) == 0;
    if (!is_channel && size > 1 && stride != 0) return std::nullopt;
    if (!is_channel) continue;
    for (const std::int64_t outer : std::exchange(places, {})) {
      for (std::int64_t i = 0; i < size; ++i) places.push_back(outer + i * stride);
    }
  }
  if (static_cast<std::int64_t>(places.size()) != root[1]) return std::nullopt;
  std::vector<float> terms;
  for (const std::int64_t place : places) terms.push_back(operand.constant->floats()[place]);
  Dims shape(root.size(), 1);
  shape[1] = root[1];
  return layers::Constant::of(shape, std::move(terms));
}

/// Whether the end of a chain lies in one of the two layouts that tensors have anyway. If not, a residual needs a copy.
bool ends_in_usual_layout(const ViewChain& chain) {
  const auto result = through(chain.steps, TensorDescriptor(chain.steps[0].from, Layout::ChannelsLast));
  return result && (result->is_dense(Layout::RowMajor) || result->is_dense(Layout::ChannelsLast));
}

class Hoister {
 public:
  explicit Hoister(Graph& graph) : graph_(graph), uses_(uses_of(graph)) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const ValueId output = node.outputs[0];
      const auto* op = dynamic_cast<const ExpressionOp*>(node.op.get());
      if (op != nullptr && op->is_elementwise() && hoist(node, *op)) continue;
      if (dynamic_cast<const layers::WeightedOp*>(node.op.get()) != nullptr) chains_[output] = {output, {}};
      if (op != nullptr) chains_.try_emplace(output, ViewChain{output, {}, false});
      const ViewChain* chain = node.op->is_view() ? chain_of(node.inputs[0]) : nullptr;
      if (chain != nullptr && chain->steps.size() < kMostViewSteps) extend(*chain, node);
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  const ViewChain* chain_of(ValueId value) const {
    const auto found = chains_.find(value);
    return found != chains_.end() && uses_[value].has_single_reader() ? &found->second : nullptr;
  }

  void extend(ViewChain chain, const Node& node) {
    const std::optional<ViewStep> step = ViewStep::of(graph_, node);
    if (!step) return;
    chain.steps.push_back(*step);
    chains_[node.outputs[0]] = std::move(chain);
  }

  ValueId follow(const ViewSteps& steps, ValueId value) {
    for (const ViewStep& step : steps) value = graph_.add_node(step.op(), {value}).at(0);
    return value;
  }

  bool can_move(const ViewChain& chain, ValueId operand) const {
    const Dims& shape = graph_.values[operand].shape();
    const bool is_residual = csl::element_count(shape) == csl::element_count(chain.steps[0].from);
    if (is_residual) return ends_in_usual_layout(chain);
    return shape_at_root(chain, shape) || terms_at_root(chain, graph_.values[operand]);
  }

  ValueId moved(const ViewChain& chain, ValueId operand) {
    const Value value = graph_.values[operand];
    if (value.descriptor.size() == csl::element_count(chain.steps[0].from)) {
      const Dims& end = chain.steps.back().to;
      return follow(inverse_of(chain.steps),
                    value.shape() == end ? operand : graph_.add(layers::Reshape(end), {operand}));
    }
    const std::optional<Dims> shape = shape_at_root(chain, value.shape());
    if (!shape) return graph_.add_constant(terms_at_root(chain, value).value_or(layers::Constant()));
    return value.constant ? graph_.add_constant(value.constant->reshaped(*shape))
                          : graph_.add(layers::Reshape(*shape), {operand});
  }

  bool hoist(const Node& node, const ExpressionOp& op) {
    for (const ValueId link : node.inputs) {
      const ViewChain* found = graph_.values[link].shape() == op.shape ? chain_of(link) : nullptr;
      if (found == nullptr) continue;
      if (!found->has_product && (found->steps.empty() || !layers::quantizes(op.expression) || node.inputs.size() > 1))
        continue;
      const ViewChain chain = *found;
      if (chain.steps.empty()) {
        chains_[node.outputs[0]] = {node.outputs[0], {}};
        return false;
      }
      const auto stays = [&](ValueId input) { return input != link && !can_move(chain, input); };
      if (std::any_of(node.inputs.begin(), node.inputs.end(), stays)) continue;
      std::vector<ValueId> inputs;
      inputs.reserve(node.inputs.size());
      for (const ValueId input : node.inputs) inputs.push_back(input == link ? chain.root : moved(chain, input));
      const ValueId root = graph_.add(ExpressionOp::elementwise(op.expression, graph_.shapes_of(inputs)), inputs);
      graph_.nodes.back().layers = node.layers;
      follow(chain.steps, root);
      graph_.nodes.back().outputs = node.outputs;
      chains_[node.outputs[0]] = {root, chain.steps, chain.has_product};
      return true;
    }
    return false;
  }

  Graph& graph_;
  std::vector<Uses> uses_;
  std::map<ValueId, ViewChain> chains_;
};

}  // namespace

void hoist_epilogues(Graph& graph) {
  Hoister(graph).run();
  prune(graph);
}

}  // namespace dnncuda::engine
