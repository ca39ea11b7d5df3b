#pragma once
#include <cstdint>

namespace ricci {

/// The element types of the language.
enum class DType : std::uint8_t {
  boolean,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

}  // namespace ricci
