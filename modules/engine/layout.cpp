#include <map>
#include <tuple>

#include "layers/affine.hpp"
#include "modules/engine/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::Needs;
using layers::Precision;
using layers::Strides;

class LayoutPass {
 public:
  LayoutPass(Graph& graph, DataType target) : graph_(graph), target_(target), uses_(uses_of(graph)) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) place(std::move(node));
    for (ValueId& output : graph_.outputs) output = conform(output, {Strides::RowMajor}, DataType::Float);
  }

 private:
  void place(Node node) {
    const DataType type = type_of(node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = conform(node.inputs[i], node.op->input_needs(i), type);
    }
    for (const ValueId output : node.outputs) {
      Value& value = graph_.values[output];
      value.type = type;
      value.descriptor = TensorDescriptor(value.shape(), layout_of(node, output));
      if (node.op->is_view()) value.parent = node.inputs[0];
    }
    graph_.nodes.push_back(std::move(node));
  }

  bool leaves_network(ValueId value) const { return uses_[value].is_output && uses_[value].readers.empty(); }

  DataType type_of(const Node& node) const {
    switch (node.op->precision()) {
      case Precision::Float:
        return DataType::Float;
      case Precision::FloatIfLast:
        return leaves_network(node.outputs[0]) ? DataType::Float : target_;
      case Precision::OfInput:
        return graph_.values[node.inputs[0]].type;
      case Precision::OfTarget:
        break;
    }
    return target_;
  }

  Layout layout_of(const Node& node, ValueId output) const {
    const Needs needs = node.op->output_needs();
    if (needs.strides != Strides::Any) return layout_for(needs);
    // A node that converts as it goes saves the copy at the end.
    if (needs.any_type && leaves_network(output)) return Layout::RowMajor;
    for (const ValueId input : node.inputs) {
      if (!graph_.values[input].descriptor.is_dense(Layout::RowMajor)) return Layout::ChannelsLast;
    }
    return Layout::RowMajor;
  }

  static Layout layout_for(Needs needs) {
    return needs.strides == Strides::Pixels ? Layout::ChannelsLast : Layout::RowMajor;
  }

  /// The value itself if it meets the needs, or else a copy that does. Readers with the same needs share one.
  ValueId conform(ValueId id, Needs needs, DataType type) {
    const Value value = graph_.values[id];
    const bool admitted = needs.admits(value.descriptor);
    if (admitted && (needs.any_type || value.type == type)) return id;
    const Layout own = value.descriptor.is_dense(Layout::RowMajor) ? Layout::RowMajor : Layout::ChannelsLast;
    const Layout layout = admitted ? own : layout_for(needs);
    const auto [copy, is_new] = copies_.try_emplace({id, type, layout});
    if (is_new) {
      copy->second = graph_.add(layers::Affine(), {id});
      graph_.values[copy->second] = {TensorDescriptor(value.shape(), layout), type};
    }
    return copy->second;
  }

  Graph& graph_;
  DataType target_;
  std::vector<Uses> uses_;
  std::map<std::tuple<ValueId, DataType, Layout>, ValueId> copies_;
};

}  // namespace

void assign_layouts(Graph& graph, DataType target) { LayoutPass(graph, target).run(); }

}  // namespace dnncuda::engine
