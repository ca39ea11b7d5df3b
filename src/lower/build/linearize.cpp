#include "lower/build/linearize.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

using Kind = FlowNode::Kind;

class Linearizer {
 public:
  explicit Linearizer(Dataflow& flow)
      : flow_(flow), placed_(flow.nodes.size()), progress_(flow.scopes.size()), blocks_(flow.scopes.size()) {}

  Block run() {
    fill(0);
    return std::move(blocks_[0]);
  }

 private:
  enum class Progress : std::uint8_t { waiting, open, done };

  /// A scope that runs once but can be skipped, and the cheap nodes that were pulled into it.
  struct Sink {
    ScopeId scope;
    std::vector<Value> nodes;
  };

  Register register_of(Value value) const {
    return flow_[value].kind == Kind::result ? flow_[value].operands[0] : value;
  }

  void place(Value value) {
    const FlowNode& node = flow_[value];
    if (placed_[value] || node.kind == Kind::carry) return;
    if (node.kind == Kind::shuffle && leaves_sink(node.scope)) {  // It needs the lanes that skip the sink too.
      with_sink(std::nullopt, [&] { place(value); });
      return;
    }
    if (node.after != no_scope) run(node.after);
    if (node.kind == Kind::result) return;
    for (const Value operand : node.operands) place(operand);
    placed_[value] = true;
    if (node.kind != Kind::part) blocks_[home_of(value)].push_back(statement_for(value));
  }

  /// Hoisting out of a scope that runs once would only make threads hold more and skip less.
  ScopeId home_of(Value value) {
    if (!sink_ || flow_[value].scope != flow_.scopes[sink_->scope].parent) return flow_[value].scope;
    sink_->nodes.push_back(value);
    return sink_->scope;
  }

  Statement statement_for(Value value) const {
    const FlowNode& node = flow_[value];
    if (node.kind == Kind::constant) return Constant{value, *flow_.constant_of(value)};
    Statement statement = [&]() -> Statement {
      if (node.kind == Kind::compute) return Compute{value, node.op, node.operands};
      if (node.kind == Kind::shuffle) return Shuffle{value, node.operands[0], static_cast<int>(node.detail)};
      return flow_.statements[node.detail];
    }();
    for_each_operand(statement, [&](Register& operand) { operand = register_of(operand); });
    return statement;
  }

  void place_effect(Value effect, ScopeId scope) {
    for (const Value operand : flow_[effect].operands) place(operand);
    blocks_[scope].push_back(statement_for(effect));
  }

  void fill(ScopeId id) {
    const Scope& scope = flow_.scopes[id];
    progress_[id] = Progress::open;
    blocks_[id].append_range(scope.lets);
    for (const Value load : scope.loads) place(load);
    for (const ScopeId child : scope.fills) run(child);
    for (const ScopeId child : scope.inner) run(child);
    for (const Value effect : scope.effects) place_effect(effect, id);
    for (const Value carry : scope.updated) place(flow_[carry].operands[1]);
    for (const Value carry : scope.updated)
      blocks_[id].emplace_back(Compute{carry, Op::convert, {register_of(flow_[carry].operands[1])}});
    progress_[id] = Progress::done;
  }

  /// Appends a scope to its parent, unless it is there already.
  void run(ScopeId id) {
    if (progress_[id] == Progress::done) return;
    if (progress_[id] == Progress::open)
      fail("reductions that share a loop need each other's results; compute one in a kernel of its own");
    const Scope& scope = flow_.scopes[id];
    const bool sinks = scope.loop && scope.loop->end == 1 && !scope.collective && !scope.wanted.always_holds();
    if (sinks || leaves_sink(id))
      with_sink(sinks ? std::optional(Sink{id, {}}) : std::nullopt, [&] { append(id); });
    else
      append(id);
  }

  [[nodiscard]] bool leaves_sink(ScopeId id) const { return sink_ && !flow_.encloses(sink_->scope, id); }

  void with_sink(std::optional<Sink> sink, const std::function<void()>& work) {
    std::optional<Sink> outer = std::exchange(sink_, std::move(sink));
    mark(outer, false);
    work();
    mark(sink_, false);
    if (outer) std::erase_if(outer->nodes, [&](Value value) { return placed_[value]; });
    mark(outer, true);
    sink_ = std::move(outer);
  }

  /// What a sink holds cannot be seen from outside it.
  void mark(const std::optional<Sink>& sink, bool is_visible) {
    if (!sink) return;
    for (const Value value : sink->nodes) placed_[value] = is_visible;
  }

  void append(ScopeId id) {
    const Scope& scope = flow_.scopes[id];
    if (scope.prefetch != no_scope) fill(scope.prefetch);
    fill(id);
    Block body = std::move(blocks_[id]);
    if (!scope.collective && !scope.wanted.always_holds()) body = {If{scope.wanted, std::move(body)}};

    for (const Value carry : scope.begun)
      blocks_[scope.parent].emplace_back(Constant{carry, *flow_.constant_of(flow_[carry].operands[0])});
    if (!scope.loop) {
      move_to_end(blocks_[scope.parent], std::move(body));
      return;
    }
    For loop = *scope.loop;
    loop.body = std::move(body);
    if (loop.prefetch) loop.prefetch->fill = std::move(blocks_[scope.prefetch]);
    blocks_[scope.parent].emplace_back(std::move(loop));
  }

  Dataflow& flow_;
  std::vector<bool> placed_;
  std::vector<Progress> progress_;
  std::vector<Block> blocks_;
  std::optional<Sink> sink_;
};

}  // namespace

void linearize(Dataflow& flow, Kernel& kernel) {
  kernel.body = Linearizer(flow).run();
  for (const FlowNode& node : flow.nodes) kernel.registers.push_back(node.type);
}

}  // namespace ricci
