#include "graph/fold.h"

#include <cmath>

#include "index/analysis.h"

namespace ricci {
namespace {

/// A power by repeated squaring, for an exponent that is not 0.
Expr whole_power(const Expr& base, int exponent, DType type) {
  if (exponent < 0) return whole_power(Expr::apply(Op::divide, type, {number(1, type), base}), -exponent, type);
  if (exponent == 1) return base;
  const Expr root = whole_power(base, exponent / 2, type);
  const Expr square = Expr::apply(Op::multiply, type, {root, root});
  return exponent % 2 == 0 ? square : Expr::apply(Op::multiply, type, {square, base});
}

}  // namespace

Expr number(double value, DType type) { return Expr::constant(Scalar::real(value, type), type); }

Expr folded(Op op, DType type, std::vector<Expr> operands) {
  if (op == Op::select && operands[0]->is_constant()) return operands[operands[0]->value.bits != 0 ? 1 : 2];
  if (type == DType::boolean && op == Op::abs) return operands[0];
  if (type == DType::boolean && (op == Op::min || op == Op::max)) op = op == Op::min ? Op::logical_and : Op::logical_or;
  if (op == Op::logical_and || op == Op::logical_or) {
    const Expr neutral = number(op == Op::logical_and, DType::boolean);
    if (operands[0] == neutral || operands[1] == neutral) return operands[operands[0] == neutral ? 1 : 0];
  }
  if (op == Op::pow && !operands[0]->is_constant() && operands[1]->is_constant()) {
    constexpr double most_factors = 12;  // Each adds its rounding.
    const double exponent = operands[1]->value.as_real();
    if (exponent != 0 && exponent == std::trunc(exponent) && std::abs(exponent) <= most_factors)
      return whole_power(operands[0], static_cast<int>(exponent), type);
  }
  std::vector<Scalar> values;
  for (const Expr& operand : operands) {
    if (!operand->is_constant()) return Expr::apply(op, type, std::move(operands));
    values.push_back(operand->value);
  }
  return Expr::constant(evaluate(op, type, values), type);
}

Expr converted(const Expr& expr, DType type) {
  if (!expr->is_constant() && computed(expr->type) == computed(type)) return expr;
  return folded(Op::convert, type, {expr});
}

Expr value_of(const Index& index, DType type) {
  if (index.constant()) return Expr::constant(Scalar::integer(index.offset(), type), type);
  if (!is_float(type) && type != DType::boolean) return Expr::index(index, type);
  return converted(Expr::index(index, fits(index, DType::int32) ? DType::int32 : DType::int64), type);
}

Expr compared(Op op, const Index& left, const Index& right) {
  const auto at = [&](std::int64_t a, std::int64_t b) {
    return folded(op, DType::boolean, {value_of(a, DType::int64), value_of(b, DType::int64)});
  };
  const Interval a = left.bounds();
  const Interval b = right.bounds();
  if (left == right) return at(0, 0);
  if (a.high < b.low || b.high < a.low) return at(a.low, b.low);
  const bool orders = op == Op::less || op == Op::less_equal;
  if (orders && at(a.low, b.high) == at(a.high, b.low)) return at(a.low, b.high);
  const DType type = fits(left, DType::int32) && fits(right, DType::int32) ? DType::int32 : DType::int64;
  return Expr::apply(op, DType::boolean, {Expr::index(left, type), Expr::index(right, type)});
}

Expr is_within(const Expr& position, const Index& extent) {
  const auto below = [](Op op, const Expr& left, const Expr& right) {
    if (!left->is_index() || !right->is_index()) return Expr::apply(op, DType::boolean, {left, right});
    const bool is_proved = is_never_negative(right->index - left->index - (op == Op::less ? 1 : 0));
    return is_proved ? number(1, DType::boolean) : compared(op, left->index, right->index);
  };
  const Expr low = below(Op::less_equal, Expr::index(0), position);
  const Expr high = below(Op::less, position, Expr::index(extent));
  const Expr never = number(0, DType::boolean);
  return low == never || high == never ? never : folded(Op::logical_and, DType::boolean, {low, high});
}

bool fits(const Index& index, DType type) {
  const Interval bounds = index.bounds();
  return bounds.low >= identity_of(Reducer::max, type).as_integer() &&
         (type == DType::uint64 || bounds.high <= identity_of(Reducer::min, type).as_integer());
}

}  // namespace ricci
