#include <algorithm>

#include "layers/ops/expression.hpp"
#include "layers/ops/inner_product.hpp"
#include "layers/ops/views.hpp"
#include "modules/engine/graph/compose.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

using layers::ExpressionOp;
using layers::Reshape;
using layers::View;

std::int64_t size_after(const Dims& shape, int axis) { return size_between(shape, axis + 1, shape.size()); }

/// Of every `length` runs of `run` elements, the one at `index`. A reshape leaves it as it is.
struct Pick {
  bool operator==(const Pick& other) const {
    return length == other.length && index == other.index && run == other.run;
  }

  /// The one that it shortens, if it shortens only one.
  std::optional<int> axis_in(const Dims& shape) const {
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      const std::int64_t step = size_after(shape, axis);
      if (run % step == 0 && shape[axis] * step % (length * run) == 0) return axis;
    }
    return std::nullopt;
  }
  Dims shortened(Dims shape) const {
    shape.at(axis_in(shape).value_or(-1)) /= length;
    return shape;
  }
  /// The same places along `axis`, in a tensor whose other axes differ.
  Pick moved(int axis, const Dims& from, const Dims& to) const {
    return {length, index, run / size_after(from, axis) * size_after(to, axis)};
  }

  std::int64_t length;
  std::int64_t index;
  std::int64_t run;
};

/// What a node needs of each input. Nothing stands for all of it.
using Needed = std::vector<std::optional<Pick>>;

class Picker {
 public:
  explicit Picker(Graph& graph)
      : graph_(graph),
        uses_(uses_of(graph)),
        needed_(graph.nodes.size()),
        picks_(graph.nodes.size()),
        is_short_(graph.values.size()) {}

  void run() {
    for (int index = static_cast<int>(graph_.nodes.size()); index-- > 0;) find_needs(index);
    std::size_t index = 0;
    for (Node& node : std::exchange(graph_.nodes, {})) {
      // The other steps alone are not worth a change, as they may be an epilogue.
      const bool is_gemm = dynamic_cast<const layers::InnerProduct*>(node.op.get()) != nullptr;
      const auto is_short = [&](ValueId input) { return is_short_[input]; };
      const bool follows = std::any_of(node.inputs.begin(), node.inputs.end(), is_short);
      if (const std::optional<Pick>& pick = picks_[index]; pick && (is_gemm || follows)) {
        shorten(node, *pick, needed_[index]);
      } else if (follows) {
        node.op = std::make_unique<Reshape>(shape_of(node.outputs[0]));
      }
      graph_.nodes.push_back(std::move(node));
      ++index;
    }
  }

 private:
  const Dims& shape_of(ValueId value) const { return graph_.values[value].shape(); }

  /// What the node picks, if it is a slice of one place along one axis.
  std::optional<Pick> picked_by(int index) const {
    const auto* view = graph_.op_at<View>(index);
    if (view == nullptr) return std::nullopt;
    const Dims& whole = shape_of(graph_.nodes[index].inputs[0]);
    for (int axis = 0; axis < static_cast<int>(whole.size()); ++axis) {
      if (whole[axis] > 1 && view->is_slice(whole, axis) && view->axes[axis].size == 1)
        return Pick{whole[axis], view->start[axis], size_after(whole, axis)};
    }
    return std::nullopt;
  }

  /// What all readers need of the value, if they agree.
  std::optional<Pick> pick_of(ValueId value) const {
    const std::vector<Uses::Reader>& readers = uses_[value].readers;
    if (uses_[value].is_output || readers.empty()) return std::nullopt;
    const auto of = [&](Uses::Reader reader) { return needed_[reader.node][reader.input]; };
    const auto agrees = [&](Uses::Reader reader) { return of(reader) == of(readers[0]); };
    return std::all_of(readers.begin(), readers.end(), agrees) ? of(readers[0]) : std::nullopt;
  }

  void find_needs(int index) {
    const Node& node = graph_.nodes[index];
    Needed& needed = needed_[index] = Needed(node.inputs.size());
    if (const std::optional<Pick> own = picked_by(index)) needed[0] = own;
    const Dims& shape = shape_of(node.outputs[0]);
    const std::optional<Pick> pick = pick_of(node.outputs[0]);
    const std::optional<int> axis = pick ? pick->axis_in(shape) : std::nullopt;
    if (!pick || !axis) return;
    const auto* expression = graph_.op_at<ExpressionOp>(index);
    if (graph_.op_at<Reshape>(index) != nullptr) {
      needed[0] = pick;
    } else if (graph_.op_at<layers::InnerProduct>(index) != nullptr && node.inputs.size() == 1 && *axis == 0) {
      needed[0] = pick->moved(0, shape, shape_of(node.inputs[0]));
    } else if (expression != nullptr && !expression->is_regrouped && shape == expression->operand_shapes.back() &&
               expression->row[*axis] > 1) {
      for (std::size_t i = 0; i < needed.size(); ++i) {
        const Dims& own = expression->operand_shapes[i];
        if (own[*axis] > 1) needed[i] = pick->moved(*axis, shape, own);
      }
    } else {
      return;
    }
    picks_[index] = pick;
  }

  ValueId add_slice(ValueId whole, const Pick& pick) {
    const Dims shape = shape_of(whole);
    const Dims runs{csl::element_count(shape) / pick.length / pick.run, pick.length, pick.run};
    const ValueId part = graph_.add(View::slice(runs, 1, pick.index, 1), {graph_.add(Reshape(runs), {whole})});
    return graph_.add(Reshape(pick.shortened(shape)), {part});
  }

  void shorten(Node& node, const Pick& pick, const Needed& needed) {
    for (std::size_t i = 0; i < needed.size(); ++i) {
      const std::optional<Pick>& own = needed[i];
      if (own && !is_short_[node.inputs[i]]) node.inputs[i] = add_slice(node.inputs[i], *own);
    }
    const int axis = pick.axis_in(shape_of(node.outputs[0])).value_or(0);
    const Dims shape = pick.shortened(shape_of(node.outputs[0]));
    if (auto* reshape = dynamic_cast<Reshape*>(node.op.get())) reshape->shape = shape;
    if (auto* op = dynamic_cast<ExpressionOp*>(node.op.get())) {
      op->shape[axis] = op->row[axis] = op->output_shape[axis] = shape[axis];
      for (Dims& operand : op->operand_shapes) operand[axis] = std::min(operand[axis], shape[axis]);
    }
    graph_.values[node.outputs[0]].descriptor = TensorDescriptor(shape);
    is_short_[node.outputs[0]] = true;
  }

  Graph& graph_;
  std::vector<Uses> uses_;
  std::vector<Needed> needed_;              ///< By node.
  std::vector<std::optional<Pick>> picks_;  ///< By node: what is needed of its result, if it can compute only that.
  std::vector<bool> is_short_;              ///< By value.
};

}  // namespace

void skip_unpicked_rows(Graph& graph) { Picker(graph).run(); }

}  // namespace dnncuda::engine
