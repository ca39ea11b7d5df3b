#pragma once
#include "lower/build/builder.h"

namespace ricci {

/// The part of a rectangle of points that one thread takes.
struct Hand {
  ScopeId scope;
  std::vector<Point> points;  ///< Relative to the rectangle's corner.
  std::vector<Guard> is_mine;
};

/// The points that one thread takes of a rectangle, by dimension.
struct Grid {
  ScopeId scope;
  Point first;
  std::vector<std::vector<std::int64_t>> offsets;
  Guard is_mine = {};
};

/// For a CPU: a loop for each dimension, so many points of it `unrolled`, and the teams of SIMD lanes side by side
/// along `innermost`. The extents grow to whole steps.
[[nodiscard]] Grid deal_rows(Builder& builder, ScopeId parent, std::span<std::int64_t> extents,
                             std::span<const int> unrolled, int innermost, int team);

/// Likewise for a copy. Where the lanes cross the rows of the source, each takes a run of its row.
[[nodiscard]] Hand deal_copy(Builder& builder, ScopeId parent, std::span<std::int64_t> extents, int innermost);

/// Deals out runs of `width` consecutive elements, so that neighbouring threads copy neighbouring runs.
[[nodiscard]] Hand deal_elements(Builder& builder, ScopeId parent, std::span<const std::int64_t> extents, int width);

/// Deals out tiles of the `vector` factors that `nest` gives to `axes`, one to each team of its lanes,
/// and gives the nest its digits. The extents grow to whole tiles.
[[nodiscard]] Hand deal_tiles(Builder& builder, ScopeId parent, std::span<std::int64_t> extents,
                              std::span<const Index> axes, BoundNest& nest, int innermost = -1);

/// The widest run of a box's elements that is one aligned vector of a tensor in global memory.
[[nodiscard]] int copy_width(const Builder& builder, TensorId id, const Point& corner,
                             std::span<const std::int64_t> extents);

/// How many last dimensions it takes to make whole runs of `width`.
[[nodiscard]] size_t dims_in_run(std::span<const std::int64_t> extents, int width);

[[nodiscard]] Point operator+(Point left, const Point& right);

}  // namespace ricci
