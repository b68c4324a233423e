// The passes, in the order in which they run. They ask nodes what they accept, unless they match a
// pattern, and take time linear in the graph.
#pragma once

#include "modules/engine/graph/plan.hpp"

namespace dnncuda::engine {

/// Drops the nodes that no output depends on, and those that a pass has emptied.
void prune(Graph& graph);

/// Where a tensor is quantized to the levels that it has already, only one of the two roundings stays.
void drop_repeated_quantizing(Graph& graph);

/// Turns x (1 + erf(x / sqrt(2))) / 2 in pieces into the one function, which is quicker and which cuBLASLt knows.
void recognize_gelu(Graph& graph);

/// Where a GEMM stands between two transposes and a residual follows, as in torch's MultiheadAttention, the second
/// transpose joins the first. The residual can then be the GEMM's epilogue.
void hoist_row_transposes(Graph& graph);

/// Turns a matrix product, a softmax and a matrix product into one node, with the element-wise steps on the scores.
void recognize_attention(Graph& graph);

/// Where only one row in each group of a GEMM's result is read, as the class token of a transformer is, the GEMM and
/// the steps after it compute only those rows.
void skip_unpicked_rows(Graph& graph);

/// Turns pooling over whole axes, and a softmax whose rows fit in registers, into expression nodes.
void lower_to_reductions(Graph& graph, KernelSupport kernels);

/// A constant border becomes the padding of the convolution or pooling that reads it, where the two mean the same.
/// Transposes may stand between. It must run before a pooling gets a prologue.
void fold_pads(Graph& graph);

/// Lets convolutions and GEMMs multiply the bytes of quantized tensors, and gives the steps between them a quick form.
void lower_quantization(Graph& graph, KernelSupport kernels);

/// Turns a pointwise convolution with one filter into a reduction where it follows a softmax or a norm over the same
/// channels, so that the two can be joined.
void lower_weighted_sums(Graph& graph);

/// Moves the steps that follow a convolution or GEMM in front of the reshapes and transposes between, and likewise
/// the quantizing that follows an expression.
void hoist_epilogues(Graph& graph);

/// Moves element-wise nodes into the convolution, GEMM or pooling before them: into its weights and bias where that is
/// accurate, and else into its epilogue.
void fuse_epilogues(Graph& graph, KernelSupport kernels);

enum class Joining : std::uint8_t {
  Chains,  ///< Only element-wise nodes of one size that follow no reduction. The results can be epilogues.
  All,     ///< Also reductions, with the reshapes and broadcasts around them.
};

/// Turns each group of expression nodes that has one result into one node. Steps keep their order.
void join_expressions(Graph& graph, Joining joining);

/// Moves element-wise nodes into the pooling after them.
void fuse_prologues(Graph& graph);

/// Where element-wise steps stand between a concatenation and the next one or an output, each part gets them instead,
/// and is then written only once.
void split_steps_over_concats(Graph& graph);

/// Where some channels of a convolution's or GEMM's result are quantized and dequantized, and nothing else reads those,
/// its epilogue does that under a mask.
void fuse_quantizing_of_slices(Graph& graph);

/// Where a concatenation of channels is quantized, each part is instead, if all but one can be in an epilogue.
void split_quantizing_over_concats(Graph& graph);

/// A resampling that only picks pixels, as reflection padding does, becomes part of the one before.
void join_resamplings(Graph& graph);

/// Turns a chain of views into one, where there is such a view. A reshape in the chain might need a copy.
void collapse_views(Graph& graph);

/// Where a concatenation puts all the slices of a tensor together again, it takes that tensor instead.
void rejoin_slices(Graph& graph);

/// A channel or pixel shuffle in pieces needs a copy. Where a convolution or a pooling follows, that copy writes
/// channels-last, and so spares a second one. A shuffle of two concatenated tensors reads them where they are.
void shuffle_into_pixels(Graph& graph);

/// Gives convolutions filters of zeros up to a whole vector of channels, as the fast kernels need. The convolutions and
/// poolings that follow take the wider tensor, and all other readers a slice of it.
void pad_channels(Graph& graph, DataType target);

struct Types {
  std::vector<DataType> nodes;   ///< That each computes in.
  std::vector<DataType> values;  ///< That each is stored as, if its node may choose.
};

/// `target` is Half or Float.
Types choose_types(const Graph& graph, DataType target);

/// Gives each value its type and strides, and inserts copies where a node needs others. A node that takes any layout
/// keeps that of its inputs, so tensors stay channels-last between convolutions. Outputs end row-major, in their own
/// types.
void assign_layouts(Graph& graph, const Types& types);

/// Where an epilogue quantizes, takes many steps and quantizes again, a table of 256 bytes replaces those steps. Only
/// generated kernels can read it.
void tabulate_epilogues(Graph& graph);

/// Lets nodes write straight into the concatenation of their outputs, through reshapes and transposes too.
void alias_concats(Graph& graph);

/// For each node, those that must finish before it starts, leaving out any that another of them waits for.
/// Nothing if the nodes form one chain, if there are very many, or if one runs on the host.
std::vector<std::vector<int>> find_branches(const Graph& graph);

}  // namespace dnncuda::engine
