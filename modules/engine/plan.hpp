#pragma once

#include <cstddef>
#include <vector>

#include "modules/engine/graph.hpp"

namespace dnncuda::engine {

/// An optimized graph with every tensor placed in one arena. Tensors whose lifetimes are disjoint share memory.
/// Inputs, constants and outputs keep theirs throughout, so a plan can be replayed.
struct Plan {
  Graph graph;
  std::vector<std::size_t> offsets;  ///< In bytes, for each value that is in use.
  std::vector<ValueId> constants;    ///< Those in use, which an executor fills in once.
  std::size_t arena_bytes = 0;
};

/// Runs all passes, then places the tensors. `target` is Half or Float.
Plan make_plan(Graph graph, DataType target);

}  // namespace dnncuda::engine
