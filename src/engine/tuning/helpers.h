#pragma once
#include <cstdint>
#include <initializer_list>

#include "runtime/queue.h"

namespace ricci {

/// The GPU kernels that measuring needs.
enum class Helper : std::uint8_t {
  nothing,  ///< No parameters.
  read,     ///< An address, and an int64 count of 16-byte words.
  compare,  ///< Two addresses, an int64 count, the `DType` and its size as ints, and four zeroed sums.
};

/// `parameters` has the address of each one's value.
void launch_helper(Helper helper, std::initializer_list<const void*> parameters, const Queue& queue);

}  // namespace ricci
