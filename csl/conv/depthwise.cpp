#include "csl/conv/depthwise.hpp"

#include <algorithm>
#include <climits>

#include "csl/conv/depthwise_kernel.cuh"
#include "csl/core/vectors.hpp"

namespace dnncuda::csl::nn {
namespace {

/// The most channels that x and y both have in aligned runs.
int widest_run(const Depthwise& convolution) {
  const FormulaOperands y = over_image(convolution.epilogue);
  const FormulaOperands x = over_image({{}, {}, convolution.x});
  int run = widest_vector(convolution.x.type);
  while (run > 1 && !(takes_vectors(x, run) && takes_vectors(y, run))) run /= 2;
  return run;
}

}  // namespace

bool is_supported(const Depthwise& convolution) {
  const Window& window = convolution.window;
  return (window.size == Pair{3, 3} || window.size == Pair{5, 5} || window.size == Pair{7, 7}) &&
         (window.stride == Pair{1, 1} || window.stride == Pair{2, 2}) && convolution.x.shape()[0] < INT_MAX;
}

std::vector<Pair> shares_for(const Depthwise& convolution) {
  const Window& window = convolution.window;
  if (window.dilation != Pair{1, 1} && window.stride != Pair{1, 1}) return {{1, 1}};
  if (widest_run(convolution) < kPatchChannels) return {{1, 1}, {1, 4}};
  return {{1, 1}, {1, 4}, {2, 2}};
}

Generated generate(const Depthwise& convolution, Pair share, const jit::Gpu& gpu) {
  const auto [rows, columns] = share;
  const Window& window = convolution.window;
  const Dims& shape = convolution.epilogue.output.shape();
  const int channels = rows > 1 ? kPatchChannels : widest_run(convolution);
  const Formula epilogue(convolution.epilogue.expression, over_image(convolution.epilogue), channels);
  const jit::Kernel kernel(
      {"depthwise",
       "csl/conv/depthwise_kernel.cuh",
       params_for("DepthwiseParams", convolution.x.type),
       jit::instance(rows > 1 ? "convolve_patches" : "convolve_depthwise",
                     {window.size[0], window.stride[0], columns, window.dilation == Pair{1, 1} ? 0 : 1}),
       kDepthwiseThreads,
       {epilogue.source},
       /*copies_arguments=*/!epilogue.has_tables},
      gpu);
  // In each period, every phase of the dilation that has a pixel gets a thread.
  const auto covered = [&](int axis) {
    const std::int64_t period = share[axis] * window.dilation[axis];
    const std::int64_t length = shape[2 + axis];
    return length / period * period + std::min<std::int64_t>(length % period, window.dilation[axis]) * share[axis];
  };
  const DepthwiseParams<void> params{
      Image<void>(convolution.x),
      PixelGrid(Dims{shape[0], shape[1], covered(0), covered(1)}, channels, columns, rows),
      convolution.filters.get(),
      convolution.bias.get(),
      static_cast<int>(shape[1]),
      static_cast<int>(shape[2]),
      static_cast<int>(shape[3]),
      window.pad_begin,
      {Divisor(window.dilation[0]), Divisor(window.dilation[1])}};
  const Geometry geometry{ceil_div<std::int64_t>(params.grid.threads(), kDepthwiseThreads), kDepthwiseThreads};
  return {{kernel, geometry},
          [=, words = epilogue.words](const Context& context) { kernel.launch(context, geometry, params, words); }};
}

}  // namespace dnncuda::csl::nn
