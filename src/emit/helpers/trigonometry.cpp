#include "emit/library.h"

namespace ricci::emitter {
namespace {

// The coefficients are minimax or Chebyshev fits.
constexpr Helper helpers[] = {
    // x - turns * pi. Three numbers hold enough of pi up to 65536.
    {"less_turns", f32, R"(
INLINE $T less_turns_$T($T x, $T turns) {
  x = fma_$T(turns, splat_$T(8.742278e-08f), fma_$T(turns, splat_$T(-3.1415927f), x));
  return fma_$T(turns, splat_$T(3.430249e-15f), x);
})"},
    {"less_turns", f64, R"(
INLINE $T less_turns_$T($T x, $T turns) {
  x = fma_$T(turns, splat_$T(-1.2246467991473532e-16), fma_$T(turns, splat_$T(-M_PI), x));
  return fma_$T(turns, splat_$T(2.9947698097183397e-33), x);
})"},
    // (sin(r) - r) / r^3, as a series in z = r^2, for up to a quarter turn.
    {"sine_tail", f32, R"(
#define sine_tail_$T(z) polynomial_$T(z, 2.6001708e-06f, -0.00019807159f, 0.008333035f, -0.16666658f))"},
    {"sine_tail", f64, R"(
INLINE $T sine_tail_$T($T z) {
  return polynomial_$T(z, 2.731441604451164e-15, -7.643970043159376e-13, 1.6058977304519656e-10,
    -2.5052107616873647e-08, 2.7557319219162273e-06, -0.00019841269841254971, 0.008333333333333316,
    -0.16666666666666666);
})"},
    // sin(x - turns * pi), with its sign flipped where `odd` is.
    {"reduced_sine", simd, R"(
INLINE $T reduced_sine_$T($T x, $T turns, $U odd) {
  const $T r = less_turns_$T(x, turns), z = r * r;
  return ($T)(($U)fma_$T(r * z, sine_tail_$T(z), r) ^ odd << ($b - 1));
})"},
    {"sin", simd, R"(
INLINE $T sin_$T($T x) {
  const $T size = abs_$T(x), n = fma_$T(size, splat_$T(1 / M_PI), shifter_$T);
  return or_sin_$T(size > 65536, x, reduced_sine_$T(size, n - shifter_$T, ($U)n ^ ($U)x >> ($b - 1)));
})"},
    {"cos", simd, R"(
INLINE $T cos_$T($T x) {
  const $T size = abs_$T(x), n = horner_$T(size, splat_$T(1 / M_PI), 0.5f) + shifter_$T;
  return or_cos_$T(size > 65536, x, reduced_sine_$T(size, n - shifter_$T - 0.5f, ($U)n));
})"},
    {"tan", simd, "INLINE $T tan_$T($T x) { return sin_$T(x) / cos_$T(x); }"},
    // Taking whole turns away is exact.
    {"part_turn", simd, "#define part_turn_$T(x) ((x) - 2 * round_$T((x) * 0.5f))"},
    {"sinpi", simd, R"(
INLINE $T sinpi_$T($T x) {
  const $T turn = part_turn_$T(x), folded = pick_$T(abs_$T(turn) > 0.5f, copysign_$T(splat_$T(1), turn) - turn, turn);
  return pick_$T(folded == 0, copysign_$T(folded, x), sin_$T(folded * ($S)M_PI));
})"},
    {"cospi", simd, "INLINE $T cospi_$T($T x) { return sin_$T((0.5f - abs_$T(part_turn_$T(x))) * ($S)M_PI); }"},

    // (atan(t) - t) / t^3, as a series in z = t^2, for up to a sixteenth of a turn.
    {"atan_tail", f32, R"(
INLINE $T atan_tail_$T($T z) {
  return polynomial_$T(z, -0.064503774f, 0.10743263f, -0.14263912f, 0.1999954f, -0.3333333f);
})"},
    {"atan_tail", f64, R"(
INLINE $T atan_tail_$T($T z) {
  return polynomial_$T(z, -0.0191659065063043, 0.03922268882347632, -0.05085139148706638, 0.05858089538610203,
    -0.06664504610032648, 0.0769218270524632, -0.09090904557214267, 0.11111111014741562, -0.1428571428466014,
    0.1999999999999549, -0.3333333333333333);
})"},
    // atan2 of moderate numbers. The point is mirrored into the first quadrant, and turned by eighths towards the axis.
    {"angle", simd, R"(
INLINE $T angle_$T($T y, $T x) {
  const $T rise = abs_$T(y), run = abs_$T(x);
  const $I is_high = rise > run * 0.41421356f, is_steep = rise > run * 2.4142136f;
  const $T t = pick_$T(is_steep, -run, pick_$T(is_high, rise - run, rise)) /
               pick_$T(is_steep, rise, pick_$T(is_high, rise + run, run)), z = t * t;
  const $T turned = pick_$T(is_steep, splat_$T(M_PI / 2), pick_$T(is_high, splat_$T(M_PI / 4), splat_$T(0)));
  const $T acute = turned + fma_$T(t * z, atan_tail_$T(z), t);
  return copysign_$T(pick_$T(($I)x < 0, splat_$T(M_PI) - acute, acute), y);
})"},
    {"atan", simd, "#define atan_$T(x) angle_$T(x, splat_$T(1))"},
    {"asin", simd, "INLINE $T asin_$T($T x) { return angle_$T(x, sqrt_$T(horner_$T(-x, x, 1))); }"},
    {"acos", simd, "INLINE $T acos_$T($T x) { return angle_$T(sqrt_$T(horner_$T(-x, x, 1)), x); }"},
    {"atan2", simd, R"(
INLINE $T atan2_$T($T y, $T x) {
  const $T size = abs_$T(y) + abs_$T(x);
  const $T moderate = angle_$T(y, pick_$T(size == 0, copysign_$T(splat_$T(1), x), x));
  return or_atan2_$T((size > 0x1p100f) | ((size < 0x1p-100f) & (size > 0)), y, x, moderate);
})"},
};

}  // namespace

std::span<const Helper> trigonometry_helpers() { return helpers; }

}  // namespace ricci::emitter
