#pragma once
#include "lower/build/builder.h"

namespace ricci {

/// Sizes each box in shared memory from the reads that it has had, fills it and lays it out.
/// Consumers go first, since filling one box may read others.
void finish_tiles(Builder& builder);

/// Stores a block's points of a tensor by way of shared memory, so that they leave in the order of their addresses.
/// `corner` and `extents` are the rectangle of the points, and `is_mine` elects the threads that hold them.
void store_through_shared(Builder& builder, TensorId id, ScopeId scope, const Point& corner,
                          std::span<const std::int64_t> extents, std::span<const Point> points,
                          std::span<const Value> values, const Guard& is_mine);

}  // namespace ricci
