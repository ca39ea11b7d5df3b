#include "emit/library.h"

namespace ricci::emitter {
namespace {

constexpr Helper helpers[] = {
    {"TensorMap", cuda, "struct __align__(64) TensorMap { u64 words[16]; };"},
    {"prefetch_map", cuda,
     R"(#define prefetch_map(map) asm volatile("prefetch.tensormap [%0];" :: "l"(map) : "memory"))"},
    {"piece_number", cuda, "#define piece_number(pointer) (shared_address(pointer) >> 4 & 0x3fff)"},
    {"publish_writes", cuda, R"(#define publish_writes() asm volatile("fence.proxy.async.shared::cta;" ::: "memory"))"},

    {"take_registers", cuda,
     R"(#define take_registers(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 " #count ";"))"},
    {"keep_registers", cuda,
     R"(#define keep_registers(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 " #count ";"))"},
    {"body_barrier", cuda, R"(#define body_barrier(threads) asm volatile("bar.sync 1, " #threads ";" ::: "memory"))"},
    {"is_elected", cuda, R"(
INLINE bool is_elected() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
})"},

    {"start_signal", cuda, R"(
INLINE void start_signal(u32 signal, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(signal), "r"(arrivals) : "memory");
})"},
    {"arrive_expecting", cuda, R"(
INLINE void arrive_expecting(u32 signal, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(signal), "r"(bytes) : "memory");
})"},
    {"arrive_as_warp", cuda, R"(
INLINE void arrive_as_warp(u32 signal) {
  __syncwarp();
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
               :: "r"(signal), "r"(threadIdx.x % 32) : "memory");
})"},
    {"await_phase", cuda, R"(
INLINE void await_phase(u32 signal, u32 parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }"
               :: "r"(signal), "r"(parity) : "memory");
})"},
};

}  // namespace

std::span<const Helper> signal_helpers() { return helpers; }

}  // namespace ricci::emitter
