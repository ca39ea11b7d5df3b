#include "emit/library.h"

namespace ricci::emitter {
namespace {

constexpr Helper helpers[] = {
    {"", cuda | simd, "typedef $V$N $T;"},
    {"", cuda, "typedef $C $T;"},
    {"INLINE", cuda, "#define INLINE static __device__ __forceinline__"},
    {"OUTLINE", cuda, "#define OUTLINE static __device__ __noinline__"},
    {"bits", cuda | f32, "#define bits_$T __float_as_uint"},
    {"bits", cuda | f64, "#define bits_$T (u64)__double_as_longlong"},
    {"bits", cuda, "#define bits_$T ($U)"},
    {"from_bits", cuda | f32, "#define from_bits_$T __uint_as_float"},
    {"from_bits", cuda | f64, "#define from_bits_$T __longlong_as_double"},
    {"from_bits", cuda, "#define from_bits_$T ($T)"},

    {"min max", sm80 | f32, R"(
INLINE $T $n_$T($T a, $T b) { asm("$n.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); return a; })"},
    // Before CUDA 13.5, ptxas can lose a plain negation when it fuses two integer minima or maxima.
    {"negate", cuda | integer, R"(
INLINE $T negate_$T($T x) {
  if (sizeof x == 8) return ($T)-($A)x;
  int negated = (int)x;
  asm("not.b32 %0, %0; add.s32 %0, %0, 1;" : "+r"(negated));
  return ($T)negated;
})"},
    {"approx_exp2", cuda, R"(INLINE $T $n_$T($T x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; })"},
    {"approx_log2", cuda, R"(INLINE $T $n_$T($T x) { asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; })"},
    {"approx_reciprocal", cuda, R"(INLINE $T $n_$T($T x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; })"},
    {"approx_rsqrt approx_sqrt", cuda,
     R"(INLINE $T $n_$T($T x) { asm("$o.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; })"},
    {"approx_tanh", cuda, R"(INLINE $T $n_$T($T x) { asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; })"},

    // CUDA's Bessel functions round their phase, which shows far from 0. This is Hankel's expansion, for x over 100.
    {"far_bessel", cuda | f64, R"(
OUTLINE $T far_bessel_$T($T x, int order, int quarters_behind) {
  $T along = cos(x) + sin(x), across = sin(x) - cos(x), term = rsqrt(M_PI) * rsqrt(x), sum = 0;
  for (int k = quarters_behind - 4; k < 10; ++k) {
    const $T turned = -across;
    if (k >= 0) sum += term * along, term *= (4 * order - (2 * k + 1) * (2 * k + 1)) / (8 * (k + 1) * x);
    across = along, along = turned;
  }
  return sum;
})"},
    {"is_far", cuda | f64, "#define is_far_$T(x) ((x) > 100 && (x) < INFINITY)"},
    {"j0", cuda | f64, "INLINE $T j0_$T($T x) { return is_far_$T(fabs(x)) ? far_bessel_$T(fabs(x), 0, 0) : j0(x); }"},
    {"j1", cuda | f64, R"(
INLINE $T j1_$T($T x) { return is_far_$T(fabs(x)) ? copysign(1.0, x) * far_bessel_$T(fabs(x), 1, 1) : j1(x); })"},
    {"y0", cuda | f64, "INLINE $T y0_$T($T x) { return is_far_$T(x) ? far_bessel_$T(x, 0, 1) : y0(x); }"},
    {"y1", cuda | f64, "INLINE $T y1_$T($T x) { return is_far_$T(x) ? far_bessel_$T(x, 1, 2) : y1(x); }"},

    {"from_half", cuda,
     R"(INLINE $T $n_$T(u16 bits) { $T x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; })"},
    {"to_half", cuda,
     R"(INLINE u16 $n_$T($T x) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; })"},
    {"to_bfloat16", sm80, R"(
INLINE u16 $n_$T($T x) { u16 bits; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; })"},
    {"pair_to_half", sm80, R"(
INLINE u32 $n_$T($T low, $T high) {
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
})"},
    {"pair_to_bfloat16", sm80, R"(
INLINE u32 $n_$T($T low, $T high) {
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
})"},
    {"pair_to_half pair_to_bfloat16", cuda, "#define $n_$T(low, high) ($o_$T(low) | (u32)$o_$T(high) << 16)"},

    {"load_if", cuda | scalar | word, R"(
INLINE $T load_if_$T(bool holds, const void* source) {
  $T x = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p ld.global.nc.b$b %0, [%2]; }" : "+$r"(x) : "r"((int)holds), "l"(source));
  return x;
})"},
    {"load_if", cuda | scalar, R"(
INLINE $T load_if_$T(bool holds, const void* source) {
  u32 x = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p ld.global.nc.u$b %0, [%2]; }" : "+r"(x) : "r"((int)holds), "l"(source));
  return x;
})"},
    {"load_if", cuda | pair, R"(
INLINE $T load_if_$T(bool holds, const void* source) {
  $T v = {};
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.v2.b$b {%0, %1}, [%3]; }"
      : "+$r"(v.x), "+$r"(v.y) : "r"((int)holds), "l"(source));
  return v;
})"},
    {"load_if", cuda, R"(
INLINE $T load_if_$T(bool holds, const void* source) {
  $T v = {};
  asm("{ .reg .pred p; setp.ne.b32 p, %4, 0; @p ld.global.nc.v4.b$b {%0, %1, %2, %3}, [%5]; }"
      : "+$r"(v.x), "+$r"(v.y), "+$r"(v.z), "+$r"(v.w) : "r"((int)holds), "l"(source));
  return v;
})"},

    {"atomic_add", cuda | pair, R"(
INLINE void atomic_add_$T(f32* place, $T v) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" :: "l"(place), "f"(v.x), "f"(v.y) : "memory");
})"},
    {"atomic_add", cuda | simd, R"(
INLINE void atomic_add_$T(f32* place, $T v) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" :: "l"(place), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w) : "memory");
})"},
    {"atomic_add", cuda | real, "#define atomic_add_$T atomicAdd"},
    {"atomic_add", cuda | word, "#define atomic_add_$T(place, value) atomicAdd(($U*)(place), ($U)(value))"},
    {"atomic_min", cuda | word | integer, "#define atomic_min_$T atomicMin"},
    {"atomic_max", cuda | word | integer, "#define atomic_max_$T atomicMax"},
    {"atomic_multiply atomic_min atomic_max", cuda | word, R"(
INLINE void $n_$T($T* place, $T value) {
  for ($U seen = *(volatile $U*)place, old;;) {
    const $U merged = bits_$T($o_$T(from_bits_$T(old = seen), value));
    if (merged == old || (seen = atomicCAS(($U*)place, old, merged)) == old) return;
  }
})"},
    {"atomic_add atomic_multiply atomic_min atomic_max", cuda, R"(
INLINE void $n_$T($T* place, $T value) {
  const u32 offset = (u64)place & 3, shift = 8 * offset;
  u32* const word = (u32*)((u8*)place - offset);
  for (u32 seen = *(volatile u32*)word, old;;) {
    const $T part = (old = seen) >> shift;
    const u32 merged = old ^ (u32)($U)(part ^ $o_$T(part, value)) << shift;
    if (merged == old || (seen = atomicCAS(word, old, merged)) == old) return;
  }
})"},

    {"shared_address", cuda, "#define shared_address(pointer) (u32)__cvta_generic_to_shared(pointer)"},
    {"copy_async", cuda, R"(
#define copy_async(cache, bytes, target, source) \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes ";" :: "r"(shared_address(target)), "l"(source) : "memory"))"},
    {"copy_async_if", cuda, R"(
#define copy_async_if(holds, cache, bytes, target, source) \
  asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async." cache ".shared.global [%0], [%1], " #bytes ", p; }" \
               :: "r"(shared_address(target)), "l"(source), "r"((int)(holds)) : "memory"))"},
    {"commit_copies", cuda, R"(#define commit_copies() asm volatile("cp.async.commit_group;" ::: "memory"))"},
    {"await_copies", cuda,
     R"(#define await_copies(pending) asm volatile("cp.async.wait_group " #pending ";" ::: "memory"))"},
    {"cluster_barrier", cuda, R"(
#define cluster_barrier() asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory"))"},
    {"in_block", cuda, R"(
INLINE const void* in_block(const void* pointer, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
  return pointer;
})"},
};

}  // namespace

std::span<const Helper> cuda_helpers() { return helpers; }

}  // namespace ricci::emitter
