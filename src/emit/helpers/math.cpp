#include "emit/library.h"

namespace ricci::emitter {
namespace {

// The coefficients for float are minimax fits; those for double are Taylor series.
constexpr Helper helpers[] = {
    // A scalar takes the vector's path, so that a value has the same bits wherever it is computed.
    {"approx_exp2 exp exp2 exp10 expm1 log log2 log10 log1p sinh cosh tanh erf sin cos rsqrt", cpu | scalar | f32,
     "INLINE $T $n_$T($T x) { return $n_$Q(splat_$Q(x))[0]; }"},
    {"pow", cpu | scalar | f32, "INLINE $T pow_$T($T x, $T y) { return pow_$Q(splat_$Q(x), splat_$Q(y))[0]; }"},
    {"exp log tanh rsqrt", cpu | scalar | f64, "INLINE $T $n_$T($T x) { return $n_$Q(splat_$Q(x))[0]; }"},
    {"approx_exp2 exp exp2 rsqrt", f32 | pair, "INLINE $T $n_$T($T x) { return ($T){$n_$S(x[0]), $n_$S(x[1])}; }"},
    // One step of Newton's method, which gives NaN just where the estimate is exact.
    {"rsqrt", avx512 | f32, R"(
INLINE $T rsqrt_$T($T x) {
  $T y;
  __asm__("vrsqrt14ps %1, %0" : "=v"(y) : "v"(x));
  const $T error = fma_$T(x * y, y, splat_$T(-1));
  return pick_$T(error == error, fma_$T(y * -0.5f, error, y), y);
})"},
    {"rsqrt", simd, "#define rsqrt_$T(x) (1 / sqrt_$T(x))"},

    {"horner", simd, "#define horner_$T(sum, x, coefficient) fma_$T(sum, x, splat_$T(coefficient))"},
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
    {"limit", x86, R"(
INLINE $T limit_$T($T x, $S bound) {
  __asm__("vmin$p %1, %2, %0" : "=v"(x) : "v"(x), "v"(splat_$T(bound)));
  __asm__("vmax$p %1, %2, %0" : "=v"(x) : "v"(x), "v"(splat_$T(-bound)));
  return x;
})"},
    {"limit", simd, R"(
INLINE $T limit_$T($T x, $S bound) { return pick_$T(x > bound, splat_$T(bound), pick_$T(x < -bound, splat_$T(-bound), x)); })"},

    {"exp2_fraction", simd, R"(
INLINE $T exp2_fraction_$T($T x) {
  const $T high = horner_$T(horner_$T(splat_$T(0.0018671302f), x, 0.00901703f), x, 0.055799913f);
  return horner_$T(horner_$T(horner_$T(high, x, 0.24016444f), x, 0.6931513f), x, 1);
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
  x = pick_$T(x < -126, splat_$T(-127), pick_$T(x > 128, splat_$T(128), x));
  const $T n = floor_$T(x);
  return exp2_fraction_$T(x - n) * ($T)(($U)(n + (shifter_$T + 127)) << 23);
})"},
    {"exp", simd | f32, "#define exp_$T(x) approx_exp2_$T((x) * 1.44269504f)"},
    // (exp(r) - 1) / r, for what is left of x without n times log(2).
    {"exp_tail", simd, R"(
INLINE $T exp_tail_$T($T r) {
  $T sum = horner_$T(horner_$T(splat_$T(1.0 / 6227020800), r, 1.0 / 479001600), r, 1.0 / 39916800);
  sum = horner_$T(horner_$T(horner_$T(sum, r, 1.0 / 3628800), r, 1.0 / 362880), r, 1.0 / 40320);
  sum = horner_$T(horner_$T(horner_$T(sum, r, 1.0 / 5040), r, 1.0 / 720), r, 1.0 / 120);
  return horner_$T(horner_$T(horner_$T(horner_$T(sum, r, 1.0 / 24), r, 1.0 / 6), r, 0.5), r, 1);
})"},
    {"doublings", simd, "#define doublings_$T(x) (fma_$T(x, splat_$T(1.4426950408889634), shifter_$T) - shifter_$T)"},
    {"left_of", simd, R"(
#define left_of_$T(x, n) fma_$T(n, splat_$T(-2.3190468138462996e-17), fma_$T(n, splat_$T(-0.6931471805599453), x)))"},
    {"exp", simd | f64, R"(
INLINE $T exp_$T($T x) {
  x = limit_$T(x, 750);
  const $T n = doublings_$T(x), r = left_of_$T(x, n);
  return scale_$T(horner_$T(exp_tail_$T(r), r, 1), n);
})"},

    // (2 * atanh(s) - 2 * s) / s^3, as a series in z = s^2.
    {"atanh_tail", f32,
     "#define atanh_tail_$T(z) horner_$T(horner_$T(splat_$T(0.29872152f), z, 0.39977527f), z, 0.66666776f)"},
    {"atanh_tail", f64, R"(
INLINE $T atanh_tail_$T($T z) {
  $T sum = horner_$T(horner_$T(splat_$T(2.0 / 19), z, 2.0 / 17), z, 2.0 / 15);
  sum = horner_$T(horner_$T(horner_$T(sum, z, 2.0 / 13), z, 2.0 / 11), z, 2.0 / 9);
  return horner_$T(horner_$T(horner_$T(sum, z, 2.0 / 7), z, 2.0 / 5), z, 2.0 / 3);
})"},
    {"log", simd, R"(
INLINE $T log_$T($T x) {
  const $I tiny = x < 0x1p-100f, bits = ($I)pick_$T(tiny, x * 0x1p60f, x);
  const $I power = ($I)(($U)bits - ($U)splat_$T(0.70710678f)) >> $m;
  const $T m = ($T)(($U)bits - (($U)power << $m)), s = (m - 1) / (m + 1), z = s * s;
  const $T n = ($T)(power - (tiny & 60) + ($I)shifter_$T) - shifter_$T;
  const $T y = fma_$T(n, splat_$T(0.6931471805599453), fma_$T(s * z, atanh_tail_$T(z), s + s));
  const $T outside = pick_$T(x == 0, splat_$T(-__builtin_inf()), splat_$T(__builtin_nan("")));
  return pick_$T(x > 0, pick_$T(x < __builtin_inff(), y, x), outside);
})"},

    // With h = (exp(2 * x) - 1) / 2, it is h / (h + 1), and nothing cancels near 0.
    {"tanh", simd | f32, R"(
INLINE $T tanh_$T($T x) {
  x = limit_$T(x, 10);
  const $T biased = fma_$T(x, splat_$T(2.88539008f), shifter_$T + 127), power = ($T)(($U)biased << 23);
  const $T r = fma_$T(biased - (shifter_$T + 127), splat_$T(-0.34657359f), x);
  $T series = horner_$T(horner_$T(splat_$T(0.04456378f), r, 0.13381085f), r, 0.33333245f);
  series = horner_$T(horner_$T(horner_$T(series, r, 0.66666305f), r, 1.0f), r, 1);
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
    // Beyond 1, the polynomial is log2(erfc).
    {"erf", simd | f32, R"(
INLINE $T erf_$T($T x) {
  const $T size = pick_$T(abs_$T(x) > 4, splat_$T(4), abs_$T(x)), z = x * x;
  $T near = horner_$T(horner_$T(splat_$T(-0.0005631458f), z, 0.004917561f), z, -0.02671132f);
  near = horner_$T(horner_$T(horner_$T(near, z, 0.112801805f), z, -0.37612325f), z, 0.12837912f);
  $T far = horner_$T(horner_$T(horner_$T(splat_$T(0.0002677268f), size, -0.0042409576f), size, 0.031458426f), size, -0.14865151f);
  far = horner_$T(horner_$T(horner_$T(far, size, -0.920765f), size, -1.6259751f), size, -0.0005103083f);
  return copysign_$T(pick_$T(size < 1, fma_$T(size, near, size), 1 - approx_exp2_$T(far)), x);
})"},

    // In double, the plain formulas have digits to spare, but for the tiniest arguments.
    {"log2", simd | f32, "INLINE $T log2_$T($T x) { return cast_to_$T(log_$W(cast_to_$W(x)) * 1.4426950408889634); }"},
    {"log10", simd | f32,
     "INLINE $T log10_$T($T x) { return cast_to_$T(log_$W(cast_to_$W(x)) * 0.4342944819032518); }"},
    {"exp10", simd | f32, "INLINE $T exp10_$T($T x) { return cast_to_$T(exp_$W(cast_to_$W(x) * 2.302585092994046)); }"},
    {"log1p", simd | f32, R"(
INLINE $T log1p_$T($T x) { return pick_$T(abs_$T(x) < 0x1p-26f, x, cast_to_$T(log_$W(cast_to_$W(x) + 1))); })"},
    {"expm1", simd | f32, R"(
INLINE $T expm1_$T($T x) { return pick_$T(abs_$T(x) < 0x1p-26f, x, cast_to_$T(exp_$W(cast_to_$W(x)) - 1)); })"},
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
    {"unusual_pow", simd, R"(
OUTLINE $T unusual_pow_$T($M is_usual, $T x, $T y, $T usual) {
  EACH_LANE($N) if (!is_usual[lane]) usual[lane] = powf(x[lane], y[lane]);
  return usual;
})"},
    {"pow", simd | f32, R"(
INLINE $T pow_$T($T x, $T y) {
  const $T power = cast_to_$T(exp_$W(cast_to_$W(y) * log_$W(cast_to_$W(x))));
  const $M is_usual = (power == power) & (($I)x != ($I)splat_$T(-0.0));
  return __builtin_expect(any_$M(~is_usual), 0) ? unusual_pow_$T(is_usual, x, y, power) : power;
})"},

    // sin(x - turns * pi), with its sign flipped where `odd` is. Three floats hold enough of pi up to 65536.
    {"reduced_sine", simd, R"(
INLINE $T reduced_sine_$T($T x, $T turns, $U odd) {
  const $T coarse = fma_$T(turns, splat_$T(8.742278e-08f), fma_$T(turns, splat_$T(-3.1415927f), x));
  const $T r = fma_$T(turns, splat_$T(3.430249e-15f), coarse), z = r * r;
  const $T tail = horner_$T(horner_$T(horner_$T(splat_$T(2.6001708e-06f), z, -0.00019807159f), z, 0.008333035f), z, -0.16666658f);
  return ($T)(($U)fma_$T(r * z, tail, r) ^ odd << 31);
})"},
    {"far_sin far_cos", simd, R"(
OUTLINE $T $n_$T($T x, $T near) {
  EACH_LANE($N) if (fabsf(x[lane]) > 65536) near[lane] = $of(x[lane]);
  return near;
})"},
    {"sin", simd | f32, R"(
INLINE $T sin_$T($T x) {
  const $T size = abs_$T(x), n = fma_$T(size, splat_$T(0.318309886f), shifter_$T);
  const $T y = reduced_sine_$T(size, n - shifter_$T, ($U)n ^ ($U)x >> 31);
  return __builtin_expect(any_$M(size > 65536), 0) ? far_sin_$T(x, y) : y;
})"},
    {"cos", simd | f32, R"(
INLINE $T cos_$T($T x) {
  const $T size = abs_$T(x), n = horner_$T(size, splat_$T(0.318309886f), 0.5f) + shifter_$T;
  const $T y = reduced_sine_$T(size, n - shifter_$T - 0.5f, ($U)n);
  return __builtin_expect(any_$M(size > 65536), 0) ? far_cos_$T(x, y) : y;
})"},
};

}  // namespace

std::span<const Helper> math_helpers() { return helpers; }

}  // namespace ricci::emitter
