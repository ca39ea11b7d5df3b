#include "schedule/schedule.h"

#include <algorithm>

namespace ricci {

std::int64_t Split::tile(Level outermost) const {
  std::int64_t points = 1;
  for (const Level level : levels) points *= level >= outermost ? (*this)[level] : 1;
  return points;
}

Split Nest::split_of(std::string_view axis) const {
  const auto found = std::ranges::find(splits, axis, &Split::axis);
  return found == splits.end() ? Split{std::string(axis)} : *found;
}

std::int64_t Nest::count(Level level) const {
  constexpr std::int64_t beyond_any_limit = std::int64_t{1} << 31;
  std::int64_t total = 1;
  for (const Split& split : splits) total = std::min(total * split[level], beyond_any_limit);
  return total;
}

}  // namespace ricci
