#include "graph/gradient/product.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "base/hash.h"
#include "graph/fold.h"

namespace ricci {
namespace {

/// Longer lists are joined into one expression, so that the work stays linear in the size of a program.
constexpr size_t longest = 12;

Expr truth(bool value) { return number(value, DType::boolean); }

void multiply(Product& product, const Expr& factor, bool divides, int& budget) {
  const bool opens = --budget > 0;
  if (factor->is_constant()) {
    product.coefficient *= divides ? 1 / factor->value.as_real() : factor->value.as_real();
  } else if (opens && factor->is(Op::negate)) {
    product.coefficient = -product.coefficient;
    multiply(product, factor->operands[0], divides, budget);
  } else if (opens && !divides && (factor->is(Op::multiply) || factor->is(Op::divide))) {
    multiply(product, factor->operands[0], false, budget);
    multiply(product, factor->operands[1], factor->is(Op::divide), budget);
  } else {
    (divides ? product.divisors : product.factors).push_back(factor);
  }
}

Expr unconditional(const Product& product, DType type) {
  std::optional<Expr> value;
  const auto join = [&](Op op, const Expr& operand) {
    const bool narrow = operand->type == type && ((*value)->type == type || (*value)->is_constant());
    value = Expr::apply(op, narrow ? type : computed(type), {*value, operand});
  };
  const bool only_signs = std::abs(product.coefficient) == 1 && !product.factors.empty();
  if (!only_signs) value = number(product.coefficient, type);
  for (const Expr& factor : product.factors) {
    if (value) {
      join(Op::multiply, factor);
    } else {
      value = product.coefficient < 0 ? Expr::apply(Op::negate, factor->type, {factor}) : factor;
    }
  }
  for (const Expr& divisor : product.divisors) join(Op::divide, divisor);
  return *value;
}

/// Equal for products that differ only in their coefficients and the order of their factors.
std::uint64_t likeness(const Product& product) {
  std::uint64_t hash = 0;
  for (const Expr& condition : product.conditions) hash = mix(hash, condition->hash);
  for (const Expr& factor : product.factors) hash += mix(1, factor->hash);
  for (const Expr& divisor : product.divisors) hash += mix(2, divisor->hash);
  return hash;
}

std::vector<Product> with_like_terms_merged(std::span<const Product> terms) {
  std::vector<Product> merged;
  std::unordered_map<std::uint64_t, size_t> positions;
  for (const Product& term : terms) {
    const auto [found, fresh] = positions.try_emplace(likeness(term), merged.size());
    if (fresh) {
      merged.push_back(term);
    } else {
      merged[found->second].coefficient += term.coefficient;
    }
  }
  return merged;
}

/// Takes out of every term's `list` what all of them hold.
std::vector<Expr> take_common(std::vector<Product>& terms, std::vector<Expr> Product::* list) {
  std::vector<Expr> common;
  for (const Expr& candidate : std::vector(terms.front().*list)) {
    if (!std::ranges::all_of(terms, [&](const Product& term) { return std::ranges::contains(term.*list, candidate); }))
      continue;
    for (Product& term : terms) (term.*list).erase(std::ranges::find(term.*list, candidate));
    common.push_back(candidate);
  }
  return common;
}

std::vector<Expr> take_common_conditions(std::vector<Product>& terms) {
  std::vector<Expr> common;
  const auto leads = [&](const Product& term) {
    return !term.conditions.empty() && term.conditions[0] == terms[0].conditions[0];
  };
  while (std::ranges::all_of(terms, leads)) {
    common.push_back(terms[0].conditions[0]);
    for (Product& term : terms) term.conditions.erase(term.conditions.begin());
  }
  return common;
}

/// Joins the items as a balanced tree, so that a long list does not make a deep expression.
Expr joined(Op op, DType type, std::span<const Expr> items) {
  if (items.size() == 1) return items[0];
  const size_t half = (items.size() + 1) / 2;
  return folded(op, type, {joined(op, type, items.first(half)), joined(op, type, items.subspan(half))});
}

}  // namespace

Product Product::times(const Expr& factor) const {
  Product product = *this;
  if (factors.size() + divisors.size() > longest) product = {conditions, 1, {unconditional(*this, factor->type)}};
  int budget = 2 * longest;
  multiply(product, factor, false, budget);
  return product;
}

Product Product::only_if(const Expr& condition) const {
  if (condition == truth(true) || std::ranges::contains(conditions, condition)) return *this;
  Product product = *this;
  if (conditions.size() > longest) product.conditions = {this->condition()};
  product.conditions.push_back(condition);
  return product;
}

Expr Product::condition() const {
  Expr all = truth(true);
  for (const Expr& next : conditions) {
    if (next == truth(false)) return next;
    all = all->is_constant() || may_fault(next) ? folded(Op::select, DType::boolean, {all, next, truth(false)})
                                                : folded(Op::logical_and, DType::boolean, {all, next});
  }
  return all;
}

Expr Product::expr(DType type) const {
  const Expr value = unconditional(*this, type);
  return folded(Op::select, value->type, {condition(), value, number(0, value->type)});
}

Product sum_of(std::span<const Product> terms, DType type) {
  std::vector<Product> rest = with_like_terms_merged(terms);
  if (rest.size() <= 1) return rest.empty() ? Product{.coefficient = 0} : rest[0];
  Product sum{take_common_conditions(rest), 1, take_common(rest, &Product::factors),
              take_common(rest, &Product::divisors)};
  std::vector<Expr> values;
  std::vector<Expr> conditions;
  for (const Product& term : rest) {
    values.push_back(term.expr(type));
    conditions.push_back(term.condition());
  }
  sum = sum.times(joined(Op::add, type, values));
  const auto is_present = [&](const Expr& condition) { return std::ranges::contains(conditions, condition); };
  const bool one_holds = is_present(truth(true)) || is_present(negated(conditions[0]));
  return one_holds ? sum : sum.only_if(joined(Op::logical_or, DType::boolean, conditions));
}

Expr negated(const Expr& condition) {
  if (condition->is(Op::logical_not)) return condition->operands[0];
  const std::vector<Expr>& operands = condition->operands;
  if ((condition->is(Op::less) || condition->is(Op::less_equal)) && !is_float(operands[0]->type)) {
    return Expr::apply(condition->is(Op::less) ? Op::less_equal : Op::less, DType::boolean, {operands[1], operands[0]});
  }
  return folded(Op::logical_not, DType::boolean, {condition});
}

bool may_fault(const Expr& expr) {
  return std::ranges::any_of(reads_in(expr), [](const Expr& read) { return read->outside == Outside::checked; });
}

}  // namespace ricci
