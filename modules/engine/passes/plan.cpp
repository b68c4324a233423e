#include "modules/engine/graph/plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "layers/ops/epilogue.hpp"
#include "layers/ops/expression.hpp"
#include "modules/engine/passes/passes.hpp"

namespace dnncuda::engine {
namespace {

constexpr std::size_t kGrain = 256;
/// Keeps sums of sizes from overflowing.
constexpr std::int64_t kMostElements = std::int64_t{1} << 40;
/// Beyond this a kernel fills the GPU, and branches side by side would only cost memory.
constexpr std::size_t kMostUnsharedBytes = 64 << 20;

/// Hands out the smallest hole that fits, and grows at its end if none does.
class Arena {
 public:
  std::size_t take(std::size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    auto best = fit == by_size_.end() ? holes_.end() : holes_.find(fit->second);
    if (best == holes_.end() && !holes_.empty() && holes_.rbegin()->first + holes_.rbegin()->second == size_) --best;
    std::size_t offset = size_;
    if (best != holes_.end()) {
      offset = best->first;
      const std::size_t room = remove(best);
      if (room > bytes) add(offset + bytes, room - bytes);
    }
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (const auto next = holes_.find(offset + bytes); next != holes_.end()) bytes += remove(next);
    const auto after = holes_.lower_bound(offset);
    const auto before = after == holes_.begin() ? holes_.end() : std::prev(after);
    if (before != holes_.end() && before->first + before->second == offset) {
      offset = before->first;
      bytes += remove(before);
    }
    add(offset, bytes);
  }

  std::size_t size() const { return size_; }

 private:
  using Holes = std::map<std::size_t, std::size_t>;

  void add(std::size_t offset, std::size_t bytes) {
    holes_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  /// Returns its size.
  std::size_t remove(Holes::iterator hole) {
    const std::size_t bytes = hole->second;
    by_size_.erase({bytes, hole->first});
    holes_.erase(hole);
    return bytes;
  }

  Holes holes_;  ///< Sizes by offset.
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t size_ = 0;
};

std::size_t bytes_of(const Value& value) {
  if (value.descriptor.extent() > kMostElements) {
    throw csl::BadParamError("a tensor of " + csl::to_string(value.shape()) + " is larger than any GPU's memory");
  }
  const std::size_t bytes = value.descriptor.extent() * csl::size_of(value.type);
  return (bytes / kGrain + (bytes % kGrain != 0 || bytes == 0 ? 1 : 0)) * kGrain;
}

/// For each value, the one that owns its memory.
std::vector<Place> places_of(const Graph& graph) {
  std::vector<Place> places(graph.values.size());
  for (ValueId start = 0; start < static_cast<ValueId>(places.size()); ++start) {
    std::vector<ValueId> path;
    for (ValueId id = start; id != kNone && places[id].owner == kNone; id = graph.values[id].parent) path.push_back(id);
    for (auto id = path.rbegin(); id != path.rend(); ++id) {
      const Value& value = graph.values[*id];
      places[*id] = value.parent == kNone ? Place{*id} : places[value.parent];
      places[*id].offset += value.offset * csl::size_of(value.type);
    }
  }
  return places;
}

void place_values(Plan& plan) {
  const Graph& graph = plan.graph;
  const std::vector<Place>& places = plan.places = places_of(graph);
  const int end = static_cast<int>(graph.nodes.size());
  std::map<ValueId, std::pair<int, int>> lifetimes;
  const auto use = [&](ValueId id, int step) {
    auto& [first, last] = lifetimes.try_emplace(places[id].owner, step, step).first->second;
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

  std::size_t unshared_bytes = 0;
  std::vector<std::vector<ValueId>> born(end + 1);
  std::vector<std::vector<ValueId>> dying(end + 1);
  for (const auto& [id, lifetime] : lifetimes) {
    if (graph.values[id].constant) continue;
    born[lifetime.first].push_back(id);
    dying[lifetime.second].push_back(id);
    unshared_bytes += bytes_of(graph.values[id]);
  }
  if (plan.options.fusion && unshared_bytes <= kMostUnsharedBytes) plan.waits = find_branches(graph);
  if (!plan.waits.empty()) dying.assign(end + 1, {});
  Arena arena;
  std::vector<std::size_t>& starts = plan.starts;
  starts.resize(graph.values.size());
  for (int step = 0; step <= end; ++step) {
    for (const ValueId id : born[step]) starts[id] = arena.take(bytes_of(graph.values[id]));
    for (const ValueId id : dying[step]) arena.give_back(starts[id], bytes_of(graph.values[id]));
  }
  plan.arena_bytes = arena.size();
}

bool has_quantizing_step(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    const auto* op = dynamic_cast<const layers::ExpressionOp*>(node.op.get());
    return op != nullptr && layers::quantizes(op->expression);
  });
}

/// Each round leaves less for the next: first what folds into weights, then chains, and then normalizations.
void fuse(Graph& graph, KernelSupport kernels) {
  hoist_epilogues(graph);
  fuse_epilogues(graph, kernels);
  join_expressions(graph, Joining::Chains);
  hoist_epilogues(graph);
  fuse_epilogues(graph, kernels);
  split_steps_over_concats(graph);
  join_expressions(graph, Joining::All);
  fuse_epilogues(graph, kernels);
  if (!kernels.generated) return;
  if (has_quantizing_step(graph)) {
    fuse_quantizing_of_slices(graph);
    rejoin_slices(graph);
    split_quantizing_over_concats(graph);
    fuse_epilogues(graph, kernels);
  }
  fuse_prologues(graph);
}

}  // namespace

Plan make_plan(Graph graph, const PlanOptions& options) {
  prune(graph);
  if (options.fusion) {
    drop_repeated_quantizing(graph);
    recognize_gelu(graph);
  }
  if (options.fusion && options.kernels.tensor_cores) {
    hoist_row_transposes(graph);
    recognize_attention(graph);
  }
  if (options.fusion) skip_unpicked_rows(graph);
  lower_to_reductions(graph, options.kernels);
  if (options.fusion) {
    if (options.kernels.generated) lower_weighted_sums(graph);
    fold_pads(graph);
    lower_quantization(graph, options.kernels);
    fuse(graph, options.kernels);
    join_resamplings(graph);
    collapse_views(graph);
    rejoin_slices(graph);
    shuffle_into_pixels(graph);
    pad_channels(graph, options.target);
  }
  assign_layouts(graph, choose_types(graph, options.target));
  for (Node& node : graph.nodes) {
    auto* weighted = dynamic_cast<layers::WeightedOp*>(node.op.get());
    if (weighted != nullptr && node.type == DataType::Half && !weighted->takes_bytes()) weighted->lift_small_weights();
  }
  if (options.kernels.generated) tabulate_epilogues(graph);
  alias_concats(graph);
  Plan plan{std::move(graph), options};
  place_values(plan);
  return plan;
}

int launch_count(const Plan& plan) {
  int count = 0;
  for (const Node& node : plan.graph.nodes) {
    std::vector<TensorDescriptor> operands;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) operands.push_back(plan.graph.values[id].descriptor);
    }
    const std::optional<int> axis = node.op->concat_axis();
    if (!axis) {
      count += node.op->launch_count(operands);
      continue;
    }
    // A part that lies in its place is not copied.
    Place place = plan.places[node.outputs[0]];
    const std::size_t step = operands.back().strides()[*axis] * csl::size_of(plan.graph.values[node.outputs[0]].type);
    for (const ValueId part : node.inputs) {
      if (plan.places[part].owner != place.owner || plan.places[part].offset != place.offset) ++count;
      place.offset += plan.graph.values[part].shape()[*axis] * step;
    }
  }
  return count;
}

}  // namespace dnncuda::engine
