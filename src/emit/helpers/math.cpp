#include "emit/library.h"

namespace ricci::emitter {
namespace {

// A scalar takes the vector's path, so that a value has the same bits wherever it is computed.
constexpr std::string_view one_lane = "INLINE $T $n_$T($T x) { return $n_$Q(splat_$Q(x))[0]; }";
constexpr std::string_view one_lane_of_two =
    "INLINE $T $n_$T($T x, $T y) { return $n_$Q(splat_$Q(x), splat_$Q(y))[0]; }";

// The coefficients for float are minimax fits; those for double are Taylor series.
constexpr Helper helpers[] = {
    {"approx_exp2 exp exp2 expm1 log log2 log1p tanh asinh acosh atanh rsqrt cbrt rcbrt sin cos tan asin acos atan",
     cpu | scalar, one_lane},
    {"sinpi cospi erfinv erfcinv normcdfinv", cpu | scalar, one_lane},
    {"exp10 log10 sinh cosh erf erfc normcdf lgamma", cpu | scalar | f32, one_lane},
    {"atan2 decay", cpu | scalar, one_lane_of_two},
    {"pow hypot", cpu | scalar | f32, one_lane_of_two},
    {"approx_exp2 exp exp2 rsqrt", f32 | pair, "INLINE $T $n_$T($T x) { return ($T){$n_$S(x[0]), $n_$S(x[1])}; }"},
    // One step of Newton's method, which gives NaN just where the estimate is exact.
    {"rsqrt", avx512 | f32, R"(
INLINE $T rsqrt_$T($T x) {
  $T y;
  __asm__("vrsqrt14ps %1, %0" : "=v"(y) : "v"(x));
  const $T error = fma_$T(x * y, y, splat_$T(-1));
  return pick_$T(error == error, fma_$T(y * -0.5f, error, y), y);
})"},
    // This estimate has 12 bits, so the step is of the second order. For 0 and infinity, a positive step keeps it.
    {"approx_rsqrt", avx2, R"(
INLINE $T approx_rsqrt_$T($T x) {
  $T y, error;
  __asm__("vrsqrtps %1, %0" : "=x"(y) : "x"(x));
  __asm__("vminps %2, %1, %0" : "=x"(error) : "x"(fma_$T(x * y, y, splat_$T(-1))), "xm"(splat_$T(2)));
  return fma_$T(y * error, horner_$T(splat_$T(0.375f), error, -0.5f), y);
})"},
    {"approx_rsqrt", cpu, "#define approx_rsqrt_$T rsqrt_$T"},
    {"rsqrt", avx2 | f32, R"(
INLINE $T rsqrt_$T($T x) {
  const $I is_tiny = x < 0x1p-126f;
  const $T y = approx_rsqrt_$T(x);
  return __builtin_expect(any_$I(is_tiny), 0) ? pick_$T(is_tiny, 1 / sqrt_$T(x), y) : y;
})"},
    {"rsqrt", simd, "#define rsqrt_$T(x) (1 / sqrt_$T(x))"},

    {"horner", simd, "#define horner_$T(sum, x, coefficient) fma_$T(sum, x, splat_$T(coefficient))"},
    // The highest coefficient comes first.
    {"polynomial", simd, R"(
#define polynomial_$T(x, ...) ({ \
  static const $S terms[] = {__VA_ARGS__}; \
  const $T place = (x); \
  $T sum = splat_$T(terms[0]); \
  _Pragma("GCC unroll 32") for (unsigned at = 1; at < sizeof terms / sizeof *terms; ++at) sum = horner_$T(sum, place, terms[at]); \
  sum; }))"},
    // Adding this rounds a number to an integer, which then stands in the low bits.
    {"shifter", simd, "#define shifter_$T splat_$T(0x1.8p$m)"},
    // `x * 2^n` for an integer n, in two steps so that it may overflow or be subnormal.
    {"scale", avx512, R"(
INLINE $T scale_$T($T x, $T n) { __asm__("vscalef$p %2, %1, %0" : "=v"(x) : "v"(x), "v"(n)); return x; })"},
    {"scale", simd, R"(
INLINE $T scale_$T($T x, $T n) {
  const $U whole = ($U)(n + shifter_$T), half = whole >> 1, one = ($U)splat_$T(1);
  return x * ($T)((half << $m) + one) * ($T)(((whole - half) << $m) + one);
})"},
    // NaN passes through these.
    {"at_least", x86, R"(
INLINE $T $n_$T($T x, $S bound) { __asm__("vmax$p %1, %2, %0" : "=v"(x) : "v"(x), "v"(splat_$T(bound))); return x; })"},
    {"at_most", x86, R"(
INLINE $T $n_$T($T x, $S bound) { __asm__("vmin$p %1, %2, %0" : "=v"(x) : "v"(x), "v"(splat_$T(bound))); return x; })"},
    {"at_least", simd, "INLINE $T $n_$T($T x, $S bound) { return pick_$T(x < bound, splat_$T(bound), x); }"},
    {"at_most", simd, "INLINE $T $n_$T($T x, $S bound) { return pick_$T(x > bound, splat_$T(bound), x); }"},
    {"limit", simd, "#define limit_$T(x, bound) at_least_$T(at_most_$T(x, bound), -(bound))"},

    {"exp2_fraction", simd, R"(
INLINE $T exp2_fraction_$T($T x) {
  return polynomial_$T(x, 0.0018671302f, 0.00901703f, 0.055799913f, 0.24016444f, 0.6931513f, 1);
})"},
    // Scaling takes the floor of its exponent, and the fraction of an infinity is 0.
    {"exp2", avx512 | f32, R"(
INLINE $T exp2_$T($T x) {
  $T fraction;
  __asm__("vreduceps $$9, %1, %0" : "=v"(fraction) : "v"(x));
  return scale_$T(exp2_fraction_$T(fraction), x);
})"},
    {"exp2", simd | f32, R"(
INLINE $T exp2_$T($T x) {
  x = limit_$T(x, 160);
  const $T n = floor_$T(x);
  return scale_$T(exp2_fraction_$T(x - n), n);
})"},
    // Making a subnormal takes some processors a hundred cycles.
    {"approx_exp2", avx512, R"(
INLINE $T approx_exp2_$T($T x) {
  $T y;
  unsigned short normal;
  __asm__("vreduceps $$9, %1, %0" : "=v"(y) : "v"(x));
  y = exp2_fraction_$T(y);
  __asm__("vcmpnltps %3, %2, %1; vscalefps %2, %0, %0%{%1%}%{z%}" : "+v"(y), "=&Yk"(normal) : "v"(x), "v"(splat_$T(-126)));
  return y;
})"},
    {"approx_exp2", simd, R"(
INLINE $T approx_exp2_$T($T x) {
  x = at_least_$T(at_most_$T(x, 128), -127);
  const $T n = floor_$T(x);
  return exp2_fraction_$T(x - n) * ($T)(($U)(n + (shifter_$T + 127)) << 23);
})"},
    {"decay", avx512, "#define decay_$T(x, rate) approx_exp2_$T((x) * (rate))"},
    {"decay", pair, R"(
INLINE $T decay_$T($T x, $T rate) { return ($T){decay_$S(x[0], rate[0]), decay_$S(x[1], rate[1])}; })"},
    // Nothing overflows, so the nearest power will do. The rate needs no multiplication of its own.
    {"decay", simd, R"(
INLINE $T decay_$T($T x, $T rate) {
  x = rate[0] > 0 ? at_least_$T(x, -127 / rate[0]) : at_most_$T(x, -127 / rate[0]);
  const $T biased = fma_$T(x, rate, shifter_$T + 127), power = ($T)(($U)biased << 23);
  const $T fraction = fma_$T(x, rate, (shifter_$T + 127) - biased);
  return power * polynomial_$T(fraction, 0.0013264727f, 0.009671513f, 0.055507336f, 0.24022242f, 0.693147f, 1);
})"},
    {"exp", simd | f32, "#define exp_$T(x) approx_exp2_$T((x) * 1.44269504f)"},
    // (exp(r) - 1) / r, for what is left of x without n times log(2).
    {"exp_tail", f32, R"(
INLINE $T exp_tail_$T($T r) {
  return polynomial_$T(r, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1);
})"},
    {"exp_tail", f64, R"(
INLINE $T exp_tail_$T($T r) {
  return polynomial_$T(r, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320,
    1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1);
})"},
    {"doublings", simd, "#define doublings_$T(x) (fma_$T(x, splat_$T(1.4426950408889634), shifter_$T) - shifter_$T)"},
    {"left_of", f32,
     "#define left_of_$T(x, n) fma_$T(n, splat_$T(1.9046542e-09f), fma_$T(n, splat_$T(-0.6931472f), x))"},
    {"left_of", f64, R"(
#define left_of_$T(x, n) fma_$T(n, splat_$T(-2.3190468138462996e-17), fma_$T(n, splat_$T(-0.6931471805599453), x)))"},
    {"exp", simd | f64, R"(
INLINE $T exp_$T($T x) {
  x = limit_$T(x, 750);
  const $T n = doublings_$T(x), r = left_of_$T(x, n);
  return scale_$T(horner_$T(exp_tail_$T(r), r, 1), n);
})"},
    {"exp2", simd | f64, R"(
INLINE $T exp2_$T($T x) {
  x = limit_$T(x, 1100);
  const $T n = x + shifter_$T - shifter_$T, r = (x - n) * 0.6931471805599453;
  return scale_$T(horner_$T(exp_tail_$T(r), r, 1), n);
})"},
    // Half of the result does not overflow on the way.
    {"expm1", simd, R"(
INLINE $T expm1_$T($T x) {
  const $T near = pick_$T(x < -40, splat_$T(-40), limit_$T(x, $b == 32 ? 89 : 710));
  const $T n = doublings_$T(near), r = left_of_$T(near, n), half = scale_$T(splat_$T(0.5), n);
  return pick_$T(abs_$T(x) < 0x1p-60f, x, 2 * fma_$T(half * r, exp_tail_$T(r), half - 0.5f));
})"},

    // (2 * atanh(s) - 2 * s) / s^3, as a series in z = s^2.
    {"atanh_tail", f32, "#define atanh_tail_$T(z) polynomial_$T(z, 0.29872152f, 0.39977527f, 0.66666776f)"},
    {"atanh_tail", f64, R"(
INLINE $T atanh_tail_$T($T z) {
  return polynomial_$T(z, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3);
})"},
    // With x = 2^n * (1 + f), it is n * per_doubling + log(1 + f) * per_unit. That logarithm is f, less a little.
    {"logarithm", simd, R"(
INLINE $T logarithm_$T($T x, $S per_doubling, $S per_unit) {
  const $I tiny = x < 0x1p-100f, bits = ($I)pick_$T(tiny, x * 0x1p60f, x);
  const $I power = ($I)(($U)bits - ($U)splat_$T(0.70710678f)) >> $m;
  const $T f = ($T)(($U)bits - (($U)power << $m)) - 1, s = f / (f + 2), z = s * s;
  const $T n = ($T)(power - (tiny & 60) + ($I)shifter_$T) - shifter_$T;
  const $T little = s * per_unit * fma_$T(z, atanh_tail_$T(z), -f);
  const $T y = fma_$T(n, splat_$T(per_doubling), fma_$T(f, splat_$T(per_unit), little));
  const $T outside = pick_$T(x == 0, splat_$T(-__builtin_inf()), splat_$T(__builtin_nan("")));
  return pick_$T(x > 0, pick_$T(x < __builtin_inff(), y, x), outside);
})"},
    {"log", simd, "#define log_$T(x) logarithm_$T(x, 0.6931471805599453, 1)"},
    {"log2", simd, "#define log2_$T(x) logarithm_$T(x, 1, 1.4426950408889634)"},

    // What rounding took from the sum is given back.
    {"log1p", simd, R"(
INLINE $T log1p_$T($T x) {
  const $T sum = 1 + x, y = log_$T(sum), lost = (x - (sum - 1)) / sum;
  return pick_$T(sum == 1, x, pick_$T(lost == lost, y + lost, y));
})"},
    // log(x + root), where the root is about x. It is given as `excess`, less 1, unless the square of x is too large.
    {"area", simd, R"(
INLINE $T area_$T($T x, $T excess) {
  const $I is_huge = x > 0x1p60f;
  return log1p_$T(pick_$T(is_huge, x, excess)) + pick_$T(is_huge, splat_$T(0.6931471805599453), splat_$T(0));
})"},
    {"asinh", simd, R"(
INLINE $T asinh_$T($T x) {
  const $T size = abs_$T(x);
  return copysign_$T(area_$T(size, fma_$T(size, size / (1 + sqrt_$T(horner_$T(x, x, 1))), size)), x);
})"},
    {"acosh", simd, R"(
INLINE $T acosh_$T($T x) { return area_$T(x, x - 1 + sqrt_$T(pick_$T(x < 1, x - 1, horner_$T(x, x, -1)))); })"},
    {"atanh", simd, R"(
INLINE $T atanh_$T($T x) { return copysign_$T(log1p_$T(2 * abs_$T(x) / (1 - abs_$T(x))) * 0.5f, x); })"},

    // One step of Newton's method makes the root of a cube exact. It gives NaN for 0 and infinity, which need none.
    {"cbrt", simd, R"(
INLINE $T cbrt_$T($T x) {
  const $I is_tiny = abs_$T(x) < 0x1p-60f;
  const $T cube = abs_$T(x) * pick_$T(is_tiny, splat_$T(0x1p96), splat_$T(0.125));
  const $T y = exp_$T(log_$T(cube) * ($S)(1.0 / 3)), step = fma_$T(y * y, y, -cube) / (3 * y * y);
  return copysign_$T(pick_$T(step == step, y - step, y) * pick_$T(is_tiny, splat_$T(0x1p-32), splat_$T(2)), x);
})"},
    {"rcbrt", simd, "#define rcbrt_$T(x) (1 / cbrt_$T(x))"},
    // It is exact while the quotient has a place for every unit. Rounding may have made that one too large.
    {"fmod", simd, R"(
INLINE $T fmod_$T($T x, $T y) {
  const $T a = abs_$T(x), b = abs_$T(y), times = trunc_$T(a / b), rest = fma_$T(-times, b, a);
  return or_fmod_$T((times > ($S)0x1p$m) | (rest != rest), x, y, copysign_$T(pick_$T(rest < 0, rest + b, rest), x));
})"},

    // With h = (exp(2 * x) - 1) / 2, it is h / (h + 1), and nothing cancels near 0.
    {"tanh", simd | f32, R"(
INLINE $T tanh_$T($T x) {
  x = limit_$T(x, 10);
  const $T biased = fma_$T(x, splat_$T(2.88539008f), shifter_$T + 127), power = ($T)(($U)biased << 23);
  const $T r = fma_$T(biased - (shifter_$T + 127), splat_$T(-0.34657359f), x);
  const $T series = polynomial_$T(r, 0.04456378f, 0.13381085f, 0.33333245f, 0.66666305f, 1.0f, 1);
  const $T h = fma_$T(power * r, series, -horner_$T(power, splat_$T(-0.5f), 0.5f));
  return h / (h + 1);
})"},
    {"tanh", simd | f64, R"(
INLINE $T tanh_$T($T x) {
  x = limit_$T(x + x, 40);
  const $T n = doublings_$T(x), r = left_of_$T(x, n), power = scale_$T(splat_$T(1), n);
  const $T h = fma_$T(power * r, exp_tail_$T(r), -(1 - power));
  return h / (h + 2);
})"},

    // In double, the plain formulas have digits to spare, but for the tiniest arguments.
    {"log10", simd | f32,
     "INLINE $T log10_$T($T x) { return cast_to_$T(log_$W(cast_to_$W(x)) * 0.4342944819032518); }"},
    {"exp10", simd | f32, "INLINE $T exp10_$T($T x) { return cast_to_$T(exp_$W(cast_to_$W(x) * 2.302585092994046)); }"},
    {"sinh", simd | f32, R"(
INLINE $T sinh_$T($T x) {
  const $W e = exp_$W(cast_to_$W(x));
  return pick_$T(abs_$T(x) < 0x1p-13f, x, cast_to_$T(e * 0.5 - 0.5 / e));
})"},
    {"cosh", simd | f32, R"(
INLINE $T cosh_$T($T x) {
  const $W e = exp_$W(cast_to_$W(x));
  return cast_to_$T(e * 0.5 + 0.5 / e);
})"},
    {"pow", simd | f32, R"(
INLINE $T pow_$T($T x, $T y) {
  const $T size = cast_to_$T(exp_$W(cast_to_$W(y) * log_$W(cast_to_$W(abs_$T(x)))));
  const $T power = pick_$T(floor_$T(y * 0.5f) * 2 == y, size, copysign_$T(size, x));
  return or_pow_$T((size != size) | ((($I)x < 0) & (floor_$T(y) != y)), x, y, power);
})"},
    {"hypot", simd | f32, R"(
INLINE $T hypot_$T($T x, $T y) {
  const $W a = cast_to_$W(x), b = cast_to_$W(y);
  const $T length = cast_to_$T(sqrt_$W(a * a + b * b));
  return or_hypot_$T(length != length, x, y, length);
})"},

    // The lanes that are unusual take the C library's answer.
    {"or_sin or_cos or_lgamma or_erfcinv", simd, R"(
OUTLINE $T slow_$n_$T($I unusual, $T x, $T usual) {
  EACH_LANE($N) if (unusual[lane]) usual[lane] = $o$f(x[lane]);
  return usual;
}
INLINE $T $n_$T($I unusual, $T x, $T usual) {
  return __builtin_expect(any_$I(unusual), 0) ? slow_$n_$T(unusual, x, usual) : usual;
})"},
    {"or_pow or_hypot or_atan2 or_fmod", simd, R"(
OUTLINE $T slow_$n_$T($I unusual, $T x, $T y, $T usual) {
  EACH_LANE($N) if (unusual[lane]) usual[lane] = $o$f(x[lane], y[lane]);
  return usual;
}
INLINE $T $n_$T($I unusual, $T x, $T y, $T usual) {
  return __builtin_expect(any_$I(unusual), 0) ? slow_$n_$T(unusual, x, y, usual) : usual;
})"},
};

}  // namespace

std::span<const Helper> math_helpers() { return helpers; }

}  // namespace ricci::emitter
