#include "lower/build/reduction_loops.h"

#include <algorithm>

#include "base/error.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {

ReductionLoops::ReductionLoops(Evaluator& evaluator, TensorId id, ScopeId parent)
    : evaluator_(evaluator), flow_(evaluator.builder.flow) {
  Builder& builder = evaluator.builder;
  const std::vector<Index>& axes = builder.graph[id].stage->reduce_axes;
  Point steps;
  Point serials;
  double unrolled = 1;
  for (const Index& axis : axes) {
    const Split& split = splits_.emplace_back(evaluator.nest.schedule.split_of(axis.name()));
    check_unrolled(unrolled *= split.unrolled());
    steps.push_back(ceil_div(reach_of(axis, split), split.tile()));
    serials.emplace_back(split[Level::serial]);
    offsets_.push_back(unrolled_offsets(split));
  }
  const size_t blocked = std::ranges::find(axes, evaluator.nest.blocked_axis) - axes.begin();
  if (blocked < axes.size()) steps[blocked] = 1;
  steps = builder.open_loops(loops_, parent, axes, steps, blocked == axes.size());
  if (blocked < axes.size()) steps[blocked] = evaluator.nest.blocked_step;
  serials = builder.open_loops(loops_, parent, axes, serials, false);
  for (size_t at = 0; at < axes.size(); ++at)
    first_.push_back(evaluator.nest.first_point(splits_[at], steps[at], serials[at]));
  if (!loops_.empty()) {
    // Once a mask has narrowed its range, the back-end compiler cannot see how short a loop is.
    For& innermost = *flow_.scopes[loops_.back()].loop;
    const std::int64_t most_steps = std::max<std::int64_t>(innermost.counter.extent().bounds().high, 1);
    innermost.unroll = static_cast<int>(std::min<std::int64_t>(evaluator.nest.schedule.unroll, most_steps));
  }
  cut_into_runs(id);
  for (size_t at = 1; at < loops_.size(); ++at) flow_.scopes[loops_[at - 1]].inner.push_back(loops_[at]);
}

void ReductionLoops::cut_into_runs(TensorId id) {
  const Graph& graph = evaluator_.builder.graph;
  const Stage& stage = *graph[id].stage;
  const auto sums_floats = [&](const Tensor& tensor) {
    return tensor.stage && tensor.stage->reducer == Reducer::sum && is_float(tensor.dtype) &&
           tensor.stage->reduce_axes == stage.reduce_axes;
  };
  if (std::ranges::none_of(graph.tensors, sums_floats)) return;

  // A second set of accumulators is cheap where there are few. A large tile of them can still bear 4096 terms.
  double accumulators = 1;
  for (const Index& axis : stage.axes) accumulators *= evaluator_.nest.schedule.split_of(axis.name()).unrolled();
  const bool is_cheap =
      accumulators <= 16 && std::ranges::all_of(loops_, [&](ScopeId loop) { return flow_.scopes[loop].steps.empty(); });
  const double run = is_cheap ? 128 : 4096;
  const auto most_trips = [&](ScopeId loop) {
    const Index& end = flow_.scopes[loop].loop->end;
    return static_cast<double>(is_cheap || end.constant() ? end.bounds().high : 4 * typical(graph, end));
  };
  double length = 1;
  for (const Split& split : splits_) length *= split.unrolled();
  double total = length;
  for (const ScopeId loop : loops_) total *= most_trips(loop);
  if (loops_.empty() || total <= 2 * run) return;

  for (outer_count_ = loops_.size(); outer_count_ > 1 && length * most_trips(loops_[outer_count_ - 1]) <= run;
       --outer_count_) {
    length *= most_trips(loops_[outer_count_ - 1]);
  }
  has_many_runs_ = total > 2 * run * run;
  const auto trips = static_cast<std::int64_t>(run / length);
  if (trips < 2) return;

  const auto cut = loops_.begin() + outer_count_ - 1;
  For& loop = *flow_.scopes[*cut].loop;
  const ScopeId runs = flow_.add_loop(flow_.scopes[*cut].parent, "run", ceil_div(loop.end, trips));
  loop.begin = flow_.scopes[runs].loop->counter * trips;
  loop.end = min(loop.end, loop.begin + trips);
  flow_.scopes[*cut].parent = runs;
  std::for_each(cut, loops_.end(), [&](ScopeId inner) { ++flow_.scopes[inner].depth; });
  loops_.insert(cut, runs);
}

std::vector<ReductionTerm> ReductionLoops::terms(TensorId id, const Point& point, std::span<const Index> live) {
  const Stage& stage = *evaluator_.builder.graph[id].stage;
  Point first = first_;
  Point whole = point;
  whole.append_range(first_);
  for (size_t at = 0; at < first.size(); ++at) {
    if (!splits_[at].align) continue;
    if (finds_index(stage.reducer)) fail("axis {} of an index reduction cannot be aligned", splits_[at].axis);
    const Index early = evaluator_.builder.misalignment(stage, stage.reduce_axes[at], splits_[at][Level::vector]);
    first[at] = first[at] - evaluator_.locate(early, {id, whole, 0});
  }
  std::vector<ReductionTerm> terms = terms_at(id, point, first);
  if (!loops_.empty() && outer_count_ == 0) include_steps(terms, live);
  return terms;
}

std::vector<ReductionTerm> ReductionLoops::terms_at(TensorId id, const Point& point, const Point& first) {
  const Point extents = extents_of(evaluator_.builder.graph[id].stage->reduce_axes);
  std::vector<ReductionTerm> terms;
  for (Point& position : points_from(first, offsets_)) {
    Guard is_inside = within(position, extents);
    if (is_inside.never_holds() && !evaluator_.builder.schedule.uses_tensor_cores())
      continue;  // Their steps are whole.
    position.insert_range(position.begin(), point);
    terms.push_back({evaluator_.enter(id, std::move(position)), std::move(is_inside)});
  }
  return terms;
}

void ReductionLoops::include_steps(std::span<const ReductionTerm> terms, std::span<const Index> live) {
  For& loop = *flow_.scopes[loops_.front()].loop;
  // The blocks of a cluster may meet inside the loop, so they take the same steps too.
  const LeafFilter varies = [&](const Atom& leaf) {
    return !flow_.is_fixed_in(leaf, loops_.front()) ||
           std::ranges::any_of(evaluator_.nest.digits, [&](const Digit& digit) {
             return digit.level == Level::cluster && digit.variable.atom()->hash == leaf.hash;
           });
  };
  StepRange range{0, loop.counter.extent()};
  for (const Index& test : terms.empty() ? std::span<const Index>() : live) {
    Index loosest = evaluator_.locate(test, terms.front().frame);
    for (const ReductionTerm& term : terms) loosest = max(loosest, evaluator_.locate(test, term.frame));
    if (const auto best = upper_bound(loosest, varies)) range.require(*best, loop.counter);
  }
  const bool widens = std::exchange(has_terms_, true);
  loop.begin = widens ? min(loop.begin, range.begin) : range.begin;
  loop.end = widens ? max(loop.end, range.end) : range.end;
}

}  // namespace ricci
