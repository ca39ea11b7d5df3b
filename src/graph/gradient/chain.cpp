#include "graph/gradient/chain.h"

#include <algorithm>
#include <unordered_map>

#include "graph/fold.h"

namespace ricci {
namespace {

using Adjoints = std::unordered_map<std::uint64_t, std::vector<Product>>;

/// The active subexpressions, operands first. Each gets an entry in `adjoints`.
std::vector<Expr> active_parts(const Expr& root, const std::vector<bool>& active, Adjoints& adjoints) {
  std::vector<Expr> parts;
  const auto is_active = [&](const Expr& operand) { return adjoints.contains(operand->hash); };
  visit(root, [&](const Expr& part) {
    if (!is_float(part->type)) return;
    if (!(part->is_read() && active[part->tensor]) && std::ranges::none_of(part->operands, is_active)) return;
    parts.push_back(part);
    adjoints.try_emplace(part->hash);
  });
  return parts;
}

}  // namespace

bool ChainRule::is_active(const Expr& root) const {
  Adjoints adjoints;
  active_parts(root, active_, adjoints);
  return adjoints.contains(root->hash);
}

std::vector<ReadAdjoint> ChainRule::pass_back(const Expr& root, const Expr& value, const Product& seed) {
  Adjoints adjoints;
  const std::vector<Expr> parts = active_parts(root, active_, adjoints);
  adjoints[root->hash].push_back(seed);
  std::vector<ReadAdjoint> reads;
  for (size_t at = parts.size(); at-- > 0;) {
    const Expr& part = parts[at];
    if (adjoints[part->hash].empty()) continue;
    const Product adjoint = sum_of(adjoints[part->hash], part->type);
    if (part->is_read() && active_[part->tensor]) reads.push_back({part, adjoint});
    for (size_t operand = 0; operand < part->operands.size(); ++operand) {
      const auto terms = adjoints.find(part->operands[operand]->hash);
      if (terms == adjoints.end()) continue;
      if (auto share = pass_to(part, operand, part == root ? value : part, adjoint))
        terms->second.push_back(*std::move(share));
    }
  }
  return reads;
}

std::optional<Product> ChainRule::pass_to(const Expr& user, size_t operand, const Expr& value, const Product& adjoint) {
  if (user->is_read()) return adjoint.only_if(negated(is_inside(graph_, user)));  // Only its fill is a float.
  switch (user->op) {
    case Op::select: return adjoint.only_if(operand == 1 ? user->operands[0] : negated(user->operands[0]));
    case Op::convert:
    case Op::round_to_half:
    case Op::round_to_bfloat16: {
      const DType from = user->operands[0]->type;
      if (computed(from) == computed(user->type)) return adjoint;
      const Product everywhere{{}, adjoint.coefficient, adjoint.factors, adjoint.divisors};
      return Product{adjoint.conditions}.times(converted(everywhere.expr(user->type), from));
    }
    default: return derivatives_.pass_back(adjoint, user, operand, value);
  }
}

Expr is_inside(const Graph& graph, const Expr& read) {
  Product all;
  for (size_t axis = 0; const Expr& position : read->subscripts())
    all = all.only_if(is_within(position, graph[read->tensor].shape[axis++]));
  return all.condition();
}

}  // namespace ricci
