#include "modules/dnn/import.hpp"

#include <algorithm>
#include <set>

#include "layers/host_layer.hpp"
#include "modules/dnn/rules.hpp"

namespace dnncuda::dnn {
namespace {

using Where = Placement::Where;

class Importer {
 public:
  Importer(const CapturedNet& net, const std::vector<Shapes>& shapes)
      : layers_(net.layers()), shapes_(shapes), values_(layers_.size()), needed_(layers_.size()) {}

  PlannedNet run(const std::vector<Pin>& outputs, csl::DataType target) {
    mark_needed(outputs);
    for (const cv::dnn::MatShape& shape : shapes_[0]) values_[0].push_back(graph_.add_input(to_dims(shape)));
    PlannedNet result;
    for (int id = 1; id < static_cast<int>(layers_.size()); ++id) {
      if (!needed_[id].empty()) result.placements.push_back(import(id));
    }
    graph_.outputs = values_at(outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto found = host_outputs_.find(graph_.outputs[i]);
      if (found != host_outputs_.end()) result.host_outputs.emplace(i, found->second);
    }
    forbid_reshaping_where_read();
    result.plan = engine::make_plan(std::move(graph_), target);
    note_fusions(result);
    return result;
  }

 private:
  void mark_needed(const std::vector<Pin>& outputs) {
    for (const Pin pin : outputs) needed_[pin.layer].insert(pin.output);
    for (std::size_t id = layers_.size() - 1; id >= 1; --id) {
      if (needed_[id].empty()) continue;
      for (const Pin pin : layers_[id].inputs) needed_[pin.layer].insert(pin.output);
    }
  }

  Values values_at(const std::vector<Pin>& pins) const {
    Values values;
    for (const Pin pin : pins) values.push_back(values_[pin.layer].at(pin.output));
    return values;
  }

  Placement import(int id) {
    const CapturedLayer& layer = layers_[id];
    const Values inputs = values_at(layer.inputs);
    Placement placement{id, layer.record->name, layer.record->type, Where::Gpu, {}};
    const auto is_constant = [&](ValueId value) { return graph_.values[value].constant.has_value(); };
    // A custom layer may give something new on each call, even with no inputs.
    const bool is_pure = layer.record->type == "Const" || (!inputs.empty() && find_rule(layer.record->type) != nullptr);
    if (is_pure && std::all_of(inputs.begin(), inputs.end(), is_constant)) {
      placement.where = Where::Constant;
      values_[id] = fold(id, inputs);
      return placement;
    }
    try {
      values_[id] = apply_rule(id, inputs);
    } catch (const csl::Error& error) {
      placement.where = Where::Cpu;
      placement.note = error.what();
      values_[id] = fall_back(id, inputs);
    }
    return placement;
  }

  /// What a rule adds before it gives up is pruned later.
  Values apply_rule(int id, const Values& inputs) {
    const CapturedLayer& layer = layers_[id];
    const Rule rule = find_rule(layer.record->type);
    if (rule == nullptr) decline("there is no GPU node for this type");
    LayerImport import(graph_, layer, inputs, shapes_[id]);
    Values outputs = rule(import);
    for (const int output : needed_[id]) {
      if (output >= static_cast<int>(outputs.size())) decline("its output " + std::to_string(output) + " is wanted");
      const Dims& shape = graph_.values[outputs[output]].shape();
      if (shape != import.output_shape(output)) {
        decline("OpenCV makes its output " + csl::to_string(import.output_shape(output)) + ", the GPU node " +
                csl::to_string(shape));
      }
    }
    return outputs;
  }

  std::shared_ptr<CpuLayer> cpu_layer(int id) const {
    return std::make_shared<CpuLayer>(layers_[id], shapes_at(layers_[id].inputs, shapes_), shapes_[id]);
  }

  Values fold(int id, const Values& inputs) {
    std::vector<float*> given;
    for (const ValueId input : inputs) {
      if (const auto& constant = graph_.values[input].constant)
        given.push_back(const_cast<float*>(constant->data.get()));
    }
    std::vector<float*> results;
    Values outputs;
    for (const cv::dnn::MatShape& shape : shapes_[id]) {
      cv::Mat result(shape, CV_32F);
      results.push_back(result.ptr<float>());
      outputs.push_back(graph_.add_constant(to_constant(result, to_dims(shape))));
    }
    const std::shared_ptr<CpuLayer> layer = cpu_layer(id);
    layer->forbid_reshaping();
    layer->run(given, results);
    return outputs;
  }

  Values fall_back(int id, const Values& inputs) {
    const std::shared_ptr<CpuLayer> layer = cpu_layer(id);
    std::vector<Dims> shapes;
    for (const cv::dnn::MatShape& shape : shapes_[id]) shapes.push_back(to_dims(shape));
    const auto run = [layer](const std::vector<float*>& from, const std::vector<float*>& to) { layer->run(from, to); };
    Values outputs = graph_.add_node(std::make_unique<layers::HostLayer>(shapes, run), inputs, id);
    for (int i = 0; i < static_cast<int>(outputs.size()); ++i) host_outputs_.emplace(outputs[i], HostOutput{layer, i});
    return outputs;
  }

  void forbid_reshaping_where_read() {
    const std::vector<engine::Uses> uses = engine::uses_of(graph_);
    for (const auto& [value, output] : host_outputs_) {
      if (!uses[value].readers.empty()) output.layer->forbid_reshaping();
    }
  }

  void note_fusions(PlannedNet& result) const {
    std::map<int, std::string> notes;
    for (const engine::Node& node : result.plan.graph.nodes) {
      for (const int id : node.layers) {
        if (id != node.layers[0]) {
          notes[id] = "fused into " + layers_[node.layers[0]].record->name;
        } else if (!node.op->is_view()) {
          notes.try_emplace(id);
        }
      }
    }
    for (Placement& placement : result.placements) {
      if (placement.where != Where::Gpu) continue;
      const auto found = notes.find(placement.id);
      placement.note = found == notes.end() ? "nothing to compute" : found->second;
    }
  }

  const std::vector<CapturedLayer>& layers_;
  const std::vector<Shapes>& shapes_;
  engine::Graph graph_;
  std::vector<Values> values_;
  std::vector<std::set<int>> needed_;
  std::map<ValueId, HostOutput> host_outputs_;
};

}  // namespace

PlannedNet plan_net(const CapturedNet& net, const std::vector<Shapes>& shapes, const std::vector<Pin>& outputs,
                    csl::DataType target) {
  return Importer(net, shapes).run(outputs, target);
}

std::string whole_net_obstacle(const cv::dnn::Net& net) {
  check_private_abi();
  for (int id = static_cast<int>(net.getLayerNames().size()); id >= 1; --id) {
    const LayerRecord& layer = layer_record(net, id);
    if (layer.depth == CV_8S) return "layer \"" + layer.name + "\" is quantized to int8";
  }
  return {};
}

}  // namespace dnncuda::dnn
