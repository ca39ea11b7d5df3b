#include "lower/build/blocked_sums.h"

#include <algorithm>
#include <set>

#include "graph/rewrite/stages.h"
#include "lower/legality.h"

namespace ricci {

BlockedSums::BlockedSums(Builder& builder, TensorId leader) : builder_(builder), leader_(*builder.graph[leader].stage) {
  const KernelSchedule& schedule = builder.schedule;
  const auto is_looped = [&](const Index& axis) { return schedule.leader.split_of(axis.name())[Level::serial] > 1; };
  if (builder.target.is_gpu() || schedule.through_shared || std::ranges::none_of(leader_.axes, is_looped)) return;
  const auto copies_at = [&](const Index& axis) {
    return std::ranges::any_of(schedule.staged, [&](const Staging& staging) {
      return staging.loop == axis.name() && builder.in_memory[builder.prepared.find(staging.tensor())];
    });
  };
  std::vector<TensorId> needed = needed_by(builder.prepared, written_by(builder.prepared, schedule), builder.in_memory);
  std::erase_if(needed, [&](TensorId id) { return builder.in_memory[id]; });
  for (const TensorId id : needed) {
    for (const Index& axis : builder.graph[id].stage->reduce_axes) {
      if (sums_.empty() && copies_at(axis)) sums_ = sums_over(axis_ = axis, needed);
    }
  }
}

/// An empty axis takes a step too, in which the results are stored.
Index BlockedSums::steps_along(const Index& axis) const {
  const Split split = builder_.schedule.leader.split_of(axis.name());
  return max(ceil_div(reach_of(axis, split), split.tile()), 1);
}

bool BlockedSums::is_pointwise(TensorId id) const {
  const Stage& stage = *builder_.graph[id].stage;
  return stage.axes == leader_.axes && !stage.scatter && builder_.stagings[id] == nullptr &&
         !builder_.facts(id).in_place;
}

/// All the reductions over an axis; or none, if anything could be misled by their partial results.
std::vector<TensorId> BlockedSums::sums_over(const Index& axis, std::span<const TensorId> needed) const {
  constexpr std::int64_t most_steps = 1024;  // A longer chain of float additions would lose accuracy.
  const Index steps = steps_along(axis);
  if (steps == 1 || typical(builder_.graph, steps) > most_steps || std::ranges::contains(leader_.axes, axis)) return {};

  std::vector<TensorId> sums;
  std::set<TensorId> partial;
  for (const TensorId id : needed) {
    const Stage& stage = *builder_.graph[id].stage;
    const Facts& facts = builder_.facts(id);
    const auto is_partial = [&](TensorId each) { return partial.contains(each); };
    if (std::ranges::any_of(facts.producers, is_partial)) {
      const bool strays = std::ranges::any_of(reads_in(stage), [&](const Expr& read) {
        return is_partial(read->tensor) && index_subscripts(read) != stage.axes;
      });
      if (strays || stage.reducer != Reducer::none || !facts.checks.empty() || !is_pointwise(id)) return {};
      partial.insert(id);
    } else if (std::ranges::contains(stage.reduce_axes, axis)) {
      if (finds_index(stage.reducer) || facts.runs_beside() >= 0 || !is_pointwise(id)) return {};
      partial.insert(sums.emplace_back(id));
    }
  }
  const auto follows = [&](const Nest& nest) { return is_pointwise(builder_.prepared.find(nest.tensor)); };
  return follows(builder_.schedule.leader) && std::ranges::all_of(builder_.schedule.followers, follows)
             ? sums
             : std::vector<TensorId>();
}

void BlockedSums::open_loop(std::vector<ScopeId>& loops, BoundNest& nest) {
  if (sums_.empty()) return;
  const Point steps{steps_along(axis_)};
  nest.blocked_axis = axis_;
  nest.blocked_step = builder_.open_loops(loops, 0, std::span(&axis_, 1), steps, true).front();
}

Guard BlockedSums::accumulate(Evaluator& evaluator, std::span<const Point> points, std::span<const ScopeId> loops) {
  if (sums_.empty()) return {};
  Dataflow& flow = builder_.flow;
  const Index& step = evaluator.nest.blocked_step;
  const Index& thread = builder_.kernel.thread;
  Index tile = 0;
  for (const ScopeId loop : loops.subspan(1)) {
    const Index& counter = flow.scopes[loop].loop->counter;
    tile = tile * counter.extent() + counter;
  }
  const Guard has_begun = Guard().require(step - 1);
  for (const TensorId id : sums_) {
    const Tensor& tensor = builder_.graph[id];
    const DType type = computed(tensor.dtype);
    const BufferId buffer = builder_.shared_buffer(tensor.name, type);
    builder_.kernel.buffers[buffer].size = (tile.bounds().high + 1) * std::ssize(points) * thread.extent();
    for (int at = 0; at < std::ssize(points); ++at) {
      const Index offset = (tile * std::ssize(points) + at) * thread.extent() + thread;
      const Value own = evaluator.produce(id, points[at]);
      const Value earlier = flow.load({.buffer = buffer, .offset = offset, .guard = has_begun}, type);
      const Value total = flow.select(has_begun, flow.apply(merge_op(tensor.stage->reducer), {earlier, own}), own);
      flow.store({.values = {total}, .buffer = buffer, .offset = offset}, loops.back());
      evaluator.settle(id, points[at], total);
    }
  }
  return Guard().require(step + 1 - step.extent());
}

}  // namespace ricci
