#include "graph/gradient/derivatives.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "graph/build.h"
#include "graph/fold.h"

namespace ricci {
namespace {

/// The derivative by each operand, in the language. The operands are `x`, `y`, `z` and `w`, and `r` is the result.
/// An outermost choice of 0 becomes a condition, so it gives 0 whatever the adjoint is.
struct Rule {
  Op op;
  std::array<std::string_view, 4> partials;
};

constexpr Rule rules[] = {
    {Op::add, {"1", "1"}},
    {Op::subtract, {"1", "-1"}},
    {Op::multiply, {"y", "x"}},
    {Op::divide, {"1 / y", "-r / y"}},
    {Op::negate, {"-1"}},
    {Op::min, {"y < x ? 0 : x == y ? T(0.5) : 1", "x < y ? 0 : x == y ? T(0.5) : 1"}},
    {Op::max, {"x < y ? 0 : x == y ? T(0.5) : 1", "y < x ? 0 : x == y ? T(0.5) : 1"}},
    {Op::abs, {"abs(x) > 0 ? copysign(1, x) : 0"}},
    {Op::acos, {"-rsqrt((1 - x) * (1 + x))"}},
    {Op::acosh, {"rsqrt(x - 1) * rsqrt(x + 1)"}},
    {Op::asin, {"rsqrt((1 - x) * (1 + x))"}},
    {Op::asinh, {"rhypot(x, 1)"}},
    {Op::atan, {"1 / (1 + x * x)"}},
    {Op::atanh, {"1 / ((1 - x) * (1 + x))"}},
    {Op::cbrt, {"1 / (r * r) / 3"}},
    {Op::ceil, {"0"}},
    {Op::cos, {"-sin(x)"}},
    {Op::cosh, {"sinh(x)"}},
    {Op::cospi, {"-pi * sinpi(x)"}},
    {Op::cyl_bessel_i0, {"cyl_bessel_i1(x)"}},
    {Op::cyl_bessel_i1, {"x == 0 ? 0.5 : cyl_bessel_i0(x) - r / x"}},
    {Op::erf, {"2 / sqrt(pi) * exp(-x * x)"}},
    {Op::erfc, {"-2 / sqrt(pi) * exp(-x * x)"}},
    {Op::erfcinv, {"-sqrt(pi) / 2 * exp(r * r)"}},
    {Op::erfcx, {"2 * x * r - 2 / sqrt(pi)"}},
    {Op::erfinv, {"sqrt(pi) / 2 * exp(r * r)"}},
    {Op::exp, {"r"}},
    {Op::exp10, {"log(10) * r"}},
    {Op::exp2, {"log(2) * r"}},
    {Op::expm1, {"exp(x)"}},
    {Op::floor, {"0"}},
    {Op::j0, {"-j1(x)"}},
    {Op::j1, {"x == 0 ? 0.5 : j0(x) - r / x"}},
    {Op::lgamma, {"polygamma(0, x)"}},
    {Op::log, {"1 / x"}},
    {Op::log10, {"1 / log(10) / x"}},
    {Op::log1p, {"1 / (1 + x)"}},
    {Op::log2, {"1 / log(2) / x"}},
    {Op::logb, {"0"}},
    {Op::normcdf, {"rsqrt(2 * pi) * exp(-0.5 * x * x)"}},
    {Op::normcdfinv, {"sqrt(2 * pi) * exp(0.5 * r * r)"}},
    {Op::rcbrt, {"-r * r * r * r / 3"}},
    {Op::round, {"0"}},
    {Op::rsqrt, {"-0.5 * r * r * r"}},
    {Op::sigmoid, {"r * (1 - r)"}},
    {Op::sin, {"cos(x)"}},
    {Op::sinh, {"cosh(x)"}},
    {Op::sinpi, {"pi * cospi(x)"}},
    {Op::sqrt, {"0.5 / r"}},
    {Op::tan, {"1 + r * r"}},
    {Op::tanh, {"1 - r * r"}},
    {Op::tgamma, {"r * polygamma(0, x)"}},
    {Op::trunc, {"0"}},
    {Op::y0, {"-y1(x)"}},
    {Op::y1, {"y0(x) - r / x"}},
    {Op::atan2, {"x == 0 && y == 0 ? 0 : y / (x * x + y * y)", "x == 0 && y == 0 ? 0 : -x / (x * x + y * y)"}},
    {Op::copysign, {"x == 0 ? 0 : copysign(1, x) * copysign(1, y)", "0"}},
    {Op::fdim, {"x <= y ? 0 : T(1)", "x <= y ? 0 : T(-1)"}},
    {Op::fmax, {"x >= y || y != y ? T(1) : 0", "x >= y || y != y ? 0 : T(1)"}},
    {Op::fmin, {"x <= y || y != y ? T(1) : 0", "x <= y || y != y ? 0 : T(1)"}},
    {Op::fmod, {"1", "-round((x - r) / y)"}},
    {Op::hypot, {"r == 0 ? 0 : x / r", "r == 0 ? 0 : y / r"}},
    {Op::nextafter, {"1", "0"}},
    {Op::polygamma, {"", "polygamma(x + 1, y)"}},
    {Op::pow, {"y == 0 ? 0 : y * (y == 2 ? x : pow(x, y - 1))", "x == 0 && y >= 0 ? 0 : r * log(x)"}},
    {Op::remainder, {"1", "-round((x - r) / y)"}},
    {Op::rhypot, {"-x * r * r * r", "-y * r * r * r"}},
    {Op::fma, {"y", "x", "1"}},
    {Op::norm3d, {"r == 0 ? 0 : x / r", "r == 0 ? 0 : y / r", "r == 0 ? 0 : z / r"}},
    {Op::rnorm3d, {"-x * r * r * r", "-y * r * r * r", "-z * r * r * r"}},
    {Op::norm4d, {"r == 0 ? 0 : x / r", "r == 0 ? 0 : y / r", "r == 0 ? 0 : z / r", "r == 0 ? 0 : w / r"}},
    {Op::rnorm4d, {"-x * r * r * r", "-y * r * r * r", "-z * r * r * r", "-w * r * r * r"}},
};

constexpr TensorId result_input = 4;

bool is_zero(const Expr& expr) { return expr->is_constant() && expr->value.as_real() == 0; }

Expr instantiate(const Expr& formula, const Expr& operation, const Expr& result) {
  return rewrite(formula, [&](const Expr& part) {
    if (part->is_read()) return part->tensor == result_input ? result : operation->operands[part->tensor];
    if (part->is_constant()) return part;
    return folded(part->op, part->type, part->operands);
  });
}

}  // namespace

const Expr& Derivatives::formula(Op op, DType type, size_t operand) {
  const std::tuple key(op, type, operand);
  if (const auto found = formulas_.find(key); found != formulas_.end()) return found->second;
  const auto* rule = std::ranges::find(rules, op, &Rule::op);
  if (rule == std::end(rules) || rule->partials.at(operand).empty()) {
    fail("{} has no derivative by its argument {}; compute that argument from inputs that need no gradient",
         name_of(op), operand + 1);
  }
  const Program program = parse(fmt::format(
      "def rule<T>(T x, T y, T z, T w, T r) -> (T d) {{ d = {} where pi = acos(-1) }}", rule->partials.at(operand)));
  const Graph graph = build_graph(program.defs[0], std::vector(result_input + 1, Spec{.dtype = type}));
  return formulas_.emplace(key, graph.tensors.back().stage->body).first->second;
}

std::optional<Product> Derivatives::pass_back(const Product& adjoint, const Expr& operation, size_t operand,
                                              const Expr& result) {
  const Expr& partial = formula(operation->op, operation->type, operand);
  if (is_zero(partial)) return std::nullopt;
  if (!partial->is(Op::select) || !std::ranges::any_of(partial->operands, is_zero)) {
    return adjoint.times(instantiate(partial, operation, result));
  }
  const Expr condition = instantiate(partial->operands[0], operation, result);
  const bool first_is_zero = is_zero(partial->operands[1]);
  return adjoint.only_if(first_is_zero ? negated(condition) : condition)
      .times(instantiate(partial->operands[first_is_zero ? 2 : 1], operation, result));
}

}  // namespace ricci
