#include "modules/engine/graph.hpp"

namespace dnncuda::engine {

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_input(const Dims& shape) { return inputs.emplace_back(add_value({TensorDescriptor(shape)})); }

ValueId Graph::add_constant(const layers::Constant& constant) {
  return add_value({TensorDescriptor(constant.shape), DataType::Float, constant});
}

std::vector<ValueId> Graph::add_node(std::unique_ptr<layers::Op> op, std::vector<ValueId> from, int layer) {
  std::vector<Dims> shapes;
  shapes.reserve(from.size());
  for (const ValueId input : from) shapes.push_back(values.at(input).shape());
  Node node{std::move(op), std::move(from), {}, {}};
  for (const Dims& shape : node.op->output_shapes(shapes)) node.outputs.push_back(add_value({TensorDescriptor(shape)}));
  if (layer != kNone) node.layers.push_back(layer);
  return nodes.emplace_back(std::move(node)).outputs;
}

std::vector<Uses> uses_of(const Graph& graph) {
  std::vector<Uses> uses(graph.values.size());
  for (int index = 0; index < static_cast<int>(graph.nodes.size()); ++index) {
    const Node& node = graph.nodes[index];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      uses[node.inputs[input]].readers.push_back({index, input});
    }
    for (const ValueId output : node.outputs) uses[output].writer = index;
  }
  for (const ValueId output : graph.outputs) uses[output].is_output = true;
  return uses;
}

}  // namespace dnncuda::engine
