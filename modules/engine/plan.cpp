#include "modules/engine/plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "modules/engine/passes.hpp"

namespace dnncuda::engine {
namespace {

constexpr std::size_t kGrain = 256;

/// Hands out the smallest hole that fits, and grows at its end if none does.
class Arena {
 public:
  std::size_t take(std::size_t bytes) {
    auto best = holes_.end();
    for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
      if (hole->second >= bytes && (best == holes_.end() || hole->second < best->second)) best = hole;
    }
    if (best == holes_.end() && !holes_.empty() && holes_.rbegin()->first + holes_.rbegin()->second == size_) --best;
    std::size_t offset = size_;
    if (best != holes_.end()) {
      offset = best->first;
      if (best->second > bytes) holes_[offset + bytes] = best->second - bytes;
      holes_.erase(best);
    }
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    const auto hole = holes_.emplace(offset, bytes).first;
    join_next(hole);
    if (hole != holes_.begin()) join_next(std::prev(hole));
  }

  std::size_t size() const { return size_; }

 private:
  using Holes = std::map<std::size_t, std::size_t>;

  void join_next(Holes::iterator hole) {
    const auto next = std::next(hole);
    if (next == holes_.end() || hole->first + hole->second != next->first) return;
    hole->second += next->second;
    holes_.erase(next);
  }

  Holes holes_;
  std::size_t size_ = 0;
};

std::size_t bytes_of(const Value& value) {
  const std::size_t bytes = value.descriptor.extent() * csl::size_of(value.type);
  return (bytes / kGrain + (bytes % kGrain != 0 || bytes == 0 ? 1 : 0)) * kGrain;
}

struct Home {
  ValueId owner = kNone;
  std::size_t offset = 0;
};

/// For each value, the one that owns its memory.
std::vector<Home> homes_of(const Graph& graph) {
  std::vector<Home> homes(graph.values.size());
  for (ValueId start = 0; start < static_cast<ValueId>(homes.size()); ++start) {
    std::vector<ValueId> path;
    for (ValueId id = start; id != kNone && homes[id].owner == kNone; id = graph.values[id].parent) path.push_back(id);
    for (auto id = path.rbegin(); id != path.rend(); ++id) {
      const Value& value = graph.values[*id];
      homes[*id] = value.parent == kNone ? Home{*id} : homes[value.parent];
      homes[*id].offset += value.offset * csl::size_of(value.type);
    }
  }
  return homes;
}

void place_values(Plan& plan) {
  const Graph& graph = plan.graph;
  const std::vector<Home> homes = homes_of(graph);
  const int end = static_cast<int>(graph.nodes.size());
  std::map<ValueId, std::pair<int, int>> lifetimes;
  const auto use = [&](ValueId id, int step) {
    auto& [first, last] = lifetimes.try_emplace(homes[id].owner, step, step).first->second;
    first = std::min(first, step);
    last = std::max(last, step);
  };
  for (int step = 0; step < end; ++step) {
    for (const ValueId id : graph.nodes[step].inputs) use(id, step);
    for (const ValueId id : graph.nodes[step].outputs) use(id, step);
  }
  for (const ValueId id : graph.outputs) use(id, end);
  for (const ValueId id : graph.inputs) {
    use(id, 0);
    use(id, end);
  }

  std::vector<std::vector<ValueId>> born(end + 1);
  std::vector<std::vector<ValueId>> dying(end + 1);
  for (const auto& [id, lifetime] : lifetimes) {
    if (graph.values[id].constant) continue;
    born[lifetime.first].push_back(id);
    dying[lifetime.second].push_back(id);
  }
  Arena arena;
  std::vector<std::size_t> starts(graph.values.size());
  for (int step = 0; step <= end; ++step) {
    for (const ValueId id : born[step]) starts[id] = arena.take(bytes_of(graph.values[id]));
    for (const ValueId id : dying[step]) arena.give_back(starts[id], bytes_of(graph.values[id]));
  }
  for (const Home& home : homes) {
    plan.places.push_back({starts[home.owner] + home.offset, graph.values[home.owner].constant ? home.owner : kNone});
  }
  plan.arena_bytes = arena.size();
}

}  // namespace

Plan make_plan(Graph graph, const PlanOptions& options) {
  prune(graph);
  if (options.fusion) {
    recognize_swish(graph);
    fuse(graph);
  }
  assign_layouts(graph, choose_types(graph, options.target));
  alias_concats(graph);
  Plan plan{std::move(graph)};
  place_values(plan);
  return plan;
}

}  // namespace dnncuda::engine
