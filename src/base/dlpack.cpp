#include <bit>

#include "base/dtype.h"
#include "ricci/value.h"

namespace ricci {

DLDataType to_dlpack(DType type) {
  DLDataTypeCode code = is_signed_integer(type) ? kDLInt : kDLUInt;
  if (is_float(type)) code = type == DType::bfloat16 ? kDLBfloat : kDLFloat;
  if (type == DType::boolean) code = kDLBool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * bytes_of(type)), 1};
}

std::optional<DType> from_dlpack(DLDataType type) {
  if (type.lanes != 1 || type.bits < 8 || type.bits > 64 || !std::has_single_bit(type.bits)) return std::nullopt;
  const int width = std::countr_zero(type.bits) - 3;
  switch (type.code) {
    case kDLInt: return static_cast<DType>(static_cast<int>(DType::int8) + width);
    case kDLUInt: return static_cast<DType>(static_cast<int>(DType::uint8) + width);
    case kDLBool: return type.bits == 8 ? std::optional(DType::boolean) : std::nullopt;
    case kDLBfloat: return type.bits == 16 ? std::optional(DType::bfloat16) : std::nullopt;
    case kDLFloat:
      if (type.bits == 8) return std::nullopt;
      if (type.bits == 16) return DType::float16;
      return type.bits == 32 ? DType::float32 : DType::float64;
    default: return std::nullopt;
  }
}

}  // namespace ricci
