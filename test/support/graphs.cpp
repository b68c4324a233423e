#include "test/support/graphs.hpp"

#include <cmath>

#include "layers/ops/concat.hpp"
#include "layers/ops/convolution.hpp"
#include "layers/ops/inner_product.hpp"
#include "layers/ops/views.hpp"
#include "test/reference/executor.hpp"

namespace dnncuda::test {

using namespace layers;

ValueId GraphBuilder::input(const Array& values, DataType of_type) {
  return graph.add_input(inputs.emplace_back(values).shape, of_type);
}

Constant GraphBuilder::noise(const Dims& of_shape, double low, double high) {
  const Array values = random.array(of_shape, low, high, DataType::Float);
  return Constant::of(of_shape, std::vector<float>(values.values.begin(), values.values.end()));
}

ValueId GraphBuilder::channel_terms(ValueId x, double low, double high) {
  Dims terms(shape(x).size() - 1, 1);
  terms.at(0) = shape(x)[1];
  return constant(terms, low, high);
}

ValueId GraphBuilder::conv(ValueId x, std::int64_t channels, int size, int groups, double gain) {
  const std::int64_t depth = shape(x)[1] / groups;
  const double bound = gain * std::sqrt(3.0 / static_cast<double>(depth * size * size));
  const csl::nn::Pair pad{size / 2, size / 2};
  return graph.add(Convolution(noise({channels, depth, size, size}, -bound, bound),
                               {{size, size}, {1, 1}, {1, 1}, pad, pad}, groups),
                   {x});
}

ValueId GraphBuilder::dense(ValueId x, std::int64_t outputs, double gain) {
  const double bound = gain * std::sqrt(3.0 / static_cast<double>(shape(x)[1]));
  return graph.add(InnerProduct(noise({outputs, shape(x)[1]}, -bound, bound), InnerProduct::Order::OutputsByInputs),
                   {x});
}

ValueId GraphBuilder::pool(PoolingKind kind, ValueId x, int size, int stride) {
  const csl::nn::Pair pad{(size - 1) / 2, (size - 1) / 2};
  const auto count = [&](int axis) { return static_cast<int>(shape(x)[axis] + stride - 1) / stride; };
  return graph.add(Pooling(kind, {{size, size}, {stride, stride}, {1, 1}, pad, pad}, {count(2), count(3)}), {x});
}

ValueId GraphBuilder::reshape(ValueId x, const Dims& to) { return graph.add(Reshape(to), {x}); }

ValueId GraphBuilder::permute(ValueId x, const std::vector<int>& order) {
  return graph.add(View::permute(shape(x), order), {x});
}

ValueId GraphBuilder::slice(ValueId x, int axis, std::int64_t first, std::int64_t count) {
  return graph.add(View::slice(shape(x), axis, first, count), {x});
}

ValueId GraphBuilder::channel_shuffle(ValueId x, ValueId y) {
  const Dims in = shape(x);
  const ValueId both = reshape(graph.add(layers::Concat(1), {x, y}), {in[0], 2, in[1], in[2], in[3]});
  return reshape(permute(both, {0, 2, 1, 3, 4}), {in[0], 2 * in[1], in[2], in[3]});
}

ValueId GraphBuilder::pixel_shuffle(ValueId x) {
  const Dims in = shape(x);
  const ValueId phases = permute(reshape(x, {in[0], 2, 2, in[1] / 4, in[2], in[3]}), {0, 4, 1, 5, 2, 3});
  return permute(reshape(phases, {in[0], 2 * in[2], 2 * in[3], in[1] / 4}), {0, 3, 1, 2});
}

ValueId GraphBuilder::tanh_gelu(ValueId x) {
  const ValueId cubic = apply(Function::Add, {x, apply(Function::Multiply, apply(Function::Pow, x, 3), 0.044715F)});
  const ValueId gate = apply(Function::Add, apply(Function::Tanh, {apply(Function::Multiply, cubic, 0.7978846F)}), 1);
  return apply(Function::Multiply, {apply(Function::Multiply, x, 0.5F), gate});
}

ValueId GraphBuilder::standardized(ValueId x, const std::vector<int>& axes) {
  const ValueId centered = apply(Function::Subtract, {x, reduce(Function::Mean, x, axes)});
  const ValueId variance = reduce(Function::Mean, apply(Function::Pow, centered, 2), axes);
  return apply(Function::Divide, {centered, apply(Function::Sqrt, {apply(Function::Add, variance, 0.05F)})});
}

ValueId GraphBuilder::rms_norm(ValueId x, int axis) {
  const ValueId power = reduce(Function::Mean, apply(Function::Multiply, {x, x}), {axis});
  return apply(Function::Multiply,
               {x, apply(Function::Reciprocal, {apply(Function::Sqrt, {apply(Function::Add, power, 0.05F)})})});
}

ValueId GraphBuilder::l2_norm(ValueId x, int axis) {
  const ValueId sum = reduce(Function::Sum, apply(Function::Multiply, {x, x}), {axis});
  Dims without = shape(x);
  without.erase(without.begin() + axis);
  const ValueId norm = apply(Function::Max, apply(Function::Sqrt, {reshape(sum, without)}), 0.2F);
  return apply(Function::Divide, {x, graph.add(View::expand(shape(sum), shape(x)), {reshape(norm, shape(sum))})});
}

ValueId GraphBuilder::group_norm(ValueId x, std::int64_t groups) {
  const Dims whole = shape(x);
  const ValueId rows = reshape(x, {whole[0], groups, csl::element_count(whole) / whole[0] / groups});
  const ValueId scaled =
      apply(Function::Multiply, {reshape(standardized(rows, {2}), whole), channel_terms(x, 0.5, 1.5)});
  return apply(Function::Add, {scaled, channel_terms(x)});
}

engine::Plan plan_of(const GraphRecipe& recipe, const engine::PlanOptions& options) {
  GraphBuilder b;
  b.graph.outputs = recipe(b);
  return make_plan(std::move(b.graph), options);
}

GraphRun run_graph(const GraphRecipe& recipe, unsigned seed, const engine::PlanOptions& options,
                   engine::Backend* backend) {
  GraphBuilder b(seed);
  b.graph.outputs = recipe(b);
  engine::Plan plan = make_plan(std::move(b.graph), options);
  GraphRun run{{}, {}, launch_count(plan)};
  for (const engine::Node& node : plan.graph.nodes) {
    if (!node.op->is_view()) run.nodes.emplace_back(node.op->name());
  }
  std::vector<std::vector<std::int64_t>> memory;
  const auto allocate = [&](const std::vector<ValueId>& ids) {
    std::vector<reference::AnyTensor> tensors;
    for (const ValueId id : ids) {
      const engine::Value& value = plan.graph.values[id];
      tensors.push_back(
          {memory.emplace_back(value.descriptor.size()).data(), value.type, TensorDescriptor(value.shape())});
    }
    return tensors;
  };
  const std::vector<reference::AnyTensor> inputs = allocate(plan.graph.inputs);
  const std::vector<reference::AnyTensor> outputs = allocate(plan.graph.outputs);
  const std::unique_ptr<engine::Executor> executor =
      backend != nullptr ? backend->make_executor(std::move(plan), [](const std::string& /*notice*/) {})
                         : reference::make_executor(std::move(plan));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    reference::write(inputs[i], b.inputs[i]);
    executor->send_ahead(i, inputs[i].data, 0, b.inputs[i].size());
  }
  std::vector<void*> targets;
  targets.reserve(outputs.size());
  for (const reference::AnyTensor& output : outputs) targets.push_back(output.data);
  executor->run(targets);
  for (const reference::AnyTensor& output : outputs) run.outputs.push_back(reference::read(output));
  return run;
}

GraphRun expect_right_results(const GraphRecipe& recipe, unsigned seed, const engine::PlanOptions& options,
                              engine::Backend* backend) {
  const std::vector<Array> expected = run_graph(recipe, seed, {DataType::Float, false}).outputs;
  GraphRun run = run_graph(recipe, seed, options, backend);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", " << name_of(options.target)
                                    << (options.fusion ? "" : " without fusion") << ", output " << i << " of "
                                    << testing::PrintToString(run.nodes));
    EXPECT_EQ(run.outputs[i].integers, expected[i].integers);
    EXPECT_LE(relative_error(run.outputs[i], expected[i]), options.target == DataType::Half ? 0.02 : 1e-4);
  }
  return run;
}

}  // namespace dnncuda::test
