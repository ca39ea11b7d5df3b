#pragma once
#include <span>
#include <string>
#include <string_view>

#include "base/target.h"

namespace ricci::emitter {

/// What a helper's definition asks of the type and the target.
enum Needs : unsigned {  // NOLINT(performance-enum-size)
  always = 0,
  scalar = 1U << 0U,
  simd = 1U << 1U,
  real = 1U << 2U,
  f32 = 1U << 3U,
  f64 = 1U << 4U,
  signed_integer = 1U << 5U,
  word = 1U << 6U,  ///< Elements of at least 32 bits.
  cuda = 1U << 7U,
  sm80 = 1U << 8U,
  cpu = 1U << 9U,
  x86 = 1U << 10U,     ///< The vector is one register of AVX2 or AVX-512.
  avx512 = 1U << 11U,  ///< Likewise, of AVX-512.
  zmm = 1U << 12U,     ///< It has 512 bits.
  neon = 1U << 13U,
  split = 1U << 14U,  ///< The vector needs more than one register.
  integer = 1U << 15U,
  pair = 1U << 16U,  ///< Two lanes,
  many = 1U << 17U,  ///< at least four,
  wide = 1U << 18U,  ///< or at least eight.
  avx2 = 1U << 19U,  ///< `x86` without `avx512`.
};

/// A definition that generated code may use. If its text mentions a type `$T`, it defines `name_T`, such as
/// `exp_f32x16`, and the empty name defines `T` itself. The first definition whose needs are met is taken.
///
/// In the text, `$T` is that type, `$S` its element, `$N` its lanes and `$B` its bits. Of as many lanes, `$I` and `$U`
/// are the integers as wide, `$M` is a mask, `$H` is uint16, `$F` float, `$W` double and `$L` int64. `$A` is the type
/// in which arithmetic wraps, `$Q` a vector of 16 bytes and `$D` half of `$T`. `$n` is the name, and `$o` the name
/// without its first word. The rest spell instructions: see library.cpp.
struct Helper {
  std::string_view names;  ///< Separated by spaces.
  unsigned needs;
  std::string_view text;
};

[[nodiscard]] std::span<const Helper> cuda_helpers();
[[nodiscard]] std::span<const Helper> signal_helpers();
[[nodiscard]] std::span<const Helper> simd_helpers();
[[nodiscard]] std::span<const Helper> math_helpers();
[[nodiscard]] std::span<const Helper> trigonometry_helpers();
[[nodiscard]] std::span<const Helper> special_helpers();
[[nodiscard]] std::span<const Helper> common_helpers();

/// The definitions of the types and helpers that `code` uses, and of those that they use, in order.
[[nodiscard]] std::string helpers_for(std::string_view code, const Target& target);

}  // namespace ricci::emitter
