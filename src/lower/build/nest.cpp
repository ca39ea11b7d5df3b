#include "lower/build/nest.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "index/analysis.h"

namespace ricci {

Guard within(std::span<const Index> point, std::span<const Index> shape) {
  Guard guard;
  for (size_t dim = 0; dim < point.size(); ++dim) guard.require_within(point[dim], shape[dim]);
  return guard;
}

Index offset_of(std::span<const Index> point, std::span<const Index> strides) {
  return join_digits(dot(point, strides));
}

std::vector<const Digit*> BoundNest::thread_digits() const {
  std::vector<const Digit*> distinct;
  for (const Digit& each : digits) {
    if (each.level != Level::cluster && !std::ranges::contains(distinct, each.variable, &Digit::variable))
      distinct.push_back(&each);
  }
  return distinct;
}

Index BoundNest::digit(std::string_view axis, Level level) const {
  const auto found =
      std::ranges::find_if(digits, [&](const Digit& each) { return each.level == level && each.axis == axis; });
  return found == digits.end() ? Index(0) : found->variable;
}

Index BoundNest::first_point(const Split& split, const Index& outer, const Index& serial) const {
  Index point = outer;
  for (const Level level : levels)
    point = point * split[level] + (level == Level::serial ? serial : digit(split.axis, level));
  return point;
}

Index reach_of(const Index& axis, const Split& split) {
  return axis.extent() + (split.align ? split[Level::vector] - 1 : 0);
}

void check_unrolled(double points) {
  constexpr double most = 4096;
  if (points > most) fail("its register and vector factors unroll {} points, and the limit is {}", points, most);
}

std::vector<std::int64_t> unrolled_offsets(const Split& split) {
  std::vector<std::int64_t> offsets;
  for (int at = 0; at < split.unrolled(); ++at)
    offsets.push_back(at / split[Level::vector] * split.tile(Level::lane) + at % split[Level::vector]);
  return offsets;
}

std::vector<Point> points_from(const Point& first, std::span<const std::vector<std::int64_t>> offsets) {
  size_t count = 1;
  for (const auto& each : offsets) count *= each.size();
  std::vector<Point> points(count, first);
  for (size_t number = 0; number < count; ++number) {
    for (size_t axis = offsets.size(), rest = number; axis-- > 0; rest /= offsets[axis].size()) {
      points[number][axis] = first[axis] + offsets[axis][rest % offsets[axis].size()];
    }
  }
  return points;
}

Guard share_out(const BoundNest& nest, std::span<const Index> axes, Point& first,
                std::span<std::vector<std::int64_t>> offsets) {
  Guard is_elected;
  const auto is_taken = [&](const Digit& digit) {
    return std::ranges::any_of(first, [&](const Index& index) { return mentions(index, digit.variable); });
  };
  for (const Digit& digit : std::views::reverse(nest.digits)) {
    for (size_t dim = 0; dim < axes.size() && !is_taken(digit); ++dim) {
      std::vector<std::int64_t>& own = offsets[dim];
      if (own.size() % digit.extent() != 0) continue;
      const size_t share = own.size() / digit.extent();
      bool repeats = true;
      for (size_t at = share; at < own.size(); ++at) repeats = repeats && own[at] == own[at - share] + own[share];
      if (!repeats) continue;
      first[dim] = first[dim] + digit.variable * own[share];
      own.resize(share);
    }
    if (!is_taken(digit)) is_elected.require(-digit.variable);
  }
  return is_elected;
}

}  // namespace ricci
