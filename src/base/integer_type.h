#pragma once
#include <cstddef>

#include "ricci/dtype.h"

namespace ricci {

/// The narrowest integer type of at least so many bytes, or else the widest.
constexpr DType integer_type(std::size_t bytes, bool is_unsigned) {
  const int doublings = (bytes > 1) + (bytes > 2) + (bytes > 4);
  return static_cast<DType>(static_cast<int>(is_unsigned ? DType::uint8 : DType::int8) + doublings);
}

}  // namespace ricci
