// An import rule turns one OpenCV layer into nodes. OpenCV's CPU code defines what the layer means.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "modules/dnn/capture.hpp"
#include "modules/dnn/mats.hpp"
#include "modules/engine/graph.hpp"

namespace dnncuda::dnn {

using csl::Dims;
using engine::ValueId;
using Values = std::vector<ValueId>;

/// Leaves the layer to the CPU. The user is told the reason.
[[noreturn]] inline void decline(const std::string& reason) { throw csl::NotSupportedError(reason); }

/// What a rule sees of its layer and of the graph.
class LayerImport {
 public:
  LayerImport(engine::Graph& graph, const CapturedLayer& layer, Values inputs, const Shapes& outputs)
      : graph_(graph), layer_(layer), inputs_(std::move(inputs)), outputs_(outputs) {}

  const cv::dnn::LayerParams& params() const { return layer_.record->params; }
  const std::vector<cv::Mat>& blobs() const { return layer_.blobs; }
  const Values& inputs() const { return inputs_; }
  std::size_t output_count() const { return outputs_.size(); }
  Dims output_shape(std::size_t index = 0) const { return to_dims(outputs_.at(index)); }
  Dims shape(ValueId value) const { return graph_.values[value].shape(); }
  std::optional<layers::Constant> constant(ValueId value) const { return graph_.values[value].constant; }

  /// The layer's only input.
  ValueId input() const {
    if (inputs_.size() != 1) decline("it has " + std::to_string(inputs_.size()) + " inputs");
    return inputs_[0];
  }

  template <class Layer>
  bool is() const {
    return dynamic_cast<const Layer*>(layer_.live.get()) != nullptr;
  }

  /// The instance as OpenCV's class for the type. A program may have registered its own class under that name.
  template <class Layer>
  const Layer& as() const {
    if (!is<Layer>()) decline("the program has its own implementation of this type");
    return static_cast<const Layer&>(*layer_.live);
  }

  template <class Op>
  ValueId add(Op op, Values from) {
    return graph_.add(std::move(op), std::move(from), layer_.record->id);
  }
  ValueId add_constant(const cv::Mat& values, const Dims& shape) {
    return graph_.add_constant(to_constant(values, shape));
  }
  ValueId reshape(ValueId value, const Dims& to);

  /// An axis of `value` that may count from the end, as one that counts from the start.
  int axis_of(ValueId value, int axis) const;

 private:
  engine::Graph& graph_;
  const CapturedLayer& layer_;
  Values inputs_;
  const Shapes& outputs_;
};

/// Returns the layer's outputs. Those at the end may be left out: the layer then stays on the CPU if they are wanted.
using Rule = Values (*)(LayerImport&);

/// Meant to initialize a constant at namespace scope.
bool register_rules(std::initializer_list<std::pair<const char*, Rule>> rules) noexcept;
/// Null if there is none.
Rule find_rule(const std::string& type);

/// a `kind` b with broadcasting, as a node that fuses wherever the operands allow one.
ValueId add_arithmetic(LayerImport& layer, csl::nn::BinaryKind kind, ValueId a, ValueId b);
ValueId add_scaling(LayerImport& layer, ValueId value, float factor);

}  // namespace dnncuda::dnn
