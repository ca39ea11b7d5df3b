#include "emit/library.h"

namespace ricci::emitter {
namespace {

// These serve scalars and vectors alike: a comparison gives what `pick` takes, and a cast keeps an integer's bits.
constexpr Helper helpers[] = {
    {"", scalar, "typedef $c $T;"},
    {"INLINE", cpu, "#define INLINE static inline __attribute__((always_inline))"},
    {"OUTLINE", cpu, "#define OUTLINE static __attribute__((noinline))"},
    {"splat", scalar, "#define splat_$T(x) (($T)(x))"},
    {"pick", scalar, "#define pick_$T(condition, a, b) ((condition) ? ($T)(a) : ($T)(b))"},
    {"bits", always, "INLINE $U bits_$T($T x) { $U bits; __builtin_memcpy(&bits, &x, sizeof x); return bits; }"},
    {"from_bits", always, "INLINE $T from_bits_$T($U bits) { $T x; __builtin_memcpy(&x, &bits, sizeof x); return x; }"},
    {"cast_to", scalar, "#define cast_to_$T(x) (($T)(x))"},

    {"add", real, "#define add_$T(a, b) ((a) + (b))"},
    {"add", always, "#define add_$T(a, b) (($T)((u64)(a) + (u64)(b)))"},
    {"multiply", real, "#define multiply_$T(a, b) ((a) * (b))"},
    {"multiply", always, "#define multiply_$T(a, b) (($T)((u64)(a) * (u64)(b)))"},
    {"negate", integer, "#define negate_$T(x) (($T)-($A)(x))"},
    {"min", real, "INLINE $T min_$T($T a, $T b) { return pick_$T((b < a) | (b != b), b, a); }"},
    {"max", real, "INLINE $T max_$T($T a, $T b) { return pick_$T((b > a) | (b != b), b, a); }"},
    {"min", always, "INLINE $T min_$T($T a, $T b) { return pick_$T(b < a, b, a); }"},
    {"max", always, "INLINE $T max_$T($T a, $T b) { return pick_$T(b > a, b, a); }"},
    {"min_of_three", cpu, "#define $n_$T(a, b, c) min_$T(min_$T(a, b), c)"},
    {"max_of_three", cpu, "#define $n_$T(a, b, c) max_$T(max_$T(a, b), c)"},
    {"abs", real | scalar, "#define abs_$T fabs$f"},
    {"abs", signed_integer, "INLINE $T abs_$T($T x) { return pick_$T(x < 0, negate_$T(x), x); }"},
    {"abs", always, "#define abs_$T(x) (x)"},
    {"sigmoid", real, "INLINE $T sigmoid_$T($T x) { return 1 / (1 + exp_$T(-x)); }"},

    {"divide", signed_integer, R"(
INLINE $T divide_$T($T a, $T b) {
  const $T safe = pick_$T((b == 0) | (b == -1), splat_$T(1), b), quotient = a / safe;
  const $T floored = pick_$T((quotient * safe != a) & ((a ^ safe) < 0), ($T)(($A)quotient - 1), quotient);
  return pick_$T(b == safe, floored, ($T)-($U)a & b);
})"},
    {"divide", always, "INLINE $T divide_$T($T a, $T b) { return pick_$T(b == 0, b, a / pick_$T(b == 0, b + 1, b)); }"},
    {"modulo", always, R"(
INLINE $T modulo_$T($T a, $T b) { return pick_$T(b == 0, b, ($T)(($A)a - ($A)divide_$T(a, b) * ($A)b)); })"},

    {"odd", f64, R"(
INLINE $F odd_$T($T x) {
  const $U bits = bits_$T(x), dropped = bits & 0x1fffffff;
  return cast_to_$F(from_bits_$T((bits ^ dropped) | ((dropped + 0x1fffffff) & 0x20000000)));
})"},
    {"from_bfloat16", f32, "#define from_bfloat16_$T(bits) from_bits_$T(cast_to_$U(bits) << 16)"},
    {"bfloat16_bits", f32, R"(
INLINE $U bfloat16_bits_$T($T x) {
  const $U bits = bits_$T(x);
  return pick_$U(x == x, (bits + 0x7fff + (bits >> 16 & 1)) >> 16, splat_$U(0x7fff));
})"},
    {"to_bfloat16", f32, "#define to_bfloat16_$T(x) cast_to_$H(bfloat16_bits_$T(x))"},
    {"from_half", f32, R"(
INLINE $T from_half_$T($H half) {
  const $U bits = cast_to_$U(half), size = (bits & 0x7fff) << 13;
  const $T tiny = from_bits_$T(size + 0x38800000) - 0x1p-14f;
  const $U normal = size + pick_$U(size >= 0x0f800000, splat_$U(0x70000000), splat_$U(0x38000000));
  return from_bits_$T(pick_$U(size < 0x00800000, bits_$T(tiny), normal) | (bits & 0x8000) << 16);
})"},
    {"to_half", f32, R"(
INLINE $H to_half_$T($T x) {
  const $T size = abs_$T(x);
  const $U bits = bits_$T(size), tiny = bits_$T(size + 0.5f) - 0x3f000000;
  const $U normal = (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
  const $U special = pick_$U(x == x, splat_$U(0x7c00), splat_$U(0x7fff));
  return cast_to_$H(pick_$U(size < 0x1p-14f, tiny, pick_$U(size < 65536, normal, special)) | (bits_$T(x) ^ bits) >> 16);
})"},

    {"atomic_add atomic_multiply atomic_min atomic_max", cpu, R"(
INLINE void $n_$T($T* place, $T value) {
  $T old, merged;
  __atomic_load(place, &old, __ATOMIC_RELAXED);
  do merged = $o_$T(old, value);
  while (!__atomic_compare_exchange(place, &old, &merged, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
})"},

    {"cyl_bessel_i0", cpu, "#define cyl_bessel_i0(x) bessel_i(0, x)"},
    {"cyl_bessel_i1", cpu, "#define cyl_bessel_i1(x) bessel_i(1, x)"},
    {"normcdf", cpu, "#define normcdf(x) (erfc(-(x) / M_SQRT2) / 2)"},
    {"rhypot", cpu, "#define rhypot(x, y) (1 / hypot(x, y))"},
    {"norm3d", cpu, "#define norm3d(x, y, z) hypot(hypot(x, y), z)"},
    {"norm4d", cpu, "#define norm4d(x, y, z, w) hypot(hypot(x, y), hypot(z, w))"},
    {"rnorm3d", cpu, "#define rnorm3d(x, y, z) rhypot(hypot(x, y), z)"},
    {"rnorm4d", cpu, "#define rnorm4d(x, y, z, w) rhypot(hypot(x, y), hypot(z, w))"},
    {"M_PI", always, "#define M_PI 3.141592653589793"},
    {"M_SQRT2", always, "#define M_SQRT2 1.4142135623730951"},
    {"M_2_SQRTPI", always, "#define M_2_SQRTPI 1.1283791670955126"},
    {"INFINITY", always, "#define INFINITY from_bits_f64(0x7ff0000000000000)"},
    {"NAN", always, "#define NAN from_bits_f64(0x7ff8000000000000)"},

#define RICCI_PORTABLE(name, needs, ...) {#name, needs, "OUTLINE " #__VA_ARGS__},
#include "base/special.inc"
};

}  // namespace

std::span<const Helper> common_helpers() { return helpers; }

}  // namespace ricci::emitter
