#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "index/guard.h"
#include "schedule/schedule.h"

namespace ricci {

using Point = std::vector<Index>;

[[nodiscard]] Guard within(std::span<const Index> point, std::span<const Index> shape);
[[nodiscard]] Index offset_of(std::span<const Index> point, std::span<const Index> strides);

/// One factor of an axis that is spread over threads or blocks, and which copy of it this thread is.
struct Digit {
  std::string axis;
  Level level;
  Index variable;
  std::int64_t stride;  ///< In the thread's number, or in its block's rank in the cluster.

  [[nodiscard]] int extent() const { return static_cast<int>(variable.extent().offset()); }
};

/// A nest, with its threads laid out.
struct BoundNest {
  const Nest& schedule;
  std::vector<Digit> digits = {};  ///< Lanes, then warps, then blocks.
  bool owns_block = false;         ///< The digits cover the block's threads, and they run in step.
  /// On tensor cores: which of the eight groups of lanes this is, which of its four members, and `lane % 8`.
  Index lane_group = 0;
  Index lane_member = 0;
  Index lane_row = 0;
  /// A reduced axis whose steps run outside the nest's other loops, and the step at hand.
  Index blocked_axis = 0;
  Index blocked_step = 0;

  /// The distinct digits of a thread's number, the fastest first.
  [[nodiscard]] std::vector<const Digit*> thread_digits() const;
  /// 0 where the axis has no factor at this level.
  [[nodiscard]] Index digit(std::string_view axis, Level level) const;
  /// The first of the points that this thread unrolls, given the values of the grid or loop and the serial factor.
  [[nodiscard]] Index first_point(const Split& split, const Index& outer, const Index& serial) const;
};

/// How many positions the tiles of an axis must cover.
[[nodiscard]] Index reach_of(const Index& axis, const Split& split);
/// Throws if one thread would unroll an absurd number of points.
void check_unrolled(double points);
/// How far each point that a thread unrolls lies from its first.
[[nodiscard]] std::vector<std::int64_t> unrolled_offsets(const Split& split);
/// Every way to add one of its offsets to each coordinate of `first`; the last varies fastest.
[[nodiscard]] std::vector<Point> points_from(const Point& first, std::span<const std::vector<std::int64_t>> offsets);
/// A team that shares a reduction would all hold all its results. Where an axis unrolls a multiple of the team's
/// size, this gives each member a share of those points instead. Returns the guard that elects one of the rest.
[[nodiscard]] Guard share_out(const BoundNest& nest, std::span<const Index> axes, Point& first,
                              std::span<std::vector<std::int64_t>> offsets);
}  // namespace ricci
