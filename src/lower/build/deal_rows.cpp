#include <algorithm>
#include <bit>

#include "lower/build/deal.h"

namespace ricci {

Grid deal_rows(Builder& builder, ScopeId parent, std::span<std::int64_t> extents, std::span<const int> unrolled,
               int innermost, int team) {
  const auto rank = static_cast<int>(extents.size());
  if (innermost < 0 || innermost >= rank) innermost = rank - 1;
  Grid grid{parent, Point(rank), std::vector<std::vector<std::int64_t>>(rank)};

  // Lanes that the innermost dimension cannot use go to the one that lies next to it in the box.
  std::vector<int> lanes(rank, 1);
  int spare = builder.kernel.threads() / team;
  Index number = builder.kernel.thread / team;
  for (int place = 0; place < std::min(rank, 2); ++place) {
    const int dim = place == 0 ? innermost : rank - 1 - static_cast<int>(innermost == rank - 1);
    if (place == 1 && unrolled[dim] > 1) break;
    lanes[dim] = static_cast<int>(std::min<std::uint64_t>(spare, std::bit_ceil<std::uint64_t>(extents[dim])));
    grid.first[dim] = number % lanes[dim];
    number = number / lanes[dim];
    spare /= lanes[dim];
  }
  grid.is_mine.require(-number);

  for (int dim = 0; dim < rank; ++dim) {
    const std::int64_t steps = ceil_div(extents[dim], unrolled[dim] * lanes[dim]);
    const std::int64_t copies = steps == 0 ? 1 : ceil_div(extents[dim], steps * lanes[dim]);
    extents[dim] = steps * copies * lanes[dim];
    for (int copy = 0; copy < copies; ++copy) grid.offsets[dim].push_back(copy * lanes[dim]);
    if (steps == 1 && (dim + 1 < rank || grid.scope != parent)) continue;
    const ScopeId loop = builder.flow.add_loop(grid.scope, "row", steps);
    builder.flow.scopes[grid.scope].inner.push_back(loop);
    grid.scope = loop;
    grid.first[dim] = grid.first[dim] + builder.flow.scopes[loop].loop->counter * (copies * lanes[dim]);
  }
  return grid;
}

Hand deal_copy(Builder& builder, ScopeId parent, std::span<std::int64_t> extents, int innermost) {
  constexpr int run = 4;
  constexpr int most_unrolled = 40;
  std::vector<int> unrolled(extents.size(), 1);
  const bool transposes = innermost >= 0 && innermost + 1 < std::ssize(extents);
  std::int64_t whole = 1;
  for (int dim = static_cast<int>(extents.size()) - 1; transposes && dim > innermost; --dim) {
    const bool fits = whole * extents[dim] <= most_unrolled;
    const int part = whole == 1 ? run : 1;
    if (whole % run != 0) unrolled[dim] = fits ? static_cast<int>(extents[dim]) : part;
    whole *= fits ? extents[dim] : most_unrolled;
  }
  if (!transposes && !extents.empty() && extents.back() <= run * builder.kernel.threads()) unrolled.back() = run;
  const Grid grid = deal_rows(builder, parent, extents, unrolled, innermost, 1);
  const std::vector<Point> points = points_from(grid.first, grid.offsets);
  return {grid.scope, points, std::vector(points.size(), grid.is_mine)};
}

}  // namespace ricci
