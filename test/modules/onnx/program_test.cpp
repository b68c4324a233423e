#include "layers/ops/expression.hpp"
#include "layers/ops/inner_product.hpp"
#include "modules/onnx/runner.hpp"
#include "modules/onnx/tensors.hpp"
#include "test/modules/onnx/protos.hpp"
#include "test/support/instructions.hpp"

namespace dnncuda::onnx::protos {
namespace {

using testing::ElementsAre;

const std::string kEnds = input("x") + output("y");

/// The reference executor, with an account of what it is asked for.
struct CountingBackend : engine::Backend {
  std::string device_name() const override { return real->device_name(); }
  engine::KernelSupport kernel_support(const engine::Announce& announce) override {
    return real->kernel_support(announce);
  }
  engine::Peaks peaks() const override { return real->peaks(); }
  std::size_t memory_bytes() const override { return real->memory_bytes(); }
  std::unique_ptr<engine::Executor> make_executor(engine::Plan plan, const engine::Announce& announce) override {
    ++plans;
    return real->make_executor(std::move(plan), announce);
  }
  void forget_constants() override {}
  bool is_capturing(void* /*stream*/) const override { return false; }
  std::shared_ptr<void> allocate_pinned(std::size_t bytes) override { return real->allocate_pinned(bytes); }
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    ++allocations;
    return real->allocate(bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes, std::size_t rows, std::size_t pitch) override {
    copies.push_back(bytes * rows);
    real->copy(to, from, bytes, rows, pitch);
  }
  void copy_ahead(void* to, const void* from, std::size_t bytes) override { real->copy_ahead(to, from, bytes); }
  bool holds(const void* memory, std::size_t bytes) const override { return real->holds(memory, bytes); }
  void await(void* stream) const override { real->await(stream); }
  int device() const override { return real->device(); }

  std::unique_ptr<engine::Backend> real{dnncuda_open_backend(0)};
  int plans = 0;
  int allocations = 0;
  std::vector<std::size_t> copies;
};

struct Loaded {
  explicit Loaded(const std::string& graph) : program(read(file_of(graph))), runner(program, backend, {}, {}) {}

  std::optional<WholeGraph> import(const Dims& shape) { return program.import({shape}, {y}); }
  engine::Plan plan(const Dims& shape) {
    std::optional<WholeGraph> whole = import(shape);
    return whole ? engine::make_plan(std::move(whole->graph), {}) : throw std::logic_error("it has several stages");
  }
  std::vector<float> run(const std::vector<float>& x) {
    const Constant result = runner.run({Constant::of({static_cast<std::int64_t>(x.size())}, x)}, {y}).at(0).tensor;
    return {result.floats(), result.floats() + result.size()};
  }

  CountingBackend backend;
  Program program;
  Runner runner;
  int y = program.model().graph.outputs[0].value;
};

TEST(OnnxProgram, ComputesShapesWhenItPlans) {
  Loaded model(kEnds + node("Shape", {"x"}, {"shape"}) + node("Mul", {"shape", "shape"}, {"squares"}) +
               node("Sqrt", {"squares"}, {"roots"}) + node("Cast", {"roots"}, {"sizes"}, integer("to", 7)) +
               node("Reshape", {"x", "sizes"}, {"t"}) + node("Relu", {"t"}, {"y"}));
  EXPECT_EQ(engine::launch_count(model.plan({3, 5})), 1);
}

TEST(OnnxProgram, SharesDequantizedWeightsBetweenPlans) {
  Loaded model(kEnds + weights("q", Element::Int8, {32, 32}, pb::bytes(9, std::string(1024, 3))) + scalar("s", 0.5F) +
               node("DequantizeLinear", {"q", "s"}, {"w"}) + node("Transpose", {"w"}, {"t"}) +
               node("MatMul", {"x", "t"}, {"y"}));
  const engine::Plan first = model.plan({1, 32});
  const engine::Plan second = model.plan({7, 32});
  ASSERT_EQ(engine::launch_count(first), 1);
  EXPECT_EQ(first.graph.op_at<layers::InnerProduct>(0)->weights.floats()[5], 1.5);
  EXPECT_EQ(first.graph.op_at<layers::InnerProduct>(0)->weights.data,
            second.graph.op_at<layers::InnerProduct>(0)->weights.data);
}

TEST(OnnxProgram, TakesGeluInPiecesAsOneFunction) {
  const auto last_function = [](float divisor) {
    Loaded model(kEnds + scalar("d", divisor) + scalar("one", 1) + scalar("half", 0.5F) +
                 node("Div", {"x", "d"}, {"a"}) + node("Erf", {"a"}, {"b"}) + node("Add", {"b", "one"}, {"c"}) +
                 node("Mul", {"x", "c"}, {"e"}) + node("Mul", {"e", "half"}, {"y"}));
    return model.plan({8}).graph.op_at<layers::ExpressionOp>(0)->expression.last().function;
  };
  EXPECT_EQ(last_function(M_SQRT2), layers::Function::Gelu);
  EXPECT_EQ(last_function(1.414F), layers::Function::Multiply);
}

TEST(OnnxProgram, ShufflesOrReflectsAnImageInOnePass) {
  const auto sizes = [](const std::string& name, const Dims& values) {
    return weights(name, Element::Int64, {static_cast<std::int64_t>(values.size())}, pb::numbers(7, values));
  };
  const auto list = [](const std::string& name, const Dims& values) {
    return pb::bytes(5, pb::bytes(1, name) + pb::numbers(8, values));
  };
  const auto launches_between_pools = [&](const std::string& steps) {
    const std::string window = list("kernel_shape", {2, 2});
    return engine::launch_count(
        Loaded(kEnds + node("MaxPool", {"x"}, {"a"}, window) + steps + node("MaxPool", {"b"}, {"y"}, window))
            .plan({2, 16, 6, 6}));
  };
  const int least = launches_between_pools(node("Identity", {"a"}, {"b"}));
  EXPECT_EQ(launches_between_pools(sizes("split", {2, 2, 8, 5, 5}) + sizes("whole", {2, 16, 5, 5}) +
                                   node("Reshape", {"a", "split"}, {"s"}) +
                                   node("Transpose", {"s"}, {"t"}, list("perm", {0, 2, 1, 3, 4})) +
                                   node("Reshape", {"t", "whole"}, {"b"})),
            least + 1);
  EXPECT_EQ(launches_between_pools(
                sizes("pads", {0, 0, 1, 2, 0, 0, 2, 1}) +
                node("Pad", {"a", "pads"}, {"b"}, pb::bytes(5, pb::bytes(1, "mode") + pb::bytes(4, "reflect")))),
            least + 1);
}

TEST(OnnxProgram, NamesTheNodeThatDoesNotFit) {
  Loaded model(kEnds + weights("w", Element::Float, {2}, pb::raw<float>(9, {1, 2})) +
               node("MatMul", {"x", "w"}, {"y"}));
  EXPECT_THAT([&] { model.import({4, 3}); }, fails_with("node \"y\" (MatMul): it cannot multiply 4x3 by 2"));
}

// cuBLASLt and cuDNN write the type that they read, and would round or overflow such sums as halves.
TEST(OnnxProgram, SumsIntegersInFloatsWhateverTheTarget) {
  Loaded model(input("x", Element::UInt8) + output("y") +
               weights("w", Element::UInt8, {4, 2}, pb::bytes(9, std::string(8, 1))) +
               node("MatMulInteger", {"x", "w"}, {"y"}));
  for (const bool fuses : {false, true}) {
    std::optional<WholeGraph> whole = model.import({3, 4});
    if (!whole) FAIL() << "it has several stages";
    const engine::Plan plan = engine::make_plan(std::move(whole->graph), {DataType::Half, fuses});
    std::vector<DataType> types;
    for (const engine::Node& each : plan.graph.nodes) {
      if (dynamic_cast<const layers::InnerProduct*>(each.op.get()) != nullptr) types.push_back(each.type);
    }
    EXPECT_THAT(types, ElementsAre(DataType::Float));
  }
}

TEST(OnnxCost, OfReadingAndPlanningIsLinear) {
  if (!test::counts_instructions()) GTEST_SKIP() << test::kNotCounted;
  const auto instructions_for = [](int count) {
    std::string graph = input("t0") + output("t" + std::to_string(count));
    for (int i = count; i-- > 0;)
      graph += node(i % 2 == 0 ? "Transpose" : "Softmax", {"t" + std::to_string(i)}, {"t" + std::to_string(i + 1)});
    return test::instructions_of([&] { EXPECT_GE(Loaded(graph).plan({4, 4}).graph.nodes.size(), count / 8); });
  };
  const std::int64_t few = instructions_for(2000);
  EXPECT_LT(instructions_for(20000), test::kMostForTenfold * few);
}

const std::string kSumOfPositives = kEnds + scalar("zero", 0) + node("Greater", {"x", "zero"}, {"is"}) +
                                    node("NonZero", {"is"}, {"at"}) + node("Gather", {"x", "at"}, {"chosen"}) +
                                    node("ReduceSum", {"chosen"}, {"y"});

TEST(OnnxRunner, BringsOnlyCountsToTheHost) {
  Loaded model(kSumOfPositives);
  EXPECT_FALSE(model.import({1000}));
  EXPECT_THAT(model.run(std::vector<float>(1000, 2)), ElementsAre(2000));
  EXPECT_THAT(model.backend.copies, ElementsAre(4000, 8, 4));  // The input, the count and the result.
}

TEST(OnnxRunner, PlansAStageOnceForEachCount) {
  Loaded model(kSumOfPositives);
  EXPECT_THAT(model.run({1, -1, 2}), ElementsAre(3));
  EXPECT_THAT(model.run({1, 4, 2}), ElementsAre(7));
  EXPECT_THAT(model.run({-1, -1, 0}), ElementsAre(0));
  const int allocations = model.backend.allocations;
  EXPECT_THAT(model.run({-1, 5, 6}), ElementsAre(11));
  EXPECT_EQ(model.backend.plans, 3);
  EXPECT_EQ(model.backend.allocations, allocations);
}

TEST(OnnxRunner, PlansALoopsBodyOnce) {
  const std::string body = input("i", Element::Int64) + input("c", Element::Bool) + input("v") +
                           node("Add", {"v", "one"}, {"next"}) + node("Less", {"next", "limit"}, {"more"}) +
                           output("more") + output("next");
  Loaded model(kEnds + scalar("one", 1) + scalar("limit", 300) + node("Less", {"x", "limit"}, {"starts"}) +
               node("Loop", {"", "starts", "x"}, {"y"}, subgraph("body", body)));
  EXPECT_THAT(model.run({0.5F}), ElementsAre(300.5));
  EXPECT_THAT(model.run({400}), ElementsAre(400));
  EXPECT_EQ(model.backend.plans, 2);
}

}  // namespace
}  // namespace dnncuda::onnx::protos
