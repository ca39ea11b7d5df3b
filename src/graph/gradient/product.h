#pragma once
#include "graph/expr.h"

namespace ricci {

/// `conditions ? coefficient * factors / divisors : 0`. Adjoints are kept in this form so that like terms
/// can merge, and factors can move out of sums. A condition is evaluated only if those before it hold,
/// and the factors only if all do: what is not chosen neither faults nor makes a NaN.
struct Product {
  std::vector<Expr> conditions = {};
  double coefficient = 1;
  std::vector<Expr> factors = {};  ///< All of one computed type, as are the divisors.
  std::vector<Expr> divisors = {};

  /// Takes apart the products, quotients and negations in `factor`.
  [[nodiscard]] Product times(const Expr& factor) const;
  [[nodiscard]] Product only_if(const Expr& condition) const;

  /// The conjunction of the conditions.
  [[nodiscard]] Expr condition() const;
  /// A 16-bit `type` is given only to products of factors that have it.
  [[nodiscard]] Expr expr(DType type) const;
};

/// Adds products up, and keeps outside the sum whatever they have in common.
[[nodiscard]] Product sum_of(std::span<const Product> terms, DType type);

[[nodiscard]] Expr negated(const Expr& condition);
/// Whether evaluating it may report a bad subscript.
[[nodiscard]] bool may_fault(const Expr& expr);

}  // namespace ricci
