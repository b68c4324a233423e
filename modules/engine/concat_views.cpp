#include <algorithm>

#include "modules/engine/passes.hpp"

namespace dnncuda::engine {
namespace {

/// Kernels and libraries count on this alignment of every tensor.
constexpr int kAlignment = 16;

class ConcatPass {
 public:
  explicit ConcatPass(Graph& graph) : graph_(graph), uses_(uses_of(graph)) {}

  /// Last to first, so that a concatenation has its own place before its inputs get theirs.
  void run() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const std::optional<int> axis = node->op->concat_axis();
      if (axis && !cover_inputs(*node, *axis)) place_inputs(*node, *axis);
    }
  }

 private:
  /// Makes a value a view, if its writer and all its readers can work with that.
  bool try_view(ValueId id, ValueId parent, std::int64_t offset, const Dims& strides) {
    Value& value = graph_.values[id];
    const Uses& uses = uses_[id];
    const TensorDescriptor view(value.shape(), strides);
    const auto admits = [&](Uses::Reader reader) {
      return graph_.nodes[reader.node].op->input_needs(reader.input).admits(view);
    };
    if (uses.writer == kNone || uses.is_output || value.parent != kNone || value.type != graph_.values[parent].type ||
        offset * csl::size_of(value.type) % kAlignment != 0 ||
        !graph_.nodes[uses.writer].op->output_needs().admits(view) ||
        !std::all_of(uses.readers.begin(), uses.readers.end(), admits)) {
      return false;
    }
    value.descriptor = view;
    value.parent = parent;
    value.offset = offset;
    return true;
  }

  void place_inputs(const Node& concat, int axis) {
    const ValueId output = concat.outputs[0];
    const Value& whole = graph_.values[output];
    const Dims strides = whole.descriptor.strides();
    // Rows that start off a vector boundary would slow every writer by more than the copy costs.
    if (whole.shape()[axis] * strides[axis] * csl::size_of(whole.type) % kAlignment != 0) return;
    std::int64_t offset = 0;
    for (const ValueId input : concat.inputs) {
      try_view(input, output, offset, strides);
      offset += graph_.values[input].shape()[axis] * strides[axis];
    }
  }

  /// Where a later, longer concatenation has put the inputs side by side already, the output is a view of that one.
  bool cover_inputs(const Node& concat, int axis) {
    const Value& first = graph_.values[concat.inputs[0]];
    const Dims strides = first.descriptor.strides();
    std::int64_t offset = first.offset;
    for (const ValueId input : concat.inputs) {
      const Value& part = graph_.values[input];
      if (part.parent == kNone || part.parent != first.parent || part.offset != offset ||
          part.descriptor.strides() != strides) {
        return false;
      }
      offset += part.shape()[axis] * strides[axis];
    }
    return try_view(concat.outputs[0], first.parent, first.offset, strides);
  }

  Graph& graph_;
  std::vector<Uses> uses_;
};

}  // namespace

void alias_concats(Graph& graph) { ConcatPass(graph).run(); }

}  // namespace dnncuda::engine
