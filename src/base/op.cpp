#include "base/op.h"

#include <algorithm>
#include <iterator>

namespace ricci {
namespace {

// clang-format off
constexpr std::string_view names[] = {
    "add", "subtract", "multiply", "divide", "modulo", "negate", "min", "max", "abs", "less", "less_equal", "equal",
    "not_equal", "logical_and", "logical_or", "logical_not", "select", "convert", "round_to_half",
    "round_to_bfloat16", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "cospi",
    "cyl_bessel_i0", "cyl_bessel_i1", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "exp", "exp10", "exp2", "expm1",
    "floor", "j0", "j1", "lgamma", "log", "log10", "log1p", "log2", "logb", "normcdf", "normcdfinv", "rcbrt",
    "round", "rsqrt", "sigmoid", "sin", "sinh", "sinpi", "sqrt", "tan", "tanh", "tgamma", "trunc", "y0", "y1",
    "atan2", "copysign", "fdim", "fmax", "fmin", "fmod", "hypot", "nextafter", "polygamma", "pow", "remainder",
    "rhypot", "fma", "norm3d", "rnorm3d", "norm4d", "rnorm4d", "approx_exp2", "approx_log2", "approx_reciprocal",
    "approx_rsqrt", "approx_sqrt", "approx_tanh", "decay", "min_of_three", "max_of_three"};
// clang-format on
static_assert(std::size(names) == static_cast<size_t>(Op::max_of_three) + 1);

}  // namespace

std::string_view name_of(Op op) { return names[static_cast<size_t>(op)]; }

int arity_of(Op op) {
  switch (op) {
    case Op::negate:
    case Op::abs:
    case Op::logical_not: return 1;
    case Op::decay: return 2;
    case Op::select:
    case Op::min_of_three:
    case Op::max_of_three:
    case Op::fma:
    case Op::norm3d:
    case Op::rnorm3d: return 3;
    case Op::norm4d:
    case Op::rnorm4d: return 4;
    default: return op < Op::select || (op >= Op::atan2 && op <= Op::rhypot) ? 2 : 1;
  }
}

std::optional<Op> builtin_named(std::string_view name) {
  if (name == "fabs") return Op::abs;
  if (name == "fdivide") return Op::divide;
  const auto op = static_cast<Op>(std::ranges::find(names, name) - std::begin(names));
  return op >= Op::acos && op <= Op::rnorm4d ? std::optional(op) : std::nullopt;
}

}  // namespace ricci
