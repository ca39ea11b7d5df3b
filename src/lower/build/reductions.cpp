#include "lower/build/reductions.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "graph/rewrite/mask.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

DType index_type(const Stage& stage) {
  return stage.reduce_axes.front().extent().bounds().high < (1 << 30) ? DType::int32 : DType::int64;
}

std::uint64_t name_of_point(TensorId id, const Point& point) { return mix(hash_of(point), id); }

/// Whether every reduction inlined into a stage is unrolled in one thread.
bool is_cheap_to_repeat(const Builder& builder, const BoundNest& nest, TensorId id) {
  std::set<TensorId> pending(std::from_range, builder.facts(id).producers);
  while (!pending.empty()) {
    const TensorId producer = pending.extract(*pending.rbegin()).value();
    if (builder.stagings[producer] != nullptr && !builder.in_memory[producer]) return false;
    if (builder.in_memory[producer]) continue;
    for (const Index& axis : builder.graph[producer].stage->reduce_axes) {
      const Split split = nest.schedule.split_of(axis.name());
      if (split.tile() != split.unrolled() || split.tile() < axis.extent().bounds().high) return false;
    }
    pending.insert_range(builder.facts(producer).producers);
  }
  return true;
}

/// For a stage that is not run in one pass. The mask of a shifted sum's scores does not always hide its terms.
std::vector<Index> live_tests(const Builder& builder, TensorId id) {
  const Facts& facts = builder.facts(id);
  if (!facts.shifted || facts.live.empty()) return facts.live;
  return mask_of(builder.graph, builder.graph[id].stage->body, Reducer::sum);
}

}  // namespace

bool Reductions::is_in_one_pass(TensorId id) const {
  const TensorId first = builder_.facts(id).runs_beside();
  return first >= 0 && builder_.schedule.one_pass && !builder_.in_memory[first];
}

std::uint64_t Reductions::loops_key(TensorId id) const {
  return mix(hash_of(stage_of(id).reduce_axes),
             builder_.facts(is_in_one_pass(id) ? builder_.facts(id).runs_beside() : id).wave);
}

ReductionLoops& Reductions::loops_for(TensorId id, const Point& point) {
  const ScopeId parent = flow_.scope_of(point);
  return loops_.try_emplace(mix(loops_key(id), parent), evaluator_, id, parent).first->second;
}

Value Reductions::reduce(TensorId id, const Point& point) {
  const Stage& stage = stage_of(id);
  const DType type = computed(builder_.graph[id].dtype);
  const Index terms = product(extents_of(stage.reduce_axes));
  if (terms == 0) return flow_.constant(identity_of(stage.reducer, type));

  // A matrix instruction has already added up the lanes' terms.
  const bool skips_lanes = fragment_at(id, point).has_value();
  std::vector<const Digit*> digits;
  Point seen;
  for (const Digit& digit : evaluator_.nest.digits) {
    if (!std::ranges::contains(stage.reduce_axes, digit.axis, &Index::name)) continue;
    if (std::ranges::contains(seen, digit.variable))
      fail("two reduction axes of {} share their lanes", builder_.graph[id].name);
    seen.push_back(digit.variable);
    if (!skips_lanes || digit.level != Level::lane) digits.push_back(&digit);
  }
  const auto merge = [&](int round, Op op, const std::function<Value(const Point&)>& partial, const Point& at) {
    return team_.merge(
        {mix(id, 2 * round + static_cast<int>(skips_lanes)), mix(loops_key(id), round), op, digits, partial}, at);
  };
  const auto extreme = [&](const Point& at) {
    return merge(
        0, is_shifted(id) ? Op::max : merge_op(stage.reducer),
        [&](const Point& own) { return fold(id, own, skips_lanes).extreme; }, at);
  };

  if (finds_index(stage.reducer)) {
    const auto unbeaten = [&](const Point& at) {
      const State own = fold(id, at, skips_lanes);
      if (digits.empty()) return own.value;
      return flow_.apply(Op::select, {matches(own.extreme, extreme(at)), own.value,
                                      flow_.constant(identity_of(Reducer::min, index_type(stage)))});
    };
    return flow_.apply(Op::convert, type, {merge(1, Op::min, unbeaten, point)});
  }
  if (is_shifted(id)) {
    const auto rescaled = [&](const Point& at) {
      const State own = fold(id, at, skips_lanes);
      return digits.empty()
                 ? own.value
                 : flow_.apply(Op::multiply,
                               {own.value, shifted_exp(own.extreme, extreme(at), builder_.facts(id).shifted->scale)});
    };
    // As written, a row of minus infinities subtracts one from another.
    const Value is_masked = flow_.apply(Op::equal, DType::boolean, {extreme(point), flow_.real(-INFINITY, type)});
    const Value is_undefined = flow_.apply(Op::logical_and, {is_masked, flow_.test(Guard().require(terms - 1))});
    return flow_.apply(Op::multiply,
                       {merge(1, Op::add, rescaled, point),
                        flow_.apply(Op::select, {is_undefined, flow_.real(NAN, type), flow_.real(1, type)})});
  }
  const Value merged = merge(
      is_in_one_pass(id) ? 1 : 0, merge_op(stage.reducer),
      [&](const Point& at) { return fold(id, at, skips_lanes).value; }, point);
  const auto& scaled = builder_.facts(id).scaled_max;
  return scaled && builder_.schedule.one_pass ? flow_.apply(Op::multiply, {merged, flow_.real(scaled->scale, type)})
                                              : merged;
}

const std::optional<MatrixForm>& Reductions::form_of(TensorId id) const {
  return is_shifted(id) ? builder_.facts(id).shifted_matrix : builder_.facts(id).matrix;
}

std::optional<Fragment> Reductions::fragment_at(TensorId id, const Point& point) const {
  auto fragment = form_of(id) ? matrices_.fragment_at(id, *form_of(id), point) : std::nullopt;
  if (fragment && is_shifted(id) &&
      mentions(builder_.facts(id).shifted->score, stage_of(id).axes[fragment->column_dim]))
    return std::nullopt;
  return fragment;
}

Reductions::State Reductions::fold(TensorId id, const Point& point, bool on_tensor_cores) {
  const std::uint64_t name = name_of_point(id, point);
  if (const auto known = folded_.find(name); known != folded_.end()) return known->second;
  if (on_tensor_cores) {
    fold_fragment(*fragment_at(id, point));
    return folded_.at(name);
  }
  if (finds_index(stage_of(id).reducer)) return folded_[name] = fold_indexed(id, point);
  if (!is_in_one_pass(id)) return folded_[name] = fold_plain(id, point);
  return folded_[name] = is_shifted(id) ? fold_shifted(id, point) : fold_centred(id, point);
}

Reductions::State Reductions::fold_plain(TensorId id, const Point& point) {
  const Stage& stage = stage_of(id);
  const Facts& facts = builder_.facts(id);
  ReductionLoops& loops = loops_for(id, point);
  const auto terms = loops.terms(id, point, live_tests(builder_, id));
  if (stage.reducer == Reducer::min || stage.reducer == Reducer::max) {
    const Expr& formula = facts.scaled_max && builder_.schedule.one_pass ? facts.scaled_max->rest : stage.body;
    const Value run = run_extreme(loops.inner(), stage.reducer, extreme_of(stage.reducer, formula, terms)).last;
    return {run_extreme(loops.outer(), stage.reducer, run).last};
  }

  const DType type = computed(builder_.graph[id].dtype);
  const Scalar identity = identity_of(stage.reducer, type);
  const bool sums_floats = stage.reducer == Reducer::sum && is_float(type);
  const std::uint64_t name = name_of_point(id, point);
  const Value run = over(sums_floats ? loops.inner() : loops.all(), name, identity, [&](std::optional<Value> total) {
    for (const auto& [frame, is_inside] : terms) {
      if (sums_floats && stage.body->is(Op::multiply)) {
        const Value left = evaluator_.evaluate(stage.body->operands[0], frame);
        total = add_product(total, left, evaluator_.evaluate(stage.body->operands[1], frame), is_inside);
      } else {
        const Value term = flow_.select(is_inside, evaluator_.evaluate(stage.body, frame), flow_.constant(identity));
        total = total ? flow_.apply(merge_op(stage.reducer), {*total, term}) : term;
      }
    }
    return total.value_or(flow_.constant(identity));
  });
  return {sums_floats ? add_runs(loops, name, run, std::nullopt) : run};
}

Reductions::State Reductions::fold_shifted(TensorId id, const Point& point) {
  const Facts& facts = builder_.facts(id);
  const ShiftedSum& sum = *facts.shifted;
  ReductionLoops& loops = loops_for(id, point);
  const auto terms = loops.terms(id, point, facts.live);
  const Running top = run_top(id, loops, terms);
  const Scalar zero = Scalar::real(0, flow_[top.after].type);

  const std::uint64_t name = name_of_point(id, point);
  const Value run = over(loops.inner(), name, zero, [&](std::optional<Value> total) {
    if (total) total = flow_.apply(Op::multiply, {*total, shifted_exp(*top.before, top.after, sum.scale)});
    for (const auto& [frame, is_inside] : terms) {
      const Value share = shifted_exp(evaluator_.evaluate(sum.score, frame), top.after, sum.scale);
      total = add_product(
          total, share, sum.weight ? std::optional(evaluator_.evaluate(*sum.weight, frame)) : std::nullopt, is_inside);
    }
    return total.value_or(flow_.constant(zero));
  });
  return add_shifted_runs(id, point, loops, run, top.last);
}

Reductions::Running Reductions::run_top(TensorId id, ReductionLoops& loops, std::span<const ReductionTerm> terms) {
  const ShiftedSum& sum = *builder_.facts(id).shifted;
  Value top = extreme_of(Reducer::max, sum.score, terms);
  // Tensor cores add the terms of four lanes, so those must agree on the shift, as must the sums beside them.
  const auto multiplies = [&](const Facts& other) { return other.shifted_matrix && other.shifted->top == sum.top; };
  for (const Index& axis :
       std::ranges::any_of(builder_.prepared.facts, multiplies) ? stage_of(id).reduce_axes : Point()) {
    const auto& digits = evaluator_.nest.digits;
    const auto lanes = std::ranges::find_if(digits, [&](const Digit& digit) {
      return digit.axis == axis.name() && digit.variable == evaluator_.nest.lane_member;
    });
    if (lanes != digits.end()) top = team_.merge_lanes(Op::max, top, *lanes);
  }
  return run_extreme(loops.inner(), Reducer::max, top);
}

Reductions::State Reductions::add_shifted_runs(TensorId id, const Point& point, const ReductionLoops& loops, Value run,
                                               Value top) {
  if (loops.outer().empty()) return {run, top};
  const double scale = builder_.facts(id).shifted->scale;
  const Running overall = run_extreme(loops.outer(), Reducer::max, top);
  const Value rescaled = flow_.apply(Op::multiply, {run, shifted_exp(top, overall.after, scale)});
  return {add_runs(loops, name_of_point(id, point), rescaled, shifted_exp(*overall.before, overall.after, scale)),
          overall.last};
}

void Reductions::fold_fragment(const Fragment& fragment) {
  const TensorId id = fragment.id;
  const Facts& facts = builder_.facts(id);
  ReductionLoops& loops = loops_for(id, fragment.points.front());
  const ShiftedSum* shifted = is_shifted(id) ? &*facts.shifted : nullptr;
  std::vector<Running> tops;
  if (shifted != nullptr) {
    for (const int row : {0, 1}) tops.push_back(run_top(id, loops, loops.terms(id, fragment.row(row), facts.live)));
  } else {  // The loops take the steps that any of the points needs.
    const std::vector<Index> live = live_tests(builder_, id);
    for (const Point& point : std::span(fragment.points).first(live.empty() ? 1 : fragment.points.size()))
      static_cast<void>(loops.terms(id, point, live));
  }

  std::vector<Value> carries;
  std::vector<Value> sums;
  for (size_t at = 0; at < fragment.points.size() && !loops.inner().empty(); ++at) {
    const Running* top = shifted != nullptr ? &tops[Fragment::row_of(at)] : nullptr;
    carries.push_back(flow_.carry(mix(name_of_point(id, fragment.points[at]), at), loops.inner(), flow_.real(0)).first);
    sums.push_back(top != nullptr ? flow_.apply(Op::multiply,
                                                {carries.back(), shifted_exp(*top->before, top->after, shifted->scale)})
                                  : carries.back());
  }
  const auto share = [&](size_t row, const StagePoint& frame) {
    return shifted_exp(evaluator_.evaluate(shifted->score, frame), tops[row].after, shifted->scale);
  };
  // Tensor cores round towards zero as they add, which a long float sum would show.
  const std::vector<Value> earlier =
      builder_.graph[id].dtype == DType::float32 ? std::exchange(sums, {}) : std::vector<Value>();
  sums = matrices_.accumulate(fragment, *form_of(id), loops, std::move(sums),
                              shifted != nullptr ? MatrixProducts::Weight(share) : nullptr);

  for (size_t at = 0; at < sums.size(); ++at) {
    const Point& point = fragment.points[at];
    if (!earlier.empty()) sums[at] = flow_.apply(Op::add, {earlier[at], sums[at]});
    if (!carries.empty()) flow_.set_next(carries[at], sums[at]);
    const Value run = carries.empty() ? sums[at] : flow_.result_of(carries[at], loops.inner());
    const std::uint64_t name = name_of_point(id, point);
    folded_.try_emplace(name, shifted != nullptr
                                  ? add_shifted_runs(id, point, loops, run, tops[Fragment::row_of(at)].last)
                                  : State{add_runs(loops, name, run, std::nullopt)});
  }
}

Reductions::State Reductions::fold_indexed(TensorId id, const Point& point) {
  const Stage& stage = stage_of(id);
  ReductionLoops& loops = loops_for(id, point);
  const auto terms = loops.terms(id, point, {});
  const Value own = extreme_of(stage.reducer, stage.body, terms);
  const Running best = run_extreme(loops.all(), stage.reducer, own);
  if (loops.all().empty()) return {first_index_of(own, stage.body, terms), own};

  // Noting only the step that won, and searching it afterwards, keeps the loop to one operation a term.
  constexpr size_t enough_terms = 4;
  const bool searches_later = terms.size() >= enough_terms && is_cheap_to_repeat(builder_, evaluator_.nest, id);
  const Scalar zero = Scalar::integer(0, index_type(stage));
  const Value noted = over(loops.all(), name_of_point(id, point), zero, [&](std::optional<Value> earlier) {
    const Value found =
        searches_later ? flow_.index(loops.first().front(), zero.type) : first_index_of(own, stage.body, terms);
    return flow_.apply(Op::select, {matches(*best.before, best.after), *earlier, found});
  });
  if (!searches_later) return {noted, best.last};
  const auto winners = loops.terms_at(id, point, {flow_.bind(noted, loops.first().front().bounds().high + 1)});
  return {first_index_of(extreme_of(stage.reducer, stage.body, winners), stage.body, winners), best.last};
}

Value Reductions::over(std::span<const ScopeId> loops, std::uint64_t name, Scalar first,
                       const std::function<Value(std::optional<Value>)>& step) {
  if (loops.empty()) return step(std::nullopt);
  const auto [carry, is_new] = flow_.carry(name, loops, flow_.constant(first));
  if (is_new) flow_.set_next(carry, step(carry));
  return flow_.result_of(carry, loops);
}

Reductions::Running Reductions::run_extreme(std::span<const ScopeId> loops, Reducer reducer, Value extreme) {
  if (loops.empty()) return {std::nullopt, extreme, extreme};
  // Named by what it merges, so that all who need one extreme share it.
  const Op op = merge_op(reducer);
  const auto [before, is_new] = flow_.carry(mix(extreme, static_cast<std::uint64_t>(op)), loops,
                                            flow_.constant(identity_of(reducer, flow_[extreme].type)));
  const Value after = builder_.math.extreme(op, before, extreme);
  if (is_new) flow_.set_next(before, after);
  return {before, after, flow_.result_of(before, loops)};
}

Value Reductions::extreme_of(Reducer reducer, const Expr& formula, std::span<const ReductionTerm> terms) {
  const Value identity = flow_.constant(identity_of(reducer, computed(formula->type)));
  Value extreme = identity;
  for (const auto& [frame, is_inside] : terms) {
    const Value term = flow_.select(is_inside, evaluator_.evaluate(formula, frame), identity);
    extreme = extreme == identity ? term : builder_.math.extreme(merge_op(reducer), extreme, term);
  }
  return extreme;
}

Value Reductions::first_index_of(Value extreme, const Expr& formula, std::span<const ReductionTerm> terms) {
  std::optional<Value> first;
  for (const ReductionTerm& term : std::views::reverse(terms)) {
    const Value index = flow_.index(term.frame.point.back(), index_type(stage_of(term.frame.tensor)));
    const Value wins = flow_.apply(
        Op::logical_and, {flow_.test(term.is_inside), matches(evaluator_.evaluate(formula, term.frame), extreme)});
    first = first ? flow_.apply(Op::select, {wins, index, *first}) : index;
  }
  return *first;
}

Value Reductions::add_product(std::optional<Value> sum, Value left, std::optional<Value> right, const Guard& counts) {
  const Value zero = flow_.real(0, flow_[left].type);
  if (!sum) return flow_.select(counts, right ? flow_.apply(Op::multiply, {left, *right}) : left, zero);
  return flow_.select(counts, right ? flow_.apply(Op::fma, {left, *right, *sum}) : flow_.apply(Op::add, {left, *sum}),
                      *sum);
}

Value Reductions::add_runs(const ReductionLoops& loops, std::uint64_t name, Value run, std::optional<Value> rescale) {
  if (loops.outer().empty()) return run;
  const DType type = flow_[run].type;
  const DType wide = loops.has_many_runs() ? DType::float64 : type;
  const Value total = over(loops.outer(), name, Scalar::real(0, wide), [&](std::optional<Value> earlier) {
    const Value added = flow_.apply(Op::convert, wide, {run});
    return rescale ? flow_.apply(Op::fma, {*earlier, flow_.apply(Op::convert, wide, {*rescale}), added})
                   : flow_.apply(Op::add, {*earlier, added});
  });
  return flow_.apply(Op::convert, type, {total});
}

Value Reductions::shifted_exp(Value x, Value extreme, double scale) {
  const DType type = flow_[x].type;
  const Value finite = flow_.apply(Op::max, {extreme, flow_.real(type == DType::float64 ? -DBL_MAX : -FLT_MAX, type)});
  return builder_.math.decay(flow_.apply(Op::subtract, {x, finite}), scale);
}

/// Whether `value` is the extreme of some values that it is one of. NaN beats everything.
Value Reductions::matches(Value value, Value extreme) {
  const Value is_equal = flow_.apply(Op::equal, DType::boolean, {value, extreme});
  if (!is_float(flow_[value].type)) return is_equal;
  return flow_.apply(Op::logical_or, {is_equal, flow_.apply(Op::not_equal, DType::boolean, {value, value})});
}

}  // namespace ricci
