#pragma once
#include "graph/expr.h"

namespace ricci {

/// A constant of this type.
[[nodiscard]] Expr number(double value, DType type);

/// As `Expr::apply`, but worked out where the operands are constants or the condition of a `select` is.
/// A small whole power becomes a product.
[[nodiscard]] Expr folded(Op op, DType type, std::vector<Expr> operands);

/// `expr`, carried in `computed(type)`.
[[nodiscard]] Expr converted(const Expr& expr, DType type);

/// The exact value of an index, converted to any type.
[[nodiscard]] Expr value_of(const Index& index, DType type);

/// A comparison of two indices, or a constant where their bounds decide it.
[[nodiscard]] Expr compared(Op op, const Index& left, const Index& right);

/// `0 <= position && position < extent` for an `int64` position, without what can be proved.
[[nodiscard]] Expr is_within(const Expr& position, const Index& extent);

/// Whether the bounds of `index` lie within an integer type.
[[nodiscard]] bool fits(const Index& index, DType type);

}  // namespace ricci
