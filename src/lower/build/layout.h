#pragma once
#include "lower/build/builder.h"

namespace ricci {

/// A box in shared memory, as its accesses see it. Their points are relative to its corner.
struct SharedBox {
  BufferId buffer;
  std::vector<std::int64_t> extents;
  int innermost = -1;
  std::vector<Tile::Access> accesses = {};
  size_t packed_dims = 1;  ///< So many last dimensions must have no gaps, since one vector spans them.
};

/// The strides whose padding gives the fewest passes over the banks. Also sets the buffer's size.
[[nodiscard]] Point choose_strides(Builder& builder, const SharedBox& box);

}  // namespace ricci
