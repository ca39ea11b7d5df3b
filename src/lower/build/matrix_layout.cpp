#include "lower/build/matrix_layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace ricci {

BoxLayout matrix_layout(Builder& builder, const Tile& tile, const SharedBox& box, bool uses_copy_engine) {
  Buffer& buffer = builder.kernel.buffers[box.buffer];
  const size_t rank = box.extents.size();
  if (box.innermost >= 0) fail("matrix instructions need the last dimension of {} innermost", buffer.name);
  BoxLayout layout{.strides = Point(rank), .row_strides = Point(rank)};
  std::int64_t row = 1;
  size_t outer = rank;
  for (; outer > 0 && (row % 16 != 0) && (outer == rank || std::cmp_not_equal(outer - 1, tile.row_dim));
       row *= box.extents[outer])
    layout.row_strides[--outer] = row;
  if (row % 8 != 0) fail("the rows of {} are not whole 16-byte pieces", buffer.name);

  // The rows of a matrix lie next to one another, wherever their dimension comes in the tensor.
  layout.order.resize(rank);
  std::ranges::iota(layout.order, 0);
  if (tile.row_dim >= 0 && std::cmp_less(tile.row_dim, outer))
    std::rotate(layout.order.begin() + tile.row_dim, layout.order.begin() + tile.row_dim + 1,
                layout.order.begin() + outer);

  const bool swizzles = !tile.views.empty() || uses_copy_engine;
  if (swizzles && row % 16 != 0) fail("the rows of {} are not whole 32-byte pieces", buffer.name);
  layout.width = swizzles ? std::gcd(row, std::int64_t{64}) : row;
  std::int64_t size = swizzles ? layout.width : (row / 8 | 1) * 8;
  for (size_t at = outer; at-- > 0;)
    layout.strides[layout.order[at]] = std::exchange(size, size * box.extents[layout.order[at]]);
  layout.panel = swizzles ? ceil_div(size, 512) * 512 : 0;
  buffer.swizzle = swizzles ? static_cast<int>(2 * layout.width) : 0;
  buffer.size = swizzles ? layout.panel * (row / layout.width) : size;
  return layout;
}

void resolve_view(Builder& builder, const Tile::View& view, const BoxLayout& layout, const Index& start) {
  GroupProduct::Step& step = builder.flow.statement_of<GroupProduct>(view.node).steps[view.step];
  MatrixView& resolved = view.is_left ? *step.a : step.b;
  const auto down = [&](const Point& point) { return dot(point, layout.strides); };
  const auto along = [&](const Point& point) { return dot(point, layout.row_strides); };
  const Index group = down(view.transposed ? view.half_step : view.group_step);
  const std::int64_t eight_rows = 8 * layout.width;
  const std::int64_t column = along(view.origin).divisor();
  const bool columns_fit =
      view.transposed ? column % layout.width == 0 || (layout.width % view.rows == 0 && column % view.rows == 0)
                      : column % 16 == 0;
  const bool steps_fit = view.transposed
                             ? along(view.half_step) == 0
                             : along(view.half_step) == 8 && down(view.half_step) == 0 && along(view.group_step) == 0;
  if (!columns_fit || !steps_fit || layout.strides[view.row_dim] != layout.width ||
      down(view.origin).divisor() % eight_rows != 0 || group.offset() <= 0 || group.offset() % eight_rows != 0) {
    fail("'wgmma' cannot view the box of {}: its rows must come in aligned groups of eight",
         builder.kernel.buffers[resolved.buffer].name);
  }
  resolved = {resolved.buffer, start + layout.offset_of(view.origin), group.offset(), layout.panel, view.transposed};
}

}  // namespace ricci
