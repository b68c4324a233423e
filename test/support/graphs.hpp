// Builds the engine's graphs from seeded values, and runs their plans.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "layers/ops/pooling.hpp"
#include "modules/engine/graph/backend.hpp"
#include "modules/engine/graph/expressions.hpp"
#include "test/support/arrays.hpp"

namespace dnncuda::test {

using engine::Function;
using engine::ValueId;

class GraphBuilder {
 public:
  explicit GraphBuilder(unsigned seed = 1) : random(seed) {}

  Dims shape(ValueId x) const { return graph.values[x].shape(); }
  DataType type(ValueId x) const { return graph.values[x].type; }

  ValueId input(const Dims& of_shape, double low = -1, double high = 1) {
    return input(random.array(of_shape, low, high));
  }
  ValueId input(const Array& values, DataType of_type = DataType::Float);
  layers::Constant noise(const Dims& of_shape, double low = -1, double high = 1);
  ValueId constant(const Dims& of_shape, double low = -1, double high = 1) {
    return graph.add_constant(noise(of_shape, low, high));
  }
  ValueId scalar(float value) { return graph.add_constant(layers::Constant::of({}, {value})); }
  /// A constant with a term for each channel of x.
  ValueId channel_terms(ValueId x, double low = -1, double high = 1);

  ValueId apply(Function function, const std::vector<ValueId>& operands) {
    return add_function(graph, function, operands);
  }
  ValueId apply(Function function, ValueId x, float number) { return apply(function, {x, scalar(number)}); }
  ValueId cast(ValueId x, DataType to) { return add_cast(graph, x, to); }
  ValueId reduce(Function function, ValueId x, const std::vector<int>& axes) {
    return add_reduction(graph, function, x, axes);
  }

  /// These keep ordinary values ordinary, times `gain`.
  ValueId conv(ValueId x, std::int64_t channels, int size = 3, int groups = 1, double gain = 1);
  ValueId dense(ValueId x, std::int64_t outputs, double gain = 1);
  ValueId pool(layers::PoolingKind kind, ValueId x, int size, int stride);

  ValueId reshape(ValueId x, const Dims& to);
  ValueId permute(ValueId x, const std::vector<int>& order);
  ValueId slice(ValueId x, int axis, std::int64_t first, std::int64_t count);

  // In pieces, as exporters write them.
  ValueId tanh_gelu(ValueId x);
  /// Interleaves the channels of two images.
  ValueId channel_shuffle(ValueId x, ValueId y);
  /// Doubles the height and the width.
  ValueId pixel_shuffle(ValueId x);
  ValueId standardized(ValueId x, const std::vector<int>& axes);
  ValueId rms_norm(ValueId x, int axis);
  /// As torch's F.normalize: the norm loses its axis, and is expanded again.
  ValueId l2_norm(ValueId x, int axis);
  ValueId group_norm(ValueId x, std::int64_t groups);

  Random random;
  engine::Graph graph;
  std::vector<Array> inputs;
};

/// It makes the same graph on each call, and returns its outputs.
using GraphRecipe = std::function<std::vector<ValueId>(GraphBuilder&)>;

engine::Plan plan_of(const GraphRecipe& recipe, const engine::PlanOptions& options);

struct GraphRun {
  std::vector<Array> outputs;
  std::vector<std::string> nodes;  ///< The names of those that are not views.
  int launches;
};

/// On the reference executor, if there is no backend.
GraphRun run_graph(const GraphRecipe& recipe, unsigned seed, const engine::PlanOptions& options,
                   engine::Backend* backend = nullptr);

/// Against the same graph in fp32 without fusion, on the reference executor. Integers must be equal, and floats within
/// a relative error of 1e-4 in fp32 and 0.02 in fp16.
GraphRun expect_right_results(const GraphRecipe& recipe, unsigned seed, const engine::PlanOptions& options,
                              engine::Backend* backend = nullptr);

/// A graph of all types, with each pattern that the passes fuse. Its float results are continuous in its inputs.
std::vector<ValueId> random_typed_graph(GraphBuilder& b);

}  // namespace dnncuda::test
