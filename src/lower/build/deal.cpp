#include "lower/build/deal.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "index/analysis.h"

namespace ricci {
namespace {

std::int64_t volume(std::span<const std::int64_t> extents) {
  return std::ranges::fold_left(extents, std::int64_t{1}, std::multiplies());
}

/// The point that is number `number` in the rectangle, or some other point of it.
Point point_at(const Index& number, std::span<const std::int64_t> extents) {
  return split_digits(number, Point(std::from_range, extents));
}

/// The teams take consecutive tiles, as many turns as it needs.
Grid deal_in_turns(Builder& builder, ScopeId parent, std::span<std::int64_t> extents, std::span<const int> tile,
                   std::span<const Index> axes, int team) {
  Dataflow& flow = builder.flow;
  const int teams = builder.kernel.threads() / team;
  std::vector<std::int64_t> counts;
  std::vector<std::vector<std::int64_t>> offsets;
  for (size_t dim = 0; dim < axes.size(); ++dim) {
    extents[dim] = counts.emplace_back(ceil_div(extents[dim], tile[dim])) * tile[dim];
    std::vector<std::int64_t>& own = offsets.emplace_back(tile[dim]);
    std::ranges::iota(own, 0);
  }
  const ScopeId scope = flow.add_loop(parent, "turn", ceil_div(volume(counts), teams));
  flow.scopes[parent].inner.push_back(scope);
  const Index wanted = flow.scopes[scope].loop->counter * teams + builder.kernel.thread / team;
  const Guard is_mine = flow.scopes[scope].wanted = Guard().require(volume(counts) - 1 - wanted);
  Point first = point_at(is_mine.always_holds() ? wanted : min(wanted, volume(counts) - 1), counts);
  for (size_t dim = 0; dim < axes.size(); ++dim) {
    if (counts[dim] > 1) first[dim] = flow.let(scope, axes[dim].name(), counts[dim], first[dim]) * tile[dim];
  }
  return {scope, first, offsets, is_mine};
}

}  // namespace

Hand deal_elements(Builder& builder, ScopeId parent, std::span<const std::int64_t> extents, int width) {
  constexpr std::int64_t most_unrolled = 16;
  Dataflow& flow = builder.flow;
  const int threads = builder.kernel.threads();
  const std::int64_t runs = volume(extents) / width;
  const std::int64_t turns = ceil_div(runs, threads);
  const std::int64_t unrolled = turns <= most_unrolled ? turns : most_unrolled / 2;

  Hand hand{parent};
  Index first_turn = 0;
  if (unrolled < turns) {
    flow.scopes[parent].inner.push_back(hand.scope = flow.add_loop(parent, "copy", ceil_div(turns, unrolled)));
    first_turn = flow.scopes[hand.scope].loop->counter * unrolled;
  }
  for (std::int64_t turn = 0; turn < unrolled; ++turn) {
    const Index run = (first_turn + turn) * threads + builder.kernel.thread;
    const Guard is_mine = Guard().require(runs - 1 - run);
    const Point start = point_at(run * width, extents);
    for (int element = 0; element < width; ++element) {
      if (element == 0 || extents.back() % width != 0)
        hand.points.push_back(element == 0 ? start : point_at(run * width + element, extents));
      else
        hand.points.emplace_back(start).back() = start.back() + element;
      hand.is_mine.push_back(is_mine);
    }
  }
  return hand;
}

Hand deal_tiles(Builder& builder, ScopeId parent, std::span<std::int64_t> extents, std::span<const Index> axes,
                BoundNest& nest, int innermost) {
  Dataflow& flow = builder.flow;
  const Nest& schedule = nest.schedule;
  const auto team = static_cast<int>(schedule.count(Level::lane));
  const int threads = builder.kernel.threads();
  if (schedule.count(Level::warp) * schedule.count(Level::cluster) > 1)
    fail("the axes of {} cannot have warp or cluster factors", schedule.tensor);
  if (threads % team != 0)
    fail("the {} lanes of {} do not divide the block's {} threads", team, schedule.tensor, threads);

  std::vector<int> tile;
  double unrolled = 1;
  for (const Index& axis : axes) {
    const Split split = schedule.split_of(axis.name());
    if (split.tile() != split[Level::vector])
      fail("axis {} of {} can have only a vector factor, since its box is dealt out", split.axis, schedule.tensor);
    check_unrolled(unrolled *= tile.emplace_back(split.unrolled()));
  }
  auto [scope, first, offsets, is_mine] = builder.target.is_gpu()
                                              ? deal_in_turns(builder, parent, extents, tile, axes, team)
                                              : deal_rows(builder, parent, extents, tile, innermost, team);
  Hand hand{scope};
  std::int64_t stride = 1;
  for (const Split& split : std::views::reverse(schedule.splits)) {
    const int lanes = split[Level::lane];
    if (lanes == 1) continue;
    nest.digits.push_back(
        {split.axis, Level::lane, flow.let(0, "lane", lanes, builder.kernel.thread / stride % lanes), stride});
    stride *= lanes;
  }
  is_mine.require(share_out(nest, axes, first, offsets));
  hand.points = points_from(first, offsets);
  hand.is_mine.assign(hand.points.size(), is_mine);
  return hand;
}

size_t dims_in_run(std::span<const std::int64_t> extents, int width) {
  size_t dims = 1;
  while (dims <= extents.size() && volume(extents.last(dims)) % width != 0) ++dims;
  return dims;
}

int copy_width(const Builder& builder, TensorId id, const Point& corner, std::span<const std::int64_t> extents) {
  const Facts& facts = builder.facts(id);
  const int alignment = facts.argument >= 0 ? builder.graph.arguments[facts.argument].alignment : 16;
  for (int width = alignment / bytes_of(facts.stored); width > 1 && builder.target.is_gpu(); width /= 2) {
    const size_t dims = dims_in_run(extents, width);
    bool fits = dims <= extents.size() && offset_of(corner, facts.strides).divisor() % width == 0;
    for (size_t dim = 0; fits && dim < extents.size(); ++dim) {
      const bool in_run = dim + dims >= extents.size();
      fits = extents[dim] == 1 || (in_run ? facts.strides[dim] == volume(extents.subspan(dim + 1))
                                          : facts.strides[dim].divisor() % width == 0);
    }
    if (fits) return width;
  }
  return 1;
}

Point operator+(Point left, const Point& right) {
  for (size_t dim = 0; dim < left.size(); ++dim) left[dim] = left[dim] + right[dim];
  return left;
}

}  // namespace ricci
