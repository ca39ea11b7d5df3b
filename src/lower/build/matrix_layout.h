#pragma once
#include "lower/build/layout.h"

namespace ricci {

/// The layout of a box that matrix instructions read. Rows are swizzled if a view or the copy engine
/// needs that, and are otherwise padded to an odd number of 16-byte pieces.
[[nodiscard]] BoxLayout matrix_layout(Builder& builder, const Tile& tile, const SharedBox& box, bool uses_copy_engine);

/// Completes the `MatrixView` of a view, whose origin is relative to the box. `start` is the offset of the ring's slot.
void resolve_view(Builder& builder, const Tile::View& view, const BoxLayout& layout, const Index& start);

}  // namespace ricci
