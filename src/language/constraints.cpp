#include "language/constraints.h"

#include <bit>
#include <unordered_set>

namespace ricci {
namespace {

using Kind = Node::Kind;

/// Calls `action(id)` once on each node that `root` reaches; it returns the operands to go on to.
template <typename Action>
void walk(NodeId root, std::unordered_set<NodeId>& seen, const Action& action) {
  std::vector<NodeId> pending{root};
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    const std::vector<NodeId> next = action(id);
    pending.insert(pending.end(), next.rbegin(), next.rend());
  }
}

void mark_scalars(Def& def, NodeId root, std::unordered_set<NodeId>& seen) {
  walk(root, seen, [&](NodeId id) {
    if (def[id].kind == Kind::read) def.tensors[def[id].id].shapes_a_range = true;
    return def[id].operands;
  });
}

/// For each node of a statement, the indices whose range it cannot give: those under `%`, say.
std::vector<std::uint32_t> hidden_indices(const Def& def, const Assignment& statement) {
  std::vector<std::uint32_t> hidden;
  for (NodeId id = statement.first_node; id < statement.end_node; ++id) {
    const Node& node = def[id];
    const bool opaque = node.kind == Kind::builtin || node.op == Op::modulo || node.op == Op::select;
    std::uint32_t mask = opaque ? node.indices : 0;
    for (const NodeId operand : node.operands) mask |= hidden[operand - statement.first_node];
    hidden.push_back(mask);
  }
  return hidden;
}

/// The indices that can take their ranges from the target's box.
std::uint32_t bare_left_indices(const Def& def, const Assignment& statement) {
  std::uint32_t bare = 0;
  for (const NodeId subscript : def[statement.target].operands)
    bare |= def[subscript].kind == Kind::index ? def[subscript].indices : 0;
  return bare;
}

/// Plays range inference through without sizes, to see which subscripts it uses.
void mark_scalars(Def& def, const Assignment& statement) {
  std::unordered_set<NodeId> seen;
  std::uint32_t unsolved = 0;
  for (unsigned id = 0; const IndexDeclaration& index : statement.indices) {
    unsolved |= index.range ? 0 : 1U << id;
    ++id;
    if (!index.range) continue;
    mark_scalars(def, index.range->first, seen);
    mark_scalars(def, index.range->second, seen);
  }
  const std::vector<Constraint> constraints = constraints_of(def, statement);
  const std::vector<std::uint32_t> hidden = hidden_indices(def, statement);
  for (std::uint32_t solved = 1; solved != 0; unsolved &= ~solved) {
    solved = 0;
    for (const Constraint& constraint : constraints) {
      const std::uint32_t open = def[constraint.subscript].indices & unsolved;
      if (!std::has_single_bit(open) || (open & hidden[constraint.subscript - statement.first_node]) != 0) continue;
      mark_scalars(def, constraint.subscript, seen);
      solved |= open;
    }
    if (solved == 0) solved = bare_left_indices(def, statement) & unsolved;
  }
}

}  // namespace

std::vector<Constraint> constraints_of(const Def& def, const Assignment& statement) {
  std::vector<Constraint> constraints;
  const auto add = [&](NodeId read, bool bare_indices_only) {
    for (int axis = 0; const NodeId subscript : def[read].operands) {
      const bool counts = bare_indices_only ? def[subscript].kind == Kind::index : !def[subscript].reads_data;
      if (counts) constraints.push_back({read, axis, subscript});
      ++axis;
    }
  };
  const bool target_counts = statement.scatters || (!statement.is_first && statement.merge != Merge::assign);
  const auto collect = [&](NodeId id) {
    const Node& node = def[id];
    if (node.kind == Kind::read && (target_counts || id != statement.target)) add(id, false);
    if (node.kind != Kind::pad) return node.operands;
    add(node.operands[0], true);
    std::vector<NodeId> next = def[node.operands[0]].operands;
    next.push_back(node.operands[1]);
    return next;
  };
  std::unordered_set<NodeId> seen;
  for (const NodeId root : {statement.value, statement.target}) walk(root, seen, collect);
  for (const NodeId root : statement.exists) walk(root, seen, collect);
  return constraints;
}

void find_scalars_in_ranges(Def& def) {
  std::unordered_set<NodeId> seen;
  for (const TensorDeclaration& result : def.results()) {
    for (const NodeId dimension : result.dimensions) mark_scalars(def, dimension, seen);
  }
  for (const Assignment& statement : def.statements) mark_scalars(def, statement);
}

}  // namespace ricci
