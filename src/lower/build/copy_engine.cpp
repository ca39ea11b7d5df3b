#include "lower/build/copy_engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"

namespace ricci {
namespace {

void check_map(const Builder& builder, const TensorMap& map, const Index& first_column) {
  const Buffer& source = builder.kernel.buffers[map.buffer];
  const int vector = 16 / bytes_of(source.dtype);
  bool fits = source.alignment == 16 && source.space == Space::global && map.box.size() <= 5 &&
              map.strides.back() == 1 && map.box.back() % vector == 0 && first_column.divisor() % vector == 0;
  for (size_t dim = 0; dim < map.box.size(); ++dim) {
    const Interval extent = map.shape[dim].bounds();
    fits = fits && map.box[dim] <= 256 && extent.low >= 1 && extent.high <= INT32_MAX;
    if (dim + 1 < map.box.size())
      fits = fits && map.strides[dim].divisor() % vector == 0 && map.strides[dim].bounds().low > 0;
  }
  if (!fits) throw UnfitForCopyEngine(source.name + " has no aligned rows that the copy engine could take");
}

}  // namespace

void fill_by_copy_engine(Builder& builder, const Tile& tile, const Point& corner, const SharedBox& box,
                         const BoxLayout& layout, const Index& start) {
  const Tensor& tensor = builder.graph[tile.tensor];
  const Point& strides = builder.facts(tile.tensor).strides;
  if (!builder.in_memory[tile.tensor] || box.innermost >= 0 || corner.empty())
    fail("'tma' can only copy the boxes of a loop as they lie, and {} is not such a copy", tensor.name);

  // The dimensions that make a row of the layout become one.
  TensorMap map{.buffer = builder.global_buffer(tile.tensor), .swizzle = builder.kernel.buffers[tile.buffer].swizzle};
  Point origin;
  Index row_length = 1;
  std::int64_t row = 1;
  for (const size_t dim : layout.order) {
    if (layout.row_strides[dim] == 0) {
      map.shape.push_back(tensor.shape[dim]);
      map.strides.push_back(strides[dim]);
      map.box.push_back(static_cast<int>(box.extents[dim]));
      origin.push_back(corner[dim]);
      continue;
    }
    const bool is_whole = row_length == 1 || (corner[dim] == 0 && tensor.shape[dim] == box.extents[dim]);
    if (!is_whole || strides[dim] != layout.row_strides[dim])
      fail("'tma' needs the rows of {} to be contiguous", tensor.name);
    row_length = row_length * tensor.shape[dim];
    row *= box.extents[dim];
  }
  map.shape.push_back(row_length);
  map.strides.emplace_back(1);
  map.box.push_back(static_cast<int>(layout.width));
  origin.push_back(dot(corner, layout.row_strides));
  check_map(builder, map, origin.back());

  const auto number = static_cast<int>(builder.kernel.tensor_maps.size());
  builder.kernel.tensor_maps.push_back(std::move(map));
  for (std::int64_t panel = 0; panel * layout.width < row; ++panel) {
    const Value copy =
        builder.flow.statement(mix(mix(hash_text("tma"), number), panel), DType::boolean, origin, {}, [&](Value) {
          return TensorCopy{
              .target = tile.buffer, .offset = start + panel * layout.panel, .map = number, .corner = origin};
        });
    builder.flow.scopes[tile.fill].effects.push_back(copy);
    origin.back() = origin.back() + layout.width;
  }
}

}  // namespace ricci
