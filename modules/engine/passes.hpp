// The passes, in the order in which they run. They ask nodes what they accept, and take time linear in the graph.
#pragma once

#include "modules/engine/graph.hpp"

namespace dnncuda::engine {

/// Drops the nodes that no output depends on.
void prune(Graph& graph);

/// Turns x * sigmoid(x) into one activation.
void recognize_swish(Graph& graph);

/// Moves batch norm, scale, bias, residual sums and activations into the epilogue of the node before them.
void fuse(Graph& graph);

/// The type that each node computes in. `target` is Half or Float.
std::vector<DataType> choose_types(const Graph& graph, DataType target);

/// Gives each value its type and strides, and inserts copies where a node needs others. A node that takes any layout
/// keeps that of its inputs, so tensors stay channels-last between convolutions. Outputs end as row-major floats.
void assign_layouts(Graph& graph, const std::vector<DataType>& node_types);

/// Lets nodes write straight into the concatenation of their outputs.
void alias_concats(Graph& graph);

}  // namespace dnncuda::engine
