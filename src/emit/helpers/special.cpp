#include "emit/library.h"

namespace ricci::emitter {
namespace {

// The error function, its relatives and their inverses, and the logarithm of the gamma function.
constexpr Helper helpers[] = {
    // Beyond 1, the polynomial is log2(erfc).
    {"erf", simd | f32, R"(
INLINE $T erf_$T($T x) {
  const $T size = pick_$T(abs_$T(x) > 4, splat_$T(4), abs_$T(x)), z = x * x;
  const $T near = polynomial_$T(z, -0.0005631458f, 0.004917561f, -0.02671132f, 0.112801805f, -0.37612325f, 0.12837912f);
  const $T far = polynomial_$T(size, 0.0002677268f, -0.0042409576f, 0.031458426f, -0.14865151f, -0.920765f, -1.6259751f,
    -0.0005103083f);
  return copysign_$T(pick_$T(size < 1, fma_$T(size, near, size), 1 - approx_exp2_$T(far)), x);
})"},
    // For x >= 0. With t = 2 / (2 + x), the polynomial is a Chebyshev fit of log(erfc(x) / t) + x^2.
    {"upper_tail", simd | f64, R"(
INLINE $T upper_tail_$T($T x) {
  const $T t = 2 / (2 + x);
  const $T sum = polynomial_$T(t, -0.1488116249, 1.0119477082, -2.8891730195, 4.3863619315, -3.6910113088, 1.7539963291,
    -0.7479752247, 0.2355337093, 0.3528721448, 1.0018376453, -1.26557829);
  return t * exp_$T(fma_$T(-x, x, sum));
})"},
    {"erfc", simd | f32, R"(
INLINE $T erfc_$T($T x) {
  const $T tail = cast_to_$T(upper_tail_$W(cast_to_$W(abs_$T(x))));
  return pick_$T(x < 0, 2 - tail, tail);
})"},
    {"normcdf", simd | f32, R"(
INLINE $T normcdf_$T($T x) {
  const $T tail = cast_to_$T(upper_tail_$W(cast_to_$W(abs_$T(x)) * (1 / M_SQRT2)) * 0.5);
  return pick_$T(x > 0, 1 - tail, tail);
})"},
    // Stirling's series, eight steps further on.
    {"lgamma", simd | f32, R"(
INLINE $T lgamma_$T($T x) {
  const $W w = cast_to_$W(x), far = w + 8, r = 1 / far, z = r * r, ends = w * (w + 7);
  const $W series = polynomial_$W(z, 1.0 / 156, -691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360,
    1.0 / 12);
  const $W steps = ends * (ends + 6) * ((ends + 10) * (ends + 12));
  const $W y = fma_$W(far - 0.5, log_$W(far), horner_$W(series, r, 0.9189385332046728) - far) - log_$W(steps);
  return or_lgamma_$T((x <= 0) | (x > 0x1p100f), x, pick_$T((x == 1) | (x == 2), splat_$T(0), cast_to_$T(y)));
})"},

    // Chebyshev fits of erfinv(x) / x in w = -log(1 - x^2), as Giles does it: by w - 3 up to 6, and by w^-1/4 beyond.
    {"central_ratio", f32, R"(
#define central_ratio_$T(u) polynomial_$T(u, \
    7.07942e-10f, -5.4366587e-09f, -2.0165098e-08f, 4.476903e-07f, -1.7616682e-06f, -1.2704025e-05f, 0.0001950831f, \
    -0.0008362043f, -0.005738145f, 0.24163042f, 1.623542f))"},
    {"central_ratio", f64, R"(
#define central_ratio_$T(u) polynomial_$T(u, \
    4.3365108728076584e-21, -1.0208579184069643e-20, -3.916147418354864e-19, 2.0411289874716924e-18, \
    1.2874404438465058e-17, -1.62547328079684e-16, 2.7405937576493665e-16, 6.339002394406591e-15, \
    -5.292972044721015e-14, 6.190781479406349e-15, 2.6989652309090837e-12, -1.7328538731928835e-11, \
    -3.1425551279949383e-11, 1.1107974232037305e-09, -5.4671789842189004e-09, -2.368872626492295e-08, \
    4.4998542545718333e-07, -1.7480020967030342e-06, -1.2716422638720585e-05, 0.00019506132441372799, \
    -0.0008361817769093166, -0.005738135221005968, 0.24163040416615827, 1.6235420064648298))"},
    // `tail` is 1 - |x|, with all its digits.
    {"inverse_erf", f32, R"(
INLINE $T inverse_erf_$T($T x, $T tail) {
  const $T w = -log_$T(tail * (2 - tail)), central = central_ratio_$T(w - 3);
  if (!any_$I(w > 6)) return x * central;
  const $T root = sqrt_$T(w), far = root * polynomial_$T(1 / sqrt_$T(root) - 0.4375f,
    316707.12f, -136751.72f, -9024.535f, 7324.942f, 324.67514f, -95.52059f, -2.837685f, 0.42467824f, 1.0426782f,
    0.4696345f, -0.22980158f, -0.175984f, 0.971712f);
  return x * pick_$T(w > 6, far, central);
})"},
    {"inverse_erf", f64, R"(
INLINE $T inverse_erf_$T($T x, $T tail) {
  const $T w = -log_$T(tail * (2 - tail));
  return copysign_$T(or_erfcinv_$T(w > 6, tail, x * central_ratio_$T(w - 3)), x);
})"},
    {"erfinv", simd, "INLINE $T erfinv_$T($T x) { return inverse_erf_$T(x, 1 - abs_$T(x)); }"},
    {"erfcinv", simd, "INLINE $T erfcinv_$T($T x) { return inverse_erf_$T(1 - x, pick_$T(x < 1, x, 2 - x)); }"},
    {"normcdfinv", simd, "INLINE $T normcdfinv_$T($T x) { return 0 - ($S)M_SQRT2 * erfcinv_$T(x + x); }"},
};

}  // namespace

std::span<const Helper> special_helpers() { return helpers; }

}  // namespace ricci::emitter
