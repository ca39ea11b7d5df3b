#include "lower/build/dataflow.h"

#include <algorithm>
#include <cfloat>

#include "base/error.h"
#include "base/hash.h"
#include "index/analysis.h"

namespace ricci {
namespace {

using Kind = FlowNode::Kind;

enum class Tag : std::uint8_t { constant, compute, index, test, shuffle, bind, load, store, carry, result, part };

std::uint64_t key_of(Tag tag, auto... fields) {
  auto key = static_cast<std::uint64_t>(tag);
  ((key = mix(key, static_cast<std::uint64_t>(fields))), ...);
  return key;
}

std::uint64_t compute_key(Op op, DType type, const std::vector<Value>& operands) {
  std::uint64_t key = key_of(Tag::compute, (static_cast<unsigned>(op) << 8U) | static_cast<unsigned>(type));
  for (const Value operand : operands) key = mix(key, operand);
  return key;
}

bool commutes(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::fma || op == Op::logical_and || op == Op::logical_or;
}

}  // namespace

Dataflow::Dataflow(size_t node_limit) : scopes(1), node_limit_(node_limit) { numbering_.reserve(2048); }

Value Dataflow::add(std::uint64_t key, FlowNode node) {
  const auto [known, added] = numbering_.try_emplace(key, static_cast<Value>(nodes.size()));
  if (!added) return known->second;
  if (nodes.size() == node_limit_)
    fail("it unrolls to more than {} operations; use smaller register and vector factors", node_limit_);
  for (const Value operand : node.kind == Kind::result ? std::span<const Value>() : node.operands)
    node.scope = deeper(node.scope, nodes[operand].scope);
  nodes.push_back(std::move(node));
  return known->second;
}

Value Dataflow::constant(Scalar value) {
  const double real = is_float(value.type) ? value.as_real() : -1;
  Sign sign = real >= 0 ? Sign::not_negative : Sign::any;
  if (real >= FLT_MIN) sign = Sign::positive_normal;
  return add(key_of(Tag::constant, value.type, value.bits),
             {.kind = Kind::constant, .type = value.type, .sign = sign, .detail = value.bits});
}

std::optional<Scalar> Dataflow::constant_of(Value value) const {
  const FlowNode& node = nodes[value];
  return node.kind == Kind::constant ? std::optional(Scalar{node.type, node.detail}) : std::nullopt;
}

Value Dataflow::apply(Op op, std::vector<Value> operands) {
  const DType type = nodes[operands.back()].type;
  return apply(op, type, std::move(operands));
}

Value Dataflow::apply(Op op, DType type, std::vector<Value> operands) {
  if (commutes(op) && operands[0] > operands[1]) std::swap(operands[0], operands[1]);
  if (const auto simpler = simplify(op, type, operands)) return *simpler;
  const std::uint64_t key = compute_key(op, type, operands);
  return add(
      key,
      {.kind = Kind::compute, .type = type, .op = op, .sign = sign_of(op, operands), .operands = std::move(operands)});
}

std::optional<Value> Dataflow::simplify(Op op, DType type, const std::vector<Value>& operands) {
  if (op == Op::convert && nodes[operands[0]].type == type) return operands[0];
  if (op == Op::select && operands[1] == operands[2]) return operands[1];
  if (op == Op::negate && is(operands[0], Op::negate)) return nodes[operands[0]].operands[0];
  if (const auto negated = negated_integer(op, type, operands)) return apply(Op::negate, {*negated});
  if (op == Op::multiply && is_float(type)) {
    if (const auto simpler = simplify_product(type, operands[0], operands[1])) return simpler;
  }
  const auto is_constant = [&](Value value) { return nodes[value].kind == Kind::constant; };
  if (op == Op::select && is_constant(operands[0])) return operands[nodes[operands[0]].detail != 0 ? 1 : 2];
  if (op == Op::logical_and || op == Op::logical_or) {
    for (const int side : {0, 1}) {
      if (is_constant(operands[side]))
        return (nodes[operands[side]].detail != 0) == (op == Op::logical_and) ? operands[1 - side] : operands[side];
    }
  }
  if ((op >= Op::acos && !folds_builtins) || !std::ranges::all_of(operands, is_constant)) return std::nullopt;
  std::vector<Scalar> values;
  for (const Value operand : operands) values.push_back(*constant_of(operand));
  return constant(evaluate(op, type, values));
}

std::optional<Value> Dataflow::negated_integer(Op op, DType type, const std::vector<Value>& operands) const {
  if (!is_signed_integer(type)) return std::nullopt;
  const auto equals = [&](size_t at, int value) { return constant_of(operands[at]) == Scalar::integer(value, type); };
  if ((op == Op::subtract && equals(0, 0)) || (op == Op::multiply && equals(0, -1))) return operands[1];
  return op == Op::multiply && equals(1, -1) ? std::optional(operands[0]) : std::nullopt;
}

std::optional<Value> Dataflow::simplify_product(DType type, Value left, Value right) {
  for (const auto& [factor, other] : {std::pair(left, right), std::pair(right, left)}) {
    if (constant_of(factor) == Scalar::real(1, type)) return other;
    // Signs go outside, where the next operation takes them for free.
    if (is(factor, Op::negate)) return apply(Op::negate, {apply(Op::multiply, {nodes[factor].operands[0], other})});
  }
  if (left == right && is(left, Op::subtract)) {  // Neighbours in a tile share the square of their difference.
    const auto mirror =
        numbering_.find(compute_key(Op::subtract, type, {nodes[left].operands[1], nodes[left].operands[0]}));
    if (mirror != numbering_.end() && mirror->second < left)
      return apply(Op::multiply, {mirror->second, mirror->second});
  }
  return std::nullopt;
}

Sign Dataflow::sign_of(Op op, const std::vector<Value>& operands) const {
  const auto sign = [&](size_t at) { return nodes[operands[at]].sign; };
  const auto sum = [](Sign a, Sign b) { return std::min(a, b) == Sign::any ? Sign::any : std::max(a, b); };
  const auto product = [&] {
    return operands[0] == operands[1] ? Sign::not_negative : std::min({sign(0), sign(1), Sign::not_negative});
  };
  switch (op) {
    case Op::add: return sum(sign(0), sign(1));
    case Op::multiply: return product();
    case Op::fma: return sum(product(), sign(2));
    case Op::max:
    case Op::fmax: return op == Op::max ? std::max(sign(0), sign(1)) : std::min(sign(0), sign(1));
    case Op::abs:
    case Op::exp:
    case Op::decay:
    case Op::approx_exp2: return Sign::not_negative;
    default: return Sign::any;
  }
}

Value Dataflow::index(const Index& index, DType type) {
  if (index.constant()) return constant(Scalar::integer(index.offset(), type));
  return statement(key_of(Tag::index, type, index.hash()), type, std::span(&index, 1), {},
                   [&](Value self) { return IndexValue{self, index}; });
}

Value Dataflow::test(const Guard& guard) {
  if (guard.always_holds() || guard.never_holds())
    return constant(Scalar::integer(guard.always_holds() ? 1 : 0, DType::boolean));
  return statement(key_of(Tag::test, guard.hash()), DType::boolean, guard.tests(), {},
                   [&](Value self) { return Test{self, guard}; });
}

Value Dataflow::select(const Guard& guard, Value chosen, Value otherwise) {
  return guard.always_holds() ? chosen : apply(Op::select, {test(guard), chosen, otherwise});
}

Value Dataflow::shuffle(Value value, int lane_mask, ScopeId scope) {
  make_collective(scope);
  return add(key_of(Tag::shuffle, value, lane_mask), {.kind = Kind::shuffle,
                                                      .type = nodes[value].type,
                                                      .detail = static_cast<std::uint64_t>(lane_mask),
                                                      .operands = {value}});
}

Index Dataflow::bind(Value value, const Index& extent) {
  if (const auto known = constant_of(value)) return known->as_integer();
  const Value node = statement(key_of(Tag::bind, value, extent.hash()), DType::int64, {}, {value}, [&](Value self) {
    const std::string name = fmt::format("at{}", self);
    const bool may_be_empty = extent.bounds().low < 1;
    return LetFromValue{may_be_empty ? Index::symbol(name, {0, extent.bounds().high}) : Index::variable(name, extent),
                        value};
  });
  Index variable = statement_of<LetFromValue>(node).variable;
  variables_[variable.atom()->hash] = {.scope = nodes[node].scope, .varies = true, .bound = node};
  return variable;
}

Value Dataflow::part(Value statement, size_t which) {
  return add(key_of(Tag::part, statement, which),
             {.kind = Kind::part, .type = DType::float32, .operands = {statement}});
}

Value Dataflow::load(Load load, DType type) {
  if (load.guard.never_holds()) return constant(Scalar::integer(0, type));
  std::vector<Index> indices = load.guard.tests();
  indices.push_back(load.offset);
  if (load.cluster_rank) indices.push_back(*load.cluster_rank);
  return statement(key_of(Tag::load, load.buffer, load.packed, hash_of(indices)), type, indices, {}, [&](Value self) {
    load.results = {self};
    return std::move(load);
  });
}

Value Dataflow::store(Store store, ScopeId scope) {
  std::vector<Index> indices = store.guard.tests();
  indices.push_back(store.offset);
  // Two merges of one value into one place are two effects.
  const std::uint64_t key = key_of(Tag::store, store.buffer, hash_of(indices), store.values.front(), scope,
                                   store.merge == Reducer::none ? 0 : nodes.size());
  return statement(key, DType::boolean, indices, store.values, [&](Value self) {
    if (!store.guard.never_holds()) scopes[scope].effects.push_back(self);
    return store;
  });
}

void Dataflow::order_after(Value value, ScopeId scope) {
  nodes[value].after = scope;
  nodes[value].scope = deeper(nodes[value].scope, scopes[scope].parent);
}

std::pair<Value, bool> Dataflow::carry(std::uint64_t key, std::span<const ScopeId> loops, Value first) {
  const size_t before = nodes.size();
  const Value value = add(key_of(Tag::carry, key, loops.front(), loops.back()),
                          {.kind = Kind::carry, .type = nodes[first].type, .scope = loops.back(), .operands = {first}});
  if (nodes.size() == before) return {value, false};
  for (const ScopeId loop : loops.subspan(1)) {
    std::vector<ScopeId>& siblings = scopes[scopes[loop].parent].inner;
    if (!std::ranges::contains(siblings, loop)) siblings.push_back(loop);
  }
  scopes[loops.front()].begun.push_back(value);
  scopes[loops.back()].updated.push_back(value);
  return {value, true};
}

Value Dataflow::result_of(Value carry, std::span<const ScopeId> loops) {
  return add(key_of(Tag::result, carry), {.kind = Kind::result,
                                          .type = nodes[carry].type,
                                          .scope = scopes[loops.front()].parent,
                                          .after = loops.front(),
                                          .operands = {carry}});
}

ScopeId Dataflow::add_scope(ScopeId parent) {
  scopes.push_back({.parent = parent, .depth = scopes[parent].depth + 1});
  return static_cast<ScopeId>(scopes.size() - 1);
}

ScopeId Dataflow::add_loop(ScopeId parent, std::string_view name, const Index& extent) {
  const ScopeId scope = add_scope(parent);
  scopes[scope].loop = For{.counter = add_variable(scope, name, extent), .begin = 0, .end = extent};
  return scope;
}

Index Dataflow::add_variable(ScopeId scope, std::string_view name, const Index& extent) {
  Index variable = Index::variable(fmt::format("{}_{}", name, variables_.size()), extent);
  variables_[variable.atom()->hash] = {.scope = scope};
  return variable;
}

Index Dataflow::let(ScopeId scope, std::string_view name, const Index& extent, const Index& value) {
  Index variable = add_variable(scope, name, extent);
  if (mentions(value, LeafFilter([&](const Atom& leaf) { return !is_fixed_in(leaf, scope); }))) mark_varying(variable);
  scopes[scope].lets.push_back({variable, value});
  return variable;
}

void Dataflow::mark_varying(const Index& variable) { variables_[variable.atom()->hash].varies = true; }

void Dataflow::make_collective(ScopeId scope) {
  for (; scope != no_scope; scope = scopes[scope].parent) scopes[scope].collective = true;
}

ScopeId Dataflow::scope_of(std::span<const Index> indices, std::vector<Value>* bound) const {
  ScopeId scope = 0;
  const std::function<void(const Atom&)> note = [&](const Atom& leaf) {
    const auto known = variables_.find(leaf.hash);
    if (known == variables_.end()) return;
    scope = deeper(scope, known->second.scope);
    if (bound != nullptr && known->second.bound >= 0) bound->push_back(known->second.bound);
  };
  for (const Index& index : indices) for_each_leaf(index, note);
  return scope;
}

bool Dataflow::encloses(ScopeId outer, ScopeId inner) const {
  while (scopes[inner].depth > scopes[outer].depth) inner = scopes[inner].parent;
  return inner == outer;
}

bool Dataflow::is_fixed_in(const Atom& leaf, ScopeId scope) const {
  const auto known = variables_.find(leaf.hash);
  return known == variables_.end() || (!known->second.varies && encloses(known->second.scope, scope));
}

}  // namespace ricci
