#include "emit/library.h"

namespace ricci::emitter {
namespace {

// Where GCC and clang name an instruction's builtin differently, it is written in assembly.
constexpr Helper helpers[] = {
    {"", simd, "typedef $S $T __attribute__((vector_size($B / 8)));"},
    {"EACH_LANE", cpu, "#define EACH_LANE(lanes) for (int lane = 0; lane < lanes; ++lane)"},
    {"unaligned", simd, "typedef $T unaligned_$T __attribute__((aligned(1)));"},
    {"at", simd, "#define at_$T(pointer) (*(unaligned_$T*)(pointer))"},
    {"splat", simd, "#define splat_$T(x) (($S)(x) - ($T){0})"},
    {"bits", simd, "#define bits_$T(x) (($U)(x))"},
    {"from_bits", simd, "#define from_bits_$T(x) (($T)(x))"},
    {"cast_to", simd, "#define cast_to_$T(x) __builtin_convertvector(x, $T)"},
    {"pick", simd, "INLINE $T pick_$T($I mask, $T a, $T b) { return ($T)((mask & ($I)a) | (~mask & ($I)b)); }"},
    {"halves", simd, "typedef union { $T whole; $D half[2]; } halves_$T;"},

    // A lane of 64 bits gives two.
    {"mask_bits", avx512,
     "#define mask_bits_$T(mask) __builtin_ia32_cvtd2mask$B((int __attribute__((vector_size($B / 8))))(mask))"},
    {"mask_bits", simd, R"(
INLINE unsigned mask_bits_$T($T mask) {
  unsigned bits = 0;
  EACH_LANE($N) bits |= mask[lane] & 1 << lane;
  return bits;
})"},
    {"any", avx512 | word, "#define any_$T(mask) (mask_bits_$T(mask) != 0)"},
    {"any", x86 | word,
     R"(INLINE int any_$T($T mask) { int bits; __asm__("vmovmskps %1, %0" : "=r"(bits) : "x"(mask)); return bits; })"},
    {"any", split, "INLINE int any_$T($T mask) { const halves_$T x = {mask}; return any_$D(x.half[0] | x.half[1]); }"},
    {"any", simd, "INLINE int any_$T($T mask) { $S some = 0; EACH_LANE($N) some |= mask[lane]; return some != 0; }"},

    {"builtin", simd, "typedef $K builtin_$T __attribute__((vector_size($B / 8)));"},
    {"load_if", avx512, R"(
#define load_if_$T(mask, pointer) \
  (($T)__builtin_ia32_loaddqu$i$B_mask((const void*)(pointer), (builtin_$I){0}, mask_bits_$M(mask))))"},
    {"store_if", avx512, R"(
#define store_if_$T(mask, pointer, x) \
  __builtin_ia32_storedqu$i$B_mask((void*)(pointer), (builtin_$I)(x), mask_bits_$M(mask)))"},
    {"load_if", x86 | word,
     "#define load_if_$T(mask, pointer) (($T)__builtin_ia32_maskload$x((const void*)(pointer), cast_to_$I(mask)))"},
    // A masked store takes some processors twenty cycles, and most masks are full or empty.
    {"store_if", x86 | word, R"(
INLINE void store_if_$T($M mask, $S* pointer, $T x) {
  const $I wide = cast_to_$I(mask);
  if (!any_$I(~wide)) at_$T(pointer) = x;
  else if (any_$I(wide)) __builtin_ia32_maskstore$x((void*)pointer, wide, ($I)x);
})"},
    {"load_if", simd, R"(
OUTLINE $T load_if_$T($M mask, const $S* pointer) {
  if (!any_$M(~mask)) return at_$T(pointer);
  $T x = {0};
  EACH_LANE($N) if (mask[lane]) x[lane] = pointer[lane];
  return x;
})"},
    {"store_if", simd, R"(
OUTLINE void store_if_$T($M mask, $S* pointer, $T x) {
  if (!any_$M(~mask)) at_$T(pointer) = x;
  else EACH_LANE($N) if (mask[lane]) pointer[lane] = x[lane];
})"},
    {"first_piece", avx512, R"(
INLINE $T first_piece_$T(const $S* pointer) {
  $T x;
  __asm__("vbroadcastf32x4 %1, %0" : "=v"(x) : "m"(at_$Q(pointer)));
  return x;
})"},
    {"first_piece", x86, R"(
INLINE $T first_piece_$T(const $S* pointer) {
  $T x;
  __asm__("vbroadcastf128 %1, %0" : "=x"(x) : "m"(at_$Q(pointer)));
  return x;
})"},
    {"with_piece", avx512, R"(
#define with_piece_$T(x, position, pointer) \
  ({ $T y; __asm__("vinsertf32x4 $$" #position ", %2, %1, %0" : "=v"(y) : "v"(x), "m"(at_$Q(pointer))); y; }))"},
    {"with_piece", x86, R"(
#define with_piece_$T(x, position, pointer) \
  ({ $T y; __asm__("vinsertf128 $$" #position ", %2, %1, %0" : "=x"(y) : "x"(x), "m"(at_$Q(pointer))); y; }))"},
    {"gather", zmm | word, R"(
#define gather_$T(mask, pointer, positions) \
  (($T)__builtin_ia32_gathersiv$N$i(($I){0}, pointer, positions, mask_bits_$M(mask), $b / 8)))"},
    {"gather", avx512 | word | many, R"(
#define gather_$T(mask, pointer, positions) \
  (($T)__builtin_ia32_gather3siv$N$i(($I){0}, pointer, positions, mask_bits_$M(mask), $b / 8)))"},
    {"gather", x86 | word | many, R"(
#ifdef __clang__
#define gather_$T(mask, pointer, positions) \
  (($T)__builtin_ia32_gatherd_$x(($I){0}, (const void*)(pointer), positions, cast_to_$I(mask), $b / 8))
#else
#define gather_$T(mask, pointer, positions) \
  (($T)__builtin_ia32_gathersiv$N$i(($I){0}, (const void*)(pointer), positions, cast_to_$I(mask), $b / 8))
#endif)"},
    {"gather", simd, "#define gather_$T(mask, pointer, positions) gather_far_$T(mask, pointer, cast_to_$L(positions))"},
    {"gather_far", simd, R"(
OUTLINE $T gather_far_$T($M mask, const $S* pointer, $L positions) {
  $T x = {0};
  EACH_LANE($N) if (mask[lane]) x[lane] = pointer[positions[lane]];
  return x;
})"},

    {"from_half", x86 | f32 | wide, R"(
INLINE $T from_half_$T($H half) { $T x; __asm__("vcvtph2ps %1, %0" : "=v"(x) : "v"(half)); return x; })"},
    {"to_half", x86 | f32 | wide, R"(
INLINE $H to_half_$T($T x) { $H half; __asm__("vcvtps2ph $$0, %1, %0" : "=v"(half) : "v"(x)); return half; })"},
    {"to_bfloat16", avx512 | f32 | wide, R"(
INLINE $H to_bfloat16_$T($T x) {
  $H half;
  __asm__("vpmovdw %1, %0" : "=v"(half) : "v"(bfloat16_bits_$T(x)));
  return half;
})"},
    {"to_bfloat16", x86 | f32 | wide, R"(
INLINE $H to_bfloat16_$T($T x) {
  $H half;
  __asm__("vextracti128 $$1, %1, %0; vpackusdw %0, %x1, %0" : "=&x"(half) : "x"(bfloat16_bits_$T(x)));
  return half;
})"},
    {"from_bfloat16", x86 | f32 | wide, R"(
INLINE $T from_bfloat16_$T($H half) { $U x; __asm__("vpmovzxwd %1, %0" : "=v"(x) : "v"(half)); return ($T)(x << 16); })"},

    // The instruction gives its second operand if either is NaN.
    {"min max", avx512 | real, R"(
INLINE $T $n_$T($T a, $T b) {
  unsigned short ordered;
  __asm__("vcmpord$p %0, %0, %1; v$n$p %2, %0, %0%{%1%}" : "+v"(b), "=&Yk"(ordered) : "v"(a));
  return b;
})"},
    {"min max", x86 | real, R"(
INLINE $T $n_$T($T a, $T b) {
  $T extreme;
  __asm__("v$n$p %2, %1, %0" : "=v"(extreme) : "v"(b), "v"(a));
  return ($T)(($I)extreme | (b != b));
})"},
    {"min_of_three", avx2, R"(INLINE $T $n_$T($T a, $T b, $T c) { return of_three_$T("vmin$p"); })"},
    {"max_of_three", avx2, R"(INLINE $T $n_$T($T a, $T b, $T c) { return of_three_$T("vmax$p"); })"},
    {"of_three", avx2, R"(
#define of_three_$T(instruction) ({ \
  $T extreme, unordered; \
  __asm__("vcmpunord$p %2, %1, %0" : "=x"(unordered) : "x"(b), "x"(c)); \
  __asm__(instruction " %1, %2, %0" : "=x"(extreme) : "x"(b), "x"(c)); \
  __asm__(instruction " %1, %2, %0" : "=x"(extreme) : "x"(a), "x"(extreme)); \
  ($T)(($I)extreme | ($I)unordered); }))"},
    {"min max", neon | real, R"(
INLINE $T $n_$T($T a, $T b) { __asm__("f$n %0.$v, %1.$v, %2.$v" : "=w"(a) : "w"(a), "w"(b)); return a; })"},
    {"fmin", simd, "INLINE $T fmin_$T($T a, $T b) { return pick_$T((b < a) | (a != a), b, a); }"},
    {"fmax", simd, "INLINE $T fmax_$T($T a, $T b) { return pick_$T((b > a) | (a != a), b, a); }"},
    {"abs", simd | real, "#define abs_$T(x) (($T)(($U)(x) & ~($U)splat_$T(-0.0)))"},
    {"copysign", simd,
     "INLINE $T copysign_$T($T x, $T y) { return ($T)(($U)abs_$T(x) | (($U)y & ($U)splat_$T(-0.0))); }"},

    {"fma", zmm, R"(
#if __has_builtin(__builtin_elementwise_fma)
#define fma_$T __builtin_elementwise_fma
#else
#define fma_$T(a, b, c) __builtin_ia32_vfmadd$p512_mask(a, b, c, -1, 4)
#endif)"},
    {"fma", x86, R"(
#if __has_builtin(__builtin_elementwise_fma)
#define fma_$T __builtin_elementwise_fma
#else
#define fma_$T __builtin_ia32_vfmadd$p$y
#endif)"},
    {"fma", neon, R"(
INLINE $T fma_$T($T a, $T b, $T c) { __asm__("fmla %0.$v, %1.$v, %2.$v" : "+w"(c) : "w"(a), "w"(b)); return c; })"},
    {"fma", split, R"(
INLINE $T fma_$T($T a, $T b, $T c) {
  const halves_$T x = {a}, y = {b}, z = {c};
  return (halves_$T){.half = {fma_$D(x.half[0], y.half[0], z.half[0]), fma_$D(x.half[1], y.half[1], z.half[1])}}.whole;
})"},

    {"sqrt", x86, R"(INLINE $T sqrt_$T($T x) { __asm__("vsqrt$p %1, %0" : "=v"(x) : "v"(x)); return x; })"},
    {"sqrt", neon, R"(INLINE $T sqrt_$T($T x) { __asm__("fsqrt %0.$v, %1.$v" : "=w"(x) : "w"(x)); return x; })"},
    {"rounded", avx512, R"(
#define rounded_$T(x, mode) ({ $T y; __asm__("vrndscale$p $$" #mode ", %1, %0" : "=v"(y) : "v"(x)); y; }))"},
    {"rounded", x86, R"(
#define rounded_$T(x, mode) ({ $T y; __asm__("vround$p $$" #mode ", %1, %0" : "=x"(y) : "x"(x)); y; }))"},
    {"floor", x86, "INLINE $T floor_$T($T x) { return rounded_$T(x, 9); }"},
    {"ceil", x86, "INLINE $T ceil_$T($T x) { return rounded_$T(x, 10); }"},
    {"trunc", x86, "INLINE $T trunc_$T($T x) { return rounded_$T(x, 11); }"},
    {"floor", neon, R"(INLINE $T floor_$T($T x) { __asm__("frintm %0.$v, %1.$v" : "=w"(x) : "w"(x)); return x; })"},
    {"ceil", neon, R"(INLINE $T ceil_$T($T x) { __asm__("frintp %0.$v, %1.$v" : "=w"(x) : "w"(x)); return x; })"},
    {"trunc", neon, R"(INLINE $T trunc_$T($T x) { __asm__("frintz %0.$v, %1.$v" : "=w"(x) : "w"(x)); return x; })"},
    {"round", simd, R"(
INLINE $T round_$T($T x) {
  const $T whole = trunc_$T(x);
  return pick_$T(abs_$T(x - whole) >= 0.5f, whole + copysign_$T(splat_$T(1), x), whole);
})"},
    {"sqrt floor ceil trunc exp exp2 log tanh sigmoid", split, R"(
INLINE $T $n_$T($T x) {
  const halves_$T in = {x};
  return (halves_$T){.half = {$n_$D(in.half[0]), $n_$D(in.half[1])}}.whole;
})"},
};

}  // namespace

std::span<const Helper> simd_helpers() { return helpers; }

}  // namespace ricci::emitter
