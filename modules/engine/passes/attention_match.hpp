// Finds a matrix product, element-wise steps, a softmax and a second product, however exporters arrange them.
#pragma once

#include <vector>

#include "modules/engine/graph/graph.hpp"
#include "modules/engine/passes/quantizing.hpp"

namespace dnncuda::engine {

struct AttentionMatch {
  /// A tensor that a step reads beside the scores. `shape` broadcasts to `over`, in which that step sees the scores.
  struct Operand {
    ValueId value;
    Dims shape;
    Dims over;
  };

  int scoring = kNone;              ///< The first product.
  int mixing = kNone;               ///< The second.
  bool transposes_product = false;  ///< Whether the scores start as the transpose of the first.
  /// Whether the scores have a row for each key, and the softmax runs down their columns.
  bool keys_are_rows = false;
  /// Whether the second is valuesᵀ sharesᵀ, and so gives the transposed result.
  bool values_are_left = false;
  float scale = 1;
  layers::Expression scores = layers::Expression::identity();  ///< Of the scaled product, and then the operands.
  std::vector<Operand> operands;
  bool zeroes_undefined_rows = false;
  std::optional<Levels> share_levels;  ///< If the softmax is quantized.
  /// The nodes that multiply the first product's factors by a number, which `scale` includes.
  std::vector<int> scalings;
  std::vector<int> layers;
};

/// Nothing outside a match reads the tensors inside it, and no two share a node.
std::vector<AttentionMatch> match_attention(const Graph& graph, const std::vector<Uses>& uses);

}  // namespace dnncuda::engine
