#pragma once
#include <cstdint>
#include <string>

#include "base/dtype.h"
#include "runtime/queue.h"

namespace ricci {

/// Fill outputs with this byte before a run. It makes a float NaN, and an integer all ones.
constexpr unsigned char unwritten_byte = 0xff;

/// How far apart two right results may be.
struct Tolerance {
  double relative_error = 0;  ///< For floats, by norm.
  double unequal_share = 0;   ///< For integers, which a near-tie between floats can change.
};

/// For results whose least precise step was in this type.
[[nodiscard]] Tolerance tolerance_for(DType type);

/// Compares `count` consecutive elements in the queue's memory, and waits for the answer.
/// Returns how they differ, as in "has a relative error of 0.3"; empty if they agree. NaN agrees with NaN.
[[nodiscard]] std::string disagreement(const void* actual, const void* expected, std::int64_t count, DType type,
                                       Tolerance tolerance, const Queue& queue);

}  // namespace ricci
