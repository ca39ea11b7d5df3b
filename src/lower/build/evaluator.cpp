#include "lower/build/evaluator.h"

#include <cmath>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "lower/build/reductions.h"

namespace ricci {

namespace {

/// A sum of `exp(x - max x)` lies between 1 and the number of its terms.
bool is_sum_of_shares(const Builder& builder, const Expr& expr) {
  return expr->is_read() && expr->outside == Outside::never && builder.facts(expr->tensor).shifted &&
         !builder.facts(expr->tensor).shifted->weight;
}

}  // namespace

Evaluator::Evaluator(Builder& builder, const BoundNest& nest)
    : builder(builder), nest(nest), reductions_(std::make_unique<Reductions>(*this)) {
  memo_.reserve(2048);
}

Evaluator::~Evaluator() = default;

Value Evaluator::read(TensorId id, const Point& point) {
  return remember(mix(hash_of(point), id), [&] {
    Tile* tile = tile_for(id, point);
    return tile != nullptr ? load_shared(*tile, point) : produce(id, point);
  });
}

void Evaluator::settle(TensorId id, const Point& point, Value value) { memo_[mix(hash_of(point), id)] = value; }

Value Evaluator::produce(TensorId id, const Point& point) {
  if (builder.in_memory[id]) {
    const Value value = builder.load_global(id, point);
    const FlowNode& load = builder.flow[value];
    if (builder.schedule.early_loads && nest.owns_block && load.operands.empty())
      builder.flow.scopes[load.scope].loads.push_back(value);
    return value;
  }
  const Stage& stage = *builder.graph[id].stage;
  return stage.reducer == Reducer::none ? evaluate(stage.body, enter(id, point)) : reductions_->reduce(id, point);
}

StagePoint Evaluator::enter(TensorId id, Point point) {
  const std::uint64_t key = mix(hash_of(point), ~id);
  StagePoint frame{id, std::move(point), key};
  Dataflow& flow = builder.flow;
  for (const auto& [read, chosen] : builder.facts(id).checks) {
    const Value is_outside = flow.apply(Op::logical_not, {land(read->tensor, read->subscripts(), frame).is_inside});
    report(read->tensor, flow.apply(Op::logical_and, {evaluate(chosen, frame), is_outside}), frame);
  }
  return frame;
}

void Evaluator::report(TensorId target, Value is_bad, const StagePoint& frame) {
  Dataflow& flow = builder.flow;
  Guard guard = within(frame.point, extents_of(builder.facts(frame.tensor).axes));
  if (guard.require(flow.bind(is_bad, 2) - 1).never_holds()) return;
  Point indices = guard.tests();
  indices.append_range(frame.point);
  const Value code = flow.constant(Scalar::integer(target + 1, DType::int32));
  flow.store({.values = {code}, .buffer = builder.status_buffer(), .guard = guard, .contended = true},
             flow.scope_of(indices));
}

Index Evaluator::locate(const Index& index, const StagePoint& frame) const {
  return substitute(index, builder.facts(frame.tensor).axes, frame.point);
}

Value Evaluator::evaluate(const Expr& expr, const StagePoint& frame) {
  if (expr->is_constant()) return builder.flow.constant(expr->value);
  if (expr->is_index()) return builder.flow.index(locate(expr->index, frame), expr->type);
  return remember(mix(frame.key, expr->hash), [&] {
    if (expr->is_read()) return evaluate_read(expr, frame);
    if (const auto test = compare_indices(expr, frame)) return *test;
    std::vector<Value> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) {
      operands.push_back(evaluate(operand, frame));
      const auto condition = expr->is(Op::select) ? builder.flow.constant_of(operands.front()) : std::nullopt;
      if (condition) return evaluate(expr->operands[condition->bits != 0 ? 1 : 2], frame);
    }
    if (expr->is(Op::divide) && is_sum_of_shares(builder, expr->operands[1]))
      return builder.math.divide_by_moderate(operands[0], operands[1]);
    if (expr->is(Op::exp) && builder.prepared.decays.contains(expr->hash)) return builder.math.decay(operands[0]);
    return builder.math.apply(expr->op, expr->type, std::move(operands));
  });
}

/// As a guard, a comparison can be proved, and hoisted out of a tile.
std::optional<Value> Evaluator::compare_indices(const Expr& comparison, const StagePoint& frame) {
  const auto tests = index_tests(comparison);
  if (!tests) return std::nullopt;
  Guard guard;
  for (const Index& test : *tests) guard.require(locate(test, frame));
  return builder.flow.test(guard);
}

Landing Evaluator::land(TensorId target, std::span<const Expr> subscripts, const StagePoint& frame) {
  Dataflow& flow = builder.flow;
  Landing landing;
  Guard guard;
  Value data_inside = flow.test({});
  for (size_t dim = 0; dim < subscripts.size(); ++dim) {
    const Index& extent = builder.graph[target].shape[dim];
    if (subscripts[dim]->is_index()) {
      guard.require_within(landing.point.emplace_back(locate(subscripts[dim]->index, frame)), extent);
      continue;
    }
    // As an unsigned number, a negative subscript is too large.
    const bool is_narrow =
        bytes_of(subscripts[dim]->type) <= 4 && extent.bounds().high <= std::numeric_limits<std::int32_t>::max();
    const DType type = is_narrow ? DType::uint32 : DType::uint64;
    const Value subscript = flow.apply(Op::convert, type, {evaluate(subscripts[dim], frame)});
    const Value is_inside = flow.apply(Op::less, DType::boolean, {subscript, flow.index(extent, type)});
    landing.point.push_back(flow.bind(flow.apply(Op::select, {is_inside, subscript, flow.index(0, type)}), extent));
    data_inside = flow.apply(Op::logical_and, {data_inside, is_inside});
  }
  landing.is_inside = flow.apply(Op::logical_and, {data_inside, flow.test(guard)});
  return landing;
}

Value Evaluator::evaluate_read(const Expr& read, const StagePoint& frame) {
  Dataflow& flow = builder.flow;
  const bool is_affine =
      std::ranges::all_of(read->subscripts(), [](const Expr& subscript) { return subscript->is_index(); });
  const bool loads_zero = pads_with_zero(read) && builder.in_memory[read->tensor];  // As every guarded load does.
  if (is_affine && (read->outside == Outside::never || loads_zero)) {
    Point point;
    point.reserve(read->operands.size());
    for (const Expr& subscript : read->subscripts()) point.push_back(locate(subscript->index, frame));
    if (Tile* tile = loads_zero ? tile_for(read->tensor, point) : nullptr) tile->needs_zeros = true;
    return flow.apply(Op::convert, computed(read->type), {this->read(read->tensor, point)});
  }
  const auto [point, is_inside] = land(read->tensor, read->subscripts(), frame);
  const Value outside =
      read->outside == Outside::padded
          ? evaluate(read->operands.back(), frame)
          : flow.constant(is_float(read->type) ? Scalar::real(NAN, read->type) : Scalar::integer(0, read->type));
  if (flow.constant_of(is_inside) == Scalar::integer(0, DType::boolean)) return outside;
  return flow.apply(
      Op::select,
      {is_inside, flow.apply(Op::convert, computed(read->type), {this->read(read->tensor, point)}), outside});
}

Tile* Evaluator::tile_for(TensorId id, const Point& point) {
  const Staging* staging = builder.stagings[id];
  if (staging == nullptr) return nullptr;
  Dataflow& flow = builder.flow;
  ScopeId loop = staging->loop.empty() ? 0 : flow.scope_of(point);
  while (loop != no_scope && flow.scopes[loop].steps != staging->loop) loop = flow.scopes[loop].parent;
  if (loop == no_scope) return nullptr;

  for (Tile& tile : builder.tiles) {
    if (tile.tensor == id && tile.loop == loop) return &tile;
  }
  const bool prefetches = flow.scopes[loop].loop && builder.schedule.depth > 1 && builder.target.is_gpu();
  if (prefetches && flow.scopes[loop].prefetch == no_scope) {
    const ScopeId fills = flow.scopes[loop].prefetch = flow.add_scope(flow.scopes[loop].parent);
    For& steps = *flow.scopes[loop].loop;
    steps.prefetch = {.ahead = flow.add_variable(fills, "ahead", steps.counter.extent()),
                      .write_slot = flow.add_variable(fills, "slot", builder.schedule.depth),
                      .read_slot = flow.add_variable(loop, "slot", builder.schedule.depth)};
  }
  flow.make_collective(loop);
  const BufferId buffer = builder.shared_buffer(builder.graph[id].name, builder.facts(id).stored);
  return &builder.tiles.emplace_back(
      Tile{id, buffer, loop, flow.add_scope(prefetches ? flow.scopes[loop].prefetch : loop)});
}

Value Evaluator::load_shared(Tile& tile, const Point& point) {
  const DType type = computed(builder.kernel.buffers[tile.buffer].dtype);
  const Value value =
      builder.flow.statement(mix(mix(hash_of(point), tile.buffer), tile.fill), type, point, {}, [&](Value self) {
        tile.reads.push_back({self, point});
        return Load{.results = {self}, .buffer = tile.buffer};
      });
  order_after_fill(value, tile);
  return value;
}

void Evaluator::order_after_fill(Value reader, const Tile& tile) {
  if (builder.flow.scopes[tile.loop].prefetch == no_scope) builder.flow.order_after(reader, tile.fill);
}

}  // namespace ricci
