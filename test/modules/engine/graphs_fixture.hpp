// graphs_test.cpp instantiates its tests for the reference executor and for the GPU.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "test/support/graphs.hpp"
#include "test/support/skip.hpp"

namespace dnncuda::test {

using Recipe = std::function<ValueId(GraphBuilder&)>;

enum class Where : std::uint8_t { Reference, Gpu, GpuWithoutNvrtc };

class Graphs : public testing::TestWithParam<Where> {
 protected:
  void SetUp() override {
    if (GetParam() == Where::Reference) return;
    void* library = dlopen("libdnncuda_gpu.so", RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    try {
      backend_.reset(reinterpret_cast<decltype(&dnncuda_open_backend)>(dlsym(library, "dnncuda_open_backend"))(-1));
    } catch (const csl::Error& error) {
      return skip_for_lack_of_gpu(error.what());
    }
    kernels_ = backend_->kernel_support([](const std::string& notice) { ADD_FAILURE() << notice; });
    if (GetParam() == Where::GpuWithoutNvrtc) kernels_ = {false, false, false};
  }

  GraphRun check(const GraphRecipe& recipe, unsigned seed, DataType target, bool fusion = true, bool tuning = false) {
    return expect_right_results(recipe, seed, {target, fusion, kernels_, false, tuning}, backend_.get());
  }

  /// In both types, with and without fusion. Returns the fused run in fp16.
  GraphRun check(const Recipe& recipe) {
    const GraphRecipe whole = [&](GraphBuilder& b) { return std::vector{recipe(b)}; };
    check(whole, 1, DataType::Float);
    check(whole, 1, DataType::Half, false);
    check(whole, 1, DataType::Half, true, true);
    return check(whole, 1, DataType::Half);
  }

  /// The nodes that `middle` adds between two convolutions.
  std::vector<std::string> between_convolutions(const std::function<ValueId(GraphBuilder&, ValueId)>& middle) {
    const std::vector<std::string> nodes =
        check([&](GraphBuilder& b) { return b.conv(middle(b, b.conv(b.input({2, 3, 6, 10}), 16)), 1, 1); }).nodes;
    return {nodes.begin() + 1, nodes.end() - 2};
  }

  std::unique_ptr<engine::Backend> backend_;
  engine::KernelSupport kernels_;
};

}  // namespace dnncuda::test
