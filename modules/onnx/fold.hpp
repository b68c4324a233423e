// Computes nodes whose inputs are all constant when a plan is made: shapes, masks, and weights in other forms.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "layers/ops/expression.hpp"
#include "modules/engine/graph/graph.hpp"
#include "modules/onnx/model.hpp"

namespace dnncuda::onnx {

/// Large results are shared for as long as some plan holds them, so that they lie on the GPU once.
class Folder {
 public:
  /// Each plan may compute this many elements, so that a small file cannot ask for any amount of memory. Further nodes
  /// stay in the graph.
  explicit Folder(std::int64_t elements_per_plan) : elements_per_plan_(elements_per_plan) {}

  void begin_plan();
  /// Counts elements that the caller is about to compute. False if the plan has too few left.
  bool spend(std::int64_t elements);
  /// Nothing if the node has to run on the GPU.
  std::optional<Constant> fold(const engine::Graph& graph, const engine::Node& node);
  /// What `make` gives for these inputs. `recipe` names all else that it depends on.
  Constant derive(std::string recipe, const std::vector<Constant>& inputs, const std::function<Constant()>& make);

 private:
  struct Derived {
    Constant result;
    std::vector<Constant> inputs;  ///< So that their addresses, which are in the key, are not used again.
  };

  std::int64_t elements_per_plan_;
  std::int64_t elements_left_ = 0;
  std::map<std::string, std::weak_ptr<const Derived>> derived_;
};

/// For an element-wise expression, or one that only reduces its input.
Constant evaluate(const layers::ExpressionOp& op, const std::vector<Constant>& inputs);
bool can_evaluate(const layers::ExpressionOp& op);

/// The offsets of a strided tensor's elements, in row-major order.
class Offsets {
 public:
  /// The tensor broadcasts to `shape`, which has its rank.
  Offsets(const csl::TensorDescriptor& tensor, const Dims& shape);

  std::int64_t next() {
    const std::int64_t offset = offset_;
    advance(1);
    return offset;
  }

  /// Calls `visit` with 0 to `count` - 1, each with the next offset.
  template <class Visit>
  void for_next(std::int64_t count, const Visit& visit) {
    for (std::int64_t done = 0; done < count;) {
      const auto [size, stride, at] = axes_[0];
      const std::int64_t first = offset_;
      const std::int64_t run = std::min(count - done, size - at);
      for (std::int64_t i = 0; i < run; ++i) visit(done + i, first + i * stride);
      advance(run);
      done += run;
    }
  }

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
    std::int64_t at = 0;
  };

  /// At most to the end of the innermost axis.
  void advance(std::int64_t steps) {
    for (Axis& axis : axes_) {
      offset_ += axis.stride * steps;
      axis.at += steps;
      if (axis.at < axis.size) break;
      offset_ -= axis.stride * axis.size;
      axis.at = 0;
      steps = 1;
    }
  }

  std::vector<Axis> axes_;  ///< From the innermost, merged where they can be. There is at least one.
  std::int64_t offset_ = 0;
};

}  // namespace dnncuda::onnx
