#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/dtype.h"

namespace ricci {

/// The scalar operations, shared by programs, graphs and kernels. Each means what docs/language.md says.
/// Operands have the result's type, except for comparisons, conversions and the condition of `select`.
enum class Op : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  modulo,
  negate,
  min,
  max,
  abs,
  less,
  less_equal,
  equal,
  not_equal,
  logical_and,
  logical_or,
  logical_not,
  select,
  convert,  ///< To the result's computed type, as in C. Also a plain copy.
  round_to_half,
  round_to_bfloat16,  ///< From any type to the nearest 16-bit value, carried in float.

  // The builtins, under their names in the language.
  acos,
  acosh,
  asin,
  asinh,
  atan,
  atanh,
  cbrt,
  ceil,
  cos,
  cosh,
  cospi,
  cyl_bessel_i0,
  cyl_bessel_i1,
  erf,
  erfc,
  erfcinv,
  erfcx,
  erfinv,
  exp,
  exp10,
  exp2,
  expm1,
  floor,
  j0,
  j1,
  lgamma,
  log,
  log10,
  log1p,
  log2,
  logb,
  normcdf,
  normcdfinv,
  rcbrt,
  round,
  rsqrt,
  sigmoid,
  sin,
  sinh,
  sinpi,
  sqrt,
  tan,
  tanh,
  tgamma,
  trunc,
  y0,
  y1,
  atan2,
  copysign,
  fdim,
  fmax,
  fmin,
  fmod,
  hypot,
  nextafter,
  polygamma,
  pow,
  remainder,
  rhypot,
  fma,
  norm3d,
  rnorm3d,
  norm4d,
  rnorm4d,

  // A GPU's special-function unit, on float only: one instruction each, with subnormals flushed to zero.
  // A CPU has short sequences for `approx_exp2` and `approx_rsqrt`.
  approx_exp2,
  approx_log2,
  approx_reciprocal,
  approx_rsqrt,
  approx_sqrt,
  approx_tanh,

  // Shorter sequences that a CPU has for special cases.
  decay,  ///< `approx_exp2(x * rate)`, for a constant rate and a product that is not positive.
  min_of_three,
  max_of_three,
};

/// How the values along reduction axes combine.
enum class Reducer : std::uint8_t { none, sum, product, min, max, argmin, argmax };

[[nodiscard]] std::string_view name_of(Op op);
[[nodiscard]] int arity_of(Op op);
[[nodiscard]] std::optional<Op> builtin_named(std::string_view name);

/// For a 16-bit float type.
constexpr Op rounding_to(DType type) { return type == DType::float16 ? Op::round_to_half : Op::round_to_bfloat16; }

constexpr bool finds_index(Reducer reducer) { return reducer == Reducer::argmin || reducer == Reducer::argmax; }

/// The operation that merges two partial results; for `argmin` and `argmax`, their extremes.
constexpr Op merge_op(Reducer reducer) {
  if (reducer == Reducer::sum) return Op::add;
  if (reducer == Reducer::product) return Op::multiply;
  return reducer == Reducer::min || reducer == Reducer::argmin ? Op::min : Op::max;
}

}  // namespace ricci
