#include "search/model/instructions.h"

#include <algorithm>

namespace ricci {

Instruction instruction_for(Op op, DType result, DType operand) {
  const double latency = timing::arithmetic;
  const bool is_double = operand == DType::float64 || result == DType::float64;
  const auto arithmetic = [&](double count) -> Instruction {
    const double width = bytes_of(operand) == 8 && !is_double ? 2 : 1;
    return {{.issued = count * width, .logic = is_float(operand) ? 0 : count * width, .doubles = is_double ? count : 0},
            latency * (is_double ? 2 : 1) * std::max(1.0, count / 2)};
  };
  switch (op) {
    case Op::negate:
    case Op::abs:  // The next instruction takes these as modifiers.
      return is_float(result) ? Instruction{} : arithmetic(1);
    case Op::convert:
      return result == operand
                 ? Instruction{}
                 : Instruction{{.issued = 1, .special = is_float(result) || is_float(operand) ? 1.0 : 0.0},
                               2 * latency};
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::fma: return arithmetic(1);
    case Op::min:
    case Op::max:
    case Op::fmin:
    case Op::fmax:
    case Op::less:
    case Op::less_equal:
    case Op::equal:
    case Op::not_equal:
    case Op::select:
    case Op::copysign:
    case Op::round_to_half:
    case Op::round_to_bfloat16: return {{.issued = is_double ? 2.0 : 1.0, .logic = is_double ? 2.0 : 1.0}, latency};
    case Op::logical_and:
    case Op::logical_or:
    case Op::logical_not: return {{.issued = 0.3, .logic = 0.3}, 1};
    case Op::approx_exp2:
    case Op::approx_log2:
    case Op::approx_reciprocal:
    case Op::approx_rsqrt:
    case Op::approx_sqrt:
    case Op::approx_tanh:
    case Op::floor:
    case Op::ceil:
    case Op::trunc: return {{.issued = 1, .special = 1}, 5 * latency};
    case Op::divide:
    case Op::modulo:
    case Op::sqrt:
    case Op::rsqrt: return arithmetic(is_float(operand) ? 8 : 25);
    case Op::exp:
    case Op::exp2: return arithmetic(is_double ? 25 : 12);
    default: return arithmetic(is_double ? 50 : 25);
  }
}

double passes_for(const LaneValues& addresses, int bytes, Space space) {
  const int banked = shared_passes(addresses, bytes);
  return space == Space::shared ? banked : std::max({1.0 * banked, 0.7 * pieces_touched(addresses, 128), 1.3});
}

}  // namespace ricci
