#include "test/reference/executor.hpp"

#include <algorithm>
#include <cmath>

#include "layers/host_layer.hpp"
#include "test/reference/nodes.hpp"

namespace dnncuda::reference {
namespace {

using engine::Node;
using engine::ValueId;

class ReferenceExecutor : public engine::Executor {
 public:
  explicit ReferenceExecutor(engine::Plan plan) : plan_(std::move(plan)), arena_(plan_.arena_bytes, std::byte{0xff}) {
    for (const ValueId id : plan_.constants) {
      if (const auto& constant = value(id).constant) std::copy_n(constant->data.get(), size_of(id), floats_of(id));
    }
  }

  void run(const std::vector<const float*>& inputs, const std::vector<float*>& outputs) override {
    const engine::Graph& graph = plan_.graph;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::copy_n(inputs[i], size_of(graph.inputs.at(i)), floats_of(graph.inputs[i]));
    }
    replay();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::copy_n(floats_of(graph.outputs.at(i)), size_of(graph.outputs[i]), outputs[i]);
    }
  }

  void replay() override {
    for (const Node& node : plan_.graph.nodes) {
      check_needs(node);
      if (const auto* host = dynamic_cast<const layers::HostLayer*>(node.op.get())) {
        host->run(floats_of(node.inputs), floats_of(node.outputs));
      } else if (!node.op->is_view()) {
        compute(node);
      }
    }
  }

 private:
  const engine::Value& value(ValueId id) const { return plan_.graph.values[id]; }
  std::int64_t size_of(ValueId id) const { return value(id).descriptor.size(); }

  AnyTensor tensor_of(ValueId id) {
    const std::size_t end = plan_.offsets[id] + value(id).descriptor.extent() * csl::size_of(value(id).type);
    expect(plan_.offsets[id] % 16 == 0 && end <= arena_.size(), "a tensor is misaligned or outside the arena");
    return {arena_.data() + plan_.offsets[id], value(id).type, value(id).descriptor};
  }

  float* floats_of(ValueId id) {
    expect(value(id).type == csl::DataType::Float && value(id).descriptor.is_dense(csl::Layout::RowMajor),
           "a tensor that the host sees is not dense float");
    return static_cast<float*>(tensor_of(id).data);
  }

  std::vector<float*> floats_of(const std::vector<ValueId>& ids) {
    std::vector<float*> pointers(ids.size());
    std::transform(ids.begin(), ids.end(), pointers.begin(), [this](ValueId id) { return floats_of(id); });
    return pointers;
  }

  static void expect(bool holds, const std::string& fault) {
    if (!holds) throw csl::ExecutionFailedError("reference executor: " + fault);
  }

  void check_needs(const Node& node) const {
    const std::string name = node.op->name();
    for (const ValueId id : node.outputs) {
      expect(node.op->output_needs().admits(value(id).descriptor), name + " cannot write its output");
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const layers::Needs needs = node.op->input_needs(i);
      const engine::Value& input = value(node.inputs[i]);
      expect(needs.admits(input.descriptor) && (needs.any_type || input.type == value(node.outputs[0]).type),
             name + " cannot read its input");
    }
  }

  void compute(const Node& node) {
    const AnyTensor output = tensor_of(node.outputs.at(0));
    if (!node.op->concat_axis()) write(output, Array(output.shape(), NAN));
    std::vector<Array> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) inputs.push_back(read(tensor_of(id)));
    write(output, evaluate(*node.op, inputs));
  }

  engine::Plan plan_;
  std::vector<std::byte> arena_;
};

}  // namespace

std::unique_ptr<engine::Executor> make_executor(engine::Plan plan) {
  return std::make_unique<ReferenceExecutor>(std::move(plan));
}

}  // namespace dnncuda::reference
