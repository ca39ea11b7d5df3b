#include "graph/expr.h"

#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"
#include "index/analysis.h"

namespace ricci {

using Kind = ExprNode::Kind;

Expr::Expr(ExprNode node) {
  for (const std::uint64_t field : {static_cast<std::uint64_t>(node.kind), static_cast<std::uint64_t>(node.type),
                                    node.value.bits, node.index.hash(), static_cast<std::uint64_t>(node.tensor),
                                    static_cast<std::uint64_t>(node.outside), static_cast<std::uint64_t>(node.op)}) {
    node.hash = mix(node.hash, field);
  }
  for (const Expr& operand : node.operands) node.hash = mix(node.hash, operand->hash);
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

Expr Expr::constant(Scalar value, DType type) { return Expr({.kind = Kind::constant, .type = type, .value = value}); }

Expr Expr::index(Index value, DType type) {
  return Expr({.kind = Kind::index, .type = type, .index = std::move(value)});
}

Expr Expr::read(TensorId tensor, DType type, std::vector<Expr> subscripts, Outside outside, std::optional<Expr> fill) {
  for (Expr& subscript : subscripts) {
    if (subscript->is_index()) subscript = index(subscript->index);  // Subscripts are computed in 64 bits.
  }
  if (fill) subscripts.push_back(*fill);
  return Expr(
      {.kind = Kind::read, .type = type, .operands = std::move(subscripts), .tensor = tensor, .outside = outside});
}

Expr Expr::read(TensorId tensor, DType type, std::span<const Index> subscripts) {
  std::vector<Expr> operands;
  for (const Index& subscript : subscripts) operands.push_back(index(subscript));
  return read(tensor, type, std::move(operands));
}

Expr Expr::apply(Op op, DType type, std::vector<Expr> operands) {
  return Expr({.kind = Kind::apply, .type = type, .operands = std::move(operands), .op = op});
}

bool Expr::operator==(const Expr& other) const { return node_->hash == other->hash; }

void visit(const Expr& root, const std::function<void(const Expr&)>& action) {
  std::unordered_set<std::uint64_t> seen;
  const auto walk = [&](this const auto& self, const Expr& expr) -> void {
    if (!seen.insert(expr->hash).second) return;
    for (const Expr& operand : expr->operands) self(operand);
    action(expr);
  };
  walk(root);
}

Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<std::uint64_t, Expr> done;
  visit(root, [&](const Expr& expr) {
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(done.at(operand->hash));
    done.emplace(expr->hash, rule(with_operands(expr, std::move(operands))));
  });
  return done.at(root->hash);
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  if (operands == expr->operands) return expr;
  if (!expr->is_read()) return Expr::apply(expr->op, expr->type, std::move(operands));
  std::optional<Expr> fill;
  if (expr->outside == Outside::padded) {
    fill = operands.back();
    operands.pop_back();
  }
  return Expr::read(expr->tensor, expr->type, std::move(operands), expr->outside, fill);
}

Expr with_tensor(const Expr& read, TensorId tensor, DType type, std::optional<Expr> fill) {
  fill = read->outside == Outside::padded ? std::optional(fill.value_or(read->operands.back())) : std::nullopt;
  const std::span subscripts = read->subscripts();
  return Expr::read(tensor, type, {std::from_range, subscripts}, read->outside, std::move(fill));
}

Expr substitute(const Expr& root, std::span<const Index> variables, std::span<const Index> values) {
  return rewrite(root, [&](const Expr& expr) {
    return expr->is_index() ? Expr::index(substitute(expr->index, variables, values), expr->type) : expr;
  });
}

bool mentions(const Expr& root, const Index& variable) {
  bool found = false;
  visit(root, [&](const Expr& expr) { found = found || mentions(expr->index, variable); });
  return found;
}

std::vector<Index> mentioned(const Expr& expr, std::span<const Index> variables) {
  std::vector<bool> found(variables.size());
  visit(expr, [&](const Expr& part) {
    for (size_t at = 0; part->is_index() && at < variables.size(); ++at)
      found[at] = found[at] || mentions(part->index, variables[at]);
  });
  std::vector<Index> present;
  for (size_t at = 0; at < variables.size(); ++at) {
    if (found[at]) present.push_back(variables[at]);
  }
  return present;
}

std::vector<Expr> reads_in(const Expr& root) {
  std::vector<Expr> reads;
  visit(root, [&](const Expr& expr) {
    if (expr->is_read()) reads.push_back(expr);
  });
  return reads;
}

std::optional<std::vector<Index>> index_subscripts(const Expr& read) {
  std::vector<Index> indices;
  for (const Expr& subscript : read->subscripts()) {
    if (!subscript->is_index()) return std::nullopt;
    indices.push_back(subscript->index);
  }
  return indices;
}

}  // namespace ricci
