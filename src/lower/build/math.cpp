#include "lower/build/math.h"

#include <cfloat>
#include <cmath>
#include <numbers>
#include <utility>

namespace ricci {

Value Math::apply(Op op, DType type, std::vector<Value> operands) {
  const Value x = operands.front();
  const bool folds = flow_.folds_builtins && flow_.constant_of(x) && flow_.constant_of(operands.back());
  if (const auto exponent = op == Op::pow && !folds ? flow_.constant_of(operands[1]) : std::nullopt) {
    const double halves = 2 * exponent->as_real();
    if (std::abs(halves) <= 5 && std::abs(std::fmod(halves, 2)) == 1)
      return root_power(x, static_cast<int>(halves), type);
  }
  const bool suits_cpu = op == Op::exp || (op == Op::divide && flow_.constant_of(operands[1])) ||
                         (op == Op::rsqrt && flow_[x].sign == Sign::positive_normal);
  if ((is_gpu_ || suits_cpu) && computed(type) == DType::float32 && !folds) {
    switch (op) {
      case Op::exp: return exp(x);
      case Op::divide: return divide(x, operands[1]);
      case Op::tanh: return tanh(x, type);
      case Op::sigmoid: return flow_.apply(Op::approx_reciprocal, {flow_.apply(Op::add, {exp(x, -1), flow_.real(1)})});
      case Op::log: return times(with_subnormals(Op::approx_log2, x, Op::add, -24), std::numbers::ln2);
      case Op::sqrt: return with_subnormals(Op::approx_sqrt, x, Op::multiply, 0x1p-12);
      case Op::rsqrt: return with_subnormals(Op::approx_rsqrt, x, Op::multiply, 0x1p12);
      default: break;
    }
  }
  return flow_.apply(op, computed(type), std::move(operands));
}

Value Math::exp(Value x, double scale) {
  if (flow_[x].type != DType::float32) return flow_.apply(Op::exp, {times(x, scale)});
  const auto [rest, rate] = as_doublings(x, scale);
  return flow_.apply(Op::approx_exp2, {times(rest, rate)});
}

Value Math::decay(Value x, double scale) {
  // It rounds otherwise than `exp`, which a test for equality might see.
  if (is_gpu_ || flow_[x].type != DType::float32 || !flow_.folds_builtins) return exp(x, scale);
  const auto [rest, rate] = as_doublings(x, scale);
  return flow_.apply(Op::decay, {rest, flow_.real(rate)});
}

Value Math::extreme(Op op, Value left, Value right) {
  if (is_gpu_ || !is_float(flow_[left].type) || (!flow_.is(left, op) && !flow_.is(right, op)))
    return flow_.apply(op, {left, right});
  // Two links share one test for NaN.
  const bool joins_left = flow_.is(left, op);
  const std::vector<Value>& link = flow_[joins_left ? left : right].operands;
  std::vector operands = joins_left ? std::vector{link[0], link[1], right} : std::vector{left, link[0], link[1]};
  return flow_.apply(op == Op::min ? Op::min_of_three : Op::max_of_three, std::move(operands));
}

std::pair<Value, double> Math::as_doublings(Value x, double scale) const {
  for (bool peeled = true; std::exchange(peeled, false);) {  // One multiplication serves all the constant factors.
    const std::vector<Value>& operands = flow_[x].operands;
    if (flow_.is(x, Op::negate)) {
      std::tie(x, scale, peeled) = std::tuple(operands[0], -scale, true);
      continue;
    }
    for (size_t side = 0; side < 2 && !peeled && flow_.is(x, Op::multiply); ++side) {
      const double factor = flow_.constant_of(operands[side]).value_or(Scalar::real(0, DType::float32)).as_real();
      const double size = std::abs(factor * scale);
      if (size > 1e-20 && size < 1e20)
        std::tie(x, scale, peeled) = std::tuple(operands[1 - side], scale * factor, true);
    }
  }
  return {x, scale * std::numbers::log2e};
}

Value Math::times(Value x, double factor) { return flow_.apply(Op::multiply, {x, flow_.real(factor, flow_[x].type)}); }

Value Math::is_below(Value x, double limit) {
  return flow_.apply(Op::less, DType::boolean, {flow_.apply(Op::abs, {x}), flow_.real(limit)});
}

Value Math::divide(Value dividend, Value divisor) {
  if (const auto known = flow_.constant_of(divisor)) {
    if (std::isnormal(static_cast<float>(1 / known->as_real()))) return times(dividend, 1 / known->as_real());
    return flow_.apply(Op::divide, {dividend, divisor});
  }
  if (!is_fast_) {  // Both are scaled, so that neither the divisor nor its reciprocal is subnormal.
    Value scale = flow_.apply(Op::select, {is_below(divisor, 0x1p126), flow_.real(1), flow_.real(0.25)});
    if (flow_[divisor].sign != Sign::positive_normal)
      scale = flow_.apply(Op::select, {is_below(divisor, FLT_MIN), flow_.real(0x1p24), scale});
    dividend = flow_.apply(Op::multiply, {dividend, scale});
    divisor = flow_.apply(Op::multiply, {divisor, scale});
  }
  return divide_by_moderate(dividend, divisor);
}

Value Math::divide_by_moderate(Value dividend, Value divisor) {
  if (!is_gpu_ || flow_[divisor].type != DType::float32) return flow_.apply(Op::divide, {dividend, divisor});
  return flow_.apply(Op::multiply, {dividend, flow_.apply(Op::approx_reciprocal, {divisor})});
}

Value Math::root_power(Value x, int halves, DType type) {
  if (flow_[x].sign != Sign::positive_normal) {  // Unlike a root, it takes no notice of the sign of 0 or infinity.
    const Value is_own_double = flow_.apply(Op::equal, DType::boolean, {x, flow_.apply(Op::add, {x, x})});
    x = flow_.apply(Op::select, {is_own_double, flow_.apply(Op::abs, {x}), x});
  }
  const Value root = apply(halves > 0 ? Op::sqrt : Op::rsqrt, type, {x});
  Value power = root;
  for (int done = 1; done < std::abs(halves); done += 2)
    power = flow_.apply(Op::multiply, {power, halves > 0 ? x : flow_.apply(Op::multiply, {root, root})});
  return power;
}

Value Math::tanh(Value x, DType type) {
  if (is_fast_ || type == DType::bfloat16) return flow_.apply(Op::approx_tanh, {x});
  if (type == DType::float16) return flow_.apply(Op::tanh, {x});  // Small results need their relative accuracy.
  const Value below_one =
      flow_.apply(Op::approx_reciprocal, {flow_.apply(Op::add, {exp(flow_.apply(Op::abs, {x}), 2), flow_.real(1)})});
  return flow_.apply(Op::copysign, {flow_.apply(Op::fma, {below_one, flow_.real(-2), flow_.real(1)}), x});
}

Value Math::with_subnormals(Op op, Value x, Op repair, double amount) {
  if (is_fast_ || flow_[x].sign == Sign::positive_normal) return flow_.apply(op, {x});
  const Value is_tiny = is_below(x, FLT_MIN);
  const Value result = flow_.apply(op, {flow_.apply(Op::select, {is_tiny, times(x, 0x1p24), x})});
  return flow_.apply(Op::select, {is_tiny, flow_.apply(repair, {result, flow_.real(amount)}), result});
}

}  // namespace ricci
