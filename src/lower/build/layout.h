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

/// Where the points of a box lie. Its innermost dimensions make a row, which may be cut into panels.
struct BoxLayout {
  Point strides;                   ///< Of the dimensions that pick a row; 0 for the others.
  Point row_strides;               ///< Of those within a row; 0 for the others.
  std::vector<size_t> order = {};  ///< From the outermost dimension inwards.
  std::int64_t width = 0;          ///< Of a row within a panel.
  std::int64_t panel = 0;          ///< The distance between panels; 0 if rows are whole.

  [[nodiscard]] Index offset_of(const Point& point) const;
};

/// The layout whose padding gives the fewest passes over the banks. Also sets the buffer's size.
/// The copy engine can only pad the innermost rows, with whole vectors.
[[nodiscard]] BoxLayout padded_layout(Builder& builder, const SharedBox& box, bool uses_copy_engine);

}  // namespace ricci
