#pragma once
#include <string_view>

#include "ricci/dtype.h"

namespace ricci {

constexpr bool is_float(DType type) { return type >= DType::float16; }
constexpr bool is_16_bit_float(DType type) { return type == DType::float16 || type == DType::bfloat16; }
constexpr bool is_signed_integer(DType type) { return type >= DType::int8 && type <= DType::int64; }

/// The type that carries arithmetic on `type`: 16-bit floats only say how a value is stored.
constexpr DType computed(DType type) { return is_16_bit_float(type) ? DType::float32 : type; }

[[nodiscard]] int bytes_of(DType type);

/// The type's name in the language.
[[nodiscard]] std::string_view name_of(DType type);

}  // namespace ricci
