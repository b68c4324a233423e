#pragma once

#include <string>
#include <utility>
#include <vector>

#include "csl/elementwise/formula.hpp"
#include "csl/matmul/parameters.hpp"

namespace dnncuda::csl::nn {

/// y = softmax(scores(scale q kᵀ)) v, without storing the scores. layers/ops/attention.hpp describes the members.
/// y has contiguous rows, and overlaps no input. The others are fastest if their rows are whole, aligned vectors.
struct AttentionProblem {
  Math math;
  AnyTensor y;
  AnyTensor q;
  AnyTensor k;
  AnyTensor v;
  float scale;
  Expression scores;
  std::vector<AnyTensor> operands;
  Dims grid;
  bool zeroes_undefined_rows;
  float share_step;
  float most_share_steps;
};

/// The kernels that suit the problem and fit the GPU, by name. The first is likely to be the fastest.
std::vector<std::pair<std::string, Generated>> generate_attention(const AttentionProblem& problem, const jit::Gpu& gpu);

}  // namespace dnncuda::csl::nn
