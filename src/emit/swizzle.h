#pragma once
#include "lower/kernel.h"

namespace ricci::emitter {

/// An offset into a swizzled buffer, split so that the accesses of an unrolled tile share a few registers.
/// In elements, it lies at `(inner ^ inner >> 3 & mask ^ flips) + outer + immediate`.
struct SwizzledOffset {
  SwizzledOffset(const Buffer& buffer, const Index& offset);

  std::int64_t mask;  ///< The bits that choose a piece within its row.
  Index inner;
  std::int64_t flips = 0;
  Index outer;  ///< Whole periods of the pattern, such as the slot of a ring.
  std::int64_t immediate;
};

}  // namespace ricci::emitter
