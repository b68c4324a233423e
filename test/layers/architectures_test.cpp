// Generates the kernels of the test networks for each GPU architecture, and compiles them. It needs no GPU.
#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <set>

#include "layers/cuda/kernel.hpp"
#include "layers/ops/epilogue.hpp"
#include "modules/dnn/import/import.hpp"
#include "modules/dnn/opencv/mats.hpp"
#include "test/networks/yolo.hpp"
#include "test/support/attention_graphs.hpp"
#include "test/support/classifiers.hpp"
#include "test/support/gpu.hpp"
#include "test/support/graphs.hpp"
#include "test/support/quantized_graphs.hpp"

namespace dnncuda::test {
namespace {

engine::Plan plan_of(const cv::dnn::Net& net, const Dims& image, const engine::PlanOptions& options) {
  const dnn::CapturedNet captured(net);
  std::vector<dnn::Wanted> wanted;
  for (const cv::String& name : net.getUnconnectedOutLayersNames()) wanted.push_back({captured.pin_named(net, name)});
  return dnn::plan_net(captured, {{dnn::to_shape(image)}}, wanted, options).plan;
}

std::vector<engine::Plan> test_plans(const engine::PlanOptions& options) {
  std::vector<engine::Plan> plans;
  for (const std::string& family : classifier_families()) {
    const std::string model = small_classifier(family);
    plans.push_back(plan_of(cv::dnn::readNetFromONNX(model.data(), model.size()), {1, 3, kSide, kSide}, options));
  }
  plans.push_back(plan_of(small_yolo(YoloOutput::kJoined, 1), {1, 3, kYoloHeight, kYoloWidth}, options));
  for (unsigned seed = 0; seed < 10; ++seed) {
    GraphBuilder b(seed);
    b.graph.outputs = random_typed_graph(b);
    plans.push_back(make_plan(std::move(b.graph), options));
  }
  for (const std::int64_t depth : {15, 64, 256}) {
    GraphBuilder b;
    const ValueId x = b.input({2, 2, 100, depth});
    b.graph.outputs = {attention_in_pieces(b, x, x, x, Scoring::Swin)};
    plans.push_back(make_plan(std::move(b.graph), options));
  }
  GraphBuilder b;
  b.graph.outputs = {quantized_swish(b, quantized_split_block(b), {DataType::Int8, 0.125F, 2}),
                     quantized_self_attention(b, 100)};
  plans.push_back(make_plan(std::move(b.graph), options));
  return plans;
}

/// Those of all candidates, by their source.
void collect_kernels(const engine::Plan& plan, const csl::jit::Gpu& gpu,
                     std::map<std::string, csl::jit::KernelUse>& kernels) {
  const auto tensors_of = [&](const std::vector<ValueId>& ids) {
    std::vector<csl::AnyTensor> tensors;
    for (const ValueId id : ids) {
      const engine::Value& value = plan.graph.values[id];
      // NOLINTNEXTLINE(performance-no-int-to-ptr): only its alignment is looked at.
      tensors.push_back({reinterpret_cast<void*>(plan.offset_in_arena(id)), value.type, value.descriptor});
    }
    return tensors;
  };
  layers::BuildContext builder(nullptr, gpu);
  for (const engine::Node& node : plan.graph.nodes) {
    const std::string name = node.op->name();
    // These generate nothing, and ask a library or the GPU when they are built.
    if (node.op->is_view() || name == "MatMul" || name == "LRN" || name == "HostLayer") continue;
    const layers::Operands operands{tensors_of(node.inputs), tensors_of(node.outputs), node.type};
    for (const layers::Candidate& candidate : layers::KernelRegistry::call(*node.op, operands, builder).candidates) {
      for (const csl::jit::KernelUse& use : candidate.generated) {
        EXPECT_TRUE(use.block.fits(gpu.capabilities))
            << name << " " << candidate.name << " takes " << use.block.shared_bytes;
        kernels.emplace(use.kernel.source(), use);
      }
    }
  }
}

class Architectures : public testing::TestWithParam<int> {};

// Kernels that differ only in their formula or their sizes use the same instructions. So unless
// DNNCUDA_TEST_ALL_KERNELS is set, each architecture compiles one of each template, and its own share of the rest.
TEST_P(Architectures, GetKernelsThatCompileAndFit) {
  constexpr std::size_t kShares = 16;
  const csl::jit::Gpu gpu{{GetParam()}, capabilities_of_architecture(GetParam())};
  std::map<std::string, csl::jit::KernelUse> kernels;
  for (const DataType target : {DataType::Half, DataType::Float}) {
    for (const engine::Plan& plan :
         test_plans({target, true, {true, gpu.capabilities.tensor_cores, gpu.target.has_wgmma()}})) {
      collect_kernels(plan, gpu, kernels);
    }
  }
  std::set<std::string> templates;
  std::size_t index = GetParam();
  for (const auto& [source, use] : kernels) {
    const std::size_t start = source.rfind("__launch_bounds__");
    const std::string signature = source.substr(source.find(' ', start), source.rfind('<') - source.find(' ', start));
    const bool is_new = templates.insert(signature).second;
    if (!is_new && ++index % kShares != 0 && std::getenv("DNNCUDA_TEST_ALL_KERNELS") == nullptr) continue;
    EXPECT_NO_THROW(use.kernel.compile()) << source;
  }
  EXPECT_GE(templates.size(), gpu.capabilities.tensor_cores ? 12U : 8U);
  RecordProperty("kernels", static_cast<int>(kernels.size()));
}

INSTANTIATE_TEST_SUITE_P(Sm, Architectures, testing::Values(75, 80, 86, 89, 90, 100, 120),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dnncuda::test
