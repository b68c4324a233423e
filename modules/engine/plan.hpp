#pragma once

#include <cstddef>
#include <vector>

#include "modules/engine/graph.hpp"

namespace dnncuda::engine {

/// Where a value starts: `offset` bytes into the arena, or into a constant, which an executor keeps as dense floats.
struct Place {
  std::size_t offset = 0;
  ValueId constant = kNone;
};

/// An optimized graph with every computed tensor placed in one arena. Tensors whose lifetimes are disjoint share
/// memory. Inputs and outputs keep theirs throughout, so a plan can be replayed.
struct Plan {
  Graph graph;
  std::vector<Place> places = {};  ///< For each value that is in use.
  std::size_t arena_bytes = 0;
};

struct PlanOptions {
  DataType target = DataType::Float;  ///< Or Half.
  bool fusion = true;

  bool operator==(const PlanOptions& other) const { return target == other.target && fusion == other.fusion; }
};

/// Runs all passes, then places the tensors.
Plan make_plan(Graph graph, const PlanOptions& options);

}  // namespace dnncuda::engine
