#include "lower/build/build_kernel.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "lower/build/blocked_sums.h"
#include "lower/build/deal.h"
#include "lower/build/evaluator.h"
#include "lower/build/linearize.h"
#include "lower/build/tiles.h"

namespace ricci {
namespace {

/// The leader's nest: it lays out the grid and the threads, and stores the kernel's tensors.
class Leader {
 public:
  explicit Leader(Builder& builder)
      : builder_(builder),
        flow_(builder.flow),
        schedule_(builder.schedule),
        id_(builder.prepared.find(schedule_.leader.tensor)),
        stage_(*builder.graph[id_].stage),
        nest_{.schedule = schedule_.leader, .owns_block = true},
        evaluator_(builder, nest_),
        blocked_(builder, id_) {
    for (const Index& axis : stage_.axes) splits_.push_back(schedule_.leader.split_of(axis.name()));
  }

  void build() {
    Kernel& kernel = builder_.kernel;
    kernel.thread = Index::variable("thread", schedule_.threads());
    kernel.cluster_size = static_cast<int>(nest_.schedule.count(Level::cluster));
    kernel.min_blocks_per_core = schedule_.min_blocks;
    flow_.mark_varying(kernel.thread);
    const Point outer = lay_out_grid();
    lay_out_threads();
    blocked_.open_loop(loops_, nest_);
    place_points(outer);
    is_final_ = blocked_.accumulate(evaluator_, points_, loops_);

    if (stage_.scatter) {
      scatter();
      return;
    }
    store_pointwise(id_);
    for (const Nest& follower : schedule_.followers) {
      const TensorId id = builder_.prepared.find(follower.tensor);
      if (follows_pointwise(*builder_.graph[id].stage, stage_))
        store_pointwise(id);
      else
        store_dealt(id, follower);
    }
  }

 private:
  size_t position_of(const Index& axis) const { return std::ranges::find(stage_.axes, axis) - stage_.axes.begin(); }
  Index tiles_along(size_t dim) const {
    return ceil_div(reach_of(stage_.axes[dim], splits_[dim]), splits_[dim].tile());
  }
  bool is_looped(size_t dim) const { return schedule_.exclusive && may_collide(stage_, stage_.axes[dim]); }

  /// Gives each axis its tile's number, from the grid or from a loop.
  Point lay_out_grid() {
    std::vector<size_t> order(splits_.size());
    std::ranges::iota(order, 0);
    const auto& listed = nest_.schedule.splits;
    std::ranges::sort(order, {}, [&](size_t dim) {  // Axes that the schedule leaves out vary slowest.
      const auto found = std::ranges::find(listed, splits_[dim].axis, &Split::axis);
      return std::pair(found == listed.end() ? -1 : found - listed.begin(), dim);
    });
    Point counts;
    for (const size_t dim : order) counts.push_back(is_looped(dim) ? Index(1) : tiles_along(dim));
    Kernel& kernel = builder_.kernel;
    kernel.block = Index::variable("block", product(counts) * kernel.cluster_size);
    builder_.cluster_rank = kernel.block % kernel.cluster_size;

    const Point digits = split_digits(kernel.block / kernel.cluster_size, counts);
    Point outer(order.size());
    for (size_t at = 0; at < order.size(); ++at) {
      const size_t dim = order[at];
      if (is_looped(dim))
        outer[dim] =
            builder_.open_loops(loops_, 0, std::span(&stage_.axes[dim], 1), Point{tiles_along(dim)}, false).front();
      else if (counts[at] != 1)
        outer[dim] = flow_.let(0, splits_[dim].axis, counts[at],
                               splits_[dim].reverse ? counts[at] - 1 - digits[at] : digits[at]);
    }
    return outer;
  }

  void lay_out_threads() {
    const Index& thread = builder_.kernel.thread;
    std::int64_t stride = 1;
    if (schedule_.uses_tensor_cores()) stride = lay_out_matrix_lanes();
    for (const Level level : {Level::lane, Level::warp, Level::cluster}) {
      if (level == Level::lane && schedule_.uses_tensor_cores()) continue;
      if (level == Level::cluster) stride = 1;
      for (const Split& split : std::views::reverse(nest_.schedule.splits)) {
        const int extent = split[level];
        if (extent == 1) continue;
        const Index value = (level == Level::cluster ? builder_.cluster_rank : thread) / stride % extent;
        nest_.digits.push_back(
            {split.axis, level, value == thread ? thread : flow_.let(0, split.axis, extent, value), stride});
        stride *= extent;
      }
    }
  }

  int lay_out_matrix_lanes() {
    const Index& thread = builder_.kernel.thread;
    nest_.lane_member = flow_.let(0, "member", 4, thread % 4);
    nest_.lane_group = flow_.let(0, "group", 8, thread / 4 % 8);
    nest_.lane_row = flow_.let(0, "row", 8, thread % 8);
    for (const Index& lanes : {nest_.lane_member, nest_.lane_group}) {
      for (const Split& split : nest_.schedule.splits) {
        if (lanes.extent() == split[Level::lane])
          nest_.digits.push_back({split.axis, Level::lane, lanes, lanes == nest_.lane_member ? 1 : 4});
      }
    }
    return 32;
  }

  void place_points(const Point& outer) {
    Point serials;
    double unrolled = 1;
    for (const Split& split : splits_) {
      check_unrolled(unrolled *= split.unrolled());
      serials.emplace_back(split[Level::serial]);
      offsets_.push_back(unrolled_offsets(split));
    }
    serials = builder_.open_loops(loops_, 0, stage_.axes, serials, true);
    for (const ScopeId loop : loops_) flow_.scopes[flow_.scopes[loop].parent].inner.push_back(loop);
    scope_ = loops_.empty() ? 0 : loops_.back();

    for (size_t dim = 0; dim < splits_.size(); ++dim) {
      const Split& split = splits_[dim];
      first_.push_back(nest_.first_point(split, outer[dim], serials[dim]));
      corner_.push_back(
          ((outer[dim] * split[Level::cluster] + nest_.digit(split.axis, Level::cluster)) * split[Level::serial] +
           serials[dim]) *
          split.tile(Level::warp));
    }
    builder_.owner = share_out(nest_, stage_.axes, first_, offsets_);
    points_ = points_from(first_, offsets_);
    for (size_t dim = 0; dim < splits_.size(); ++dim) {
      if (!splits_[dim].align) continue;
      const Index early = substitute(builder_.misalignment(stage_, stage_.axes[dim], splits_[dim][Level::vector]),
                                     stage_.reduce_axes, Point(stage_.reduce_axes.size()));
      for (Point& point : points_) point[dim] = point[dim] - substitute(early, stage_.axes, point);
    }
  }

  void store_pointwise(TensorId id) {
    const Stage& stage = *builder_.graph[id].stage;
    Guard is_mine = Guard(builder_.owner).require(is_final_);
    for (size_t dim = 0; dim < first_.size(); ++dim) {
      if (!std::ranges::contains(stage.axes, stage_.axes[dim])) is_mine.require(-first_[dim]);
    }
    const auto project = [&](const Point& point) {
      Point own;
      for (const Index& axis : stage.axes) own.push_back(point[position_of(axis)]);
      return own;
    };
    std::vector<Point> points;
    std::vector<Value> values;
    for (const Point& point : points_) {
      if (within(points.emplace_back(project(point)), builder_.graph[id].shape).never_holds())
        points.pop_back();
      else
        values.push_back(evaluator_.read(id, points.back()));
    }
    if (schedule_.through_shared && stage.axes.size() == stage_.axes.size()) {
      std::vector<std::int64_t> extents;
      for (const Index& axis : stage.axes) extents.push_back(splits_[position_of(axis)].tile(Level::warp));
      store_through_shared(builder_, id, scope_, project(corner_), extents, points, values, is_mine);
      return;
    }
    for (size_t at = 0; at < points.size(); ++at) builder_.store_global(id, points[at], values[at], is_mine, scope_);
  }

  /// A follower with axes of its own takes the block's tile of the axes that it shares, and the whole of the others.
  void store_dealt(TensorId id, const Nest& schedule) {
    const Stage& stage = *builder_.graph[id].stage;
    Point corner;
    std::vector<std::int64_t> extents;
    for (const Index& axis : stage.axes) {
      const size_t dim = position_of(axis);
      if (dim == splits_.size() && !axis.extent().constant())
        fail("{} cannot follow {}: its axis {} has no fixed size", schedule.tensor, nest_.schedule.tensor, axis.name());
      corner.push_back(dim < splits_.size() ? corner_[dim] : Index(0));
      extents.push_back(dim < splits_.size() ? splits_[dim].tile(Level::warp) : axis.extent().offset());
    }
    for (size_t dim = 0; dim < splits_.size(); ++dim) {
      if (corner_[dim] != 0 && !std::ranges::contains(stage.axes, stage_.axes[dim])) {
        fail("{} cannot follow {}, which cuts axis {} into several tiles", schedule.tensor, nest_.schedule.tensor,
             splits_[dim].axis);
      }
    }
    const Point limits(std::from_range, extents);
    BoundNest nest{schedule};
    const Hand hand = deal_tiles(builder_, scope_, extents, stage.axes, nest);
    Evaluator evaluator(builder_, nest);
    for (size_t at = 0; at < hand.points.size(); ++at) {
      const Point point = corner + hand.points[at];
      builder_.store_global(id, point, evaluator.read(id, point),
                            within(hand.points[at], limits).require(hand.is_mine[at]), hand.scope);
    }
  }

  void scatter() {
    for (const Point& point : points_) {
      const StagePoint frame = evaluator_.enter(id_, point);
      const auto [target, is_inside] = evaluator_.land(id_, stage_.scatter->subscripts, frame);
      evaluator_.report(id_, flow_.apply(Op::logical_not, {is_inside}), frame);
      Guard is_mine =
          within(point, extents_of(stage_.axes)).require(builder_.owner).require(flow_.bind(is_inside, 2) - 1);
      builder_.store_global(id_, target, evaluator_.evaluate(stage_.body, frame), std::move(is_mine), scope_);
    }
  }

  Builder& builder_;
  Dataflow& flow_;
  const KernelSchedule& schedule_;
  TensorId id_;
  const Stage& stage_;
  BoundNest nest_;
  Evaluator evaluator_;
  BlockedSums blocked_;
  std::vector<Split> splits_;  // By axis.
  std::vector<ScopeId> loops_;
  ScopeId scope_ = 0;  // The innermost of those.
  Point corner_;       // Of the points that the block computes there.
  Point first_;
  std::vector<std::vector<std::int64_t>> offsets_;
  std::vector<Point> points_;
  Guard is_final_;  // No later step adds to the values there.
};

}  // namespace

bool follows_pointwise(const Stage& follower, const Stage& leader) {
  return std::ranges::all_of(follower.axes,
                             [&](const Index& axis) { return std::ranges::contains(leader.axes, axis); });
}

bool may_collide(const Stage& scatter, const Index& axis) {
  return scatter.scatter && std::ranges::none_of(scatter.scatter->subscripts, [&](const Expr& subscript) {
           return subscript->index.variable_part() == axis;
         });
}

Kernel build_kernel(const Prepared& prepared, const KernelSchedule& schedule, const std::vector<bool>& in_memory,
                    const Target& target, size_t node_limit) {
  Builder builder{prepared, prepared.graph, schedule, in_memory, target, Dataflow(node_limit)};
  builder.flow.folds_builtins = !prepared.tests_equality;
  builder.stagings.resize(prepared.graph.size());
  for (const Staging& staging : schedule.staged) builder.stagings[prepared.find(staging.nest.tensor)] = &staging;
  Leader(builder).build();
  finish_tiles(builder);
  for (const Symbol& symbol : prepared.graph.symbols) builder.kernel.symbols.push_back(symbol.symbol);
  linearize(builder.flow, builder.kernel);
  return std::move(builder.kernel);
}

}  // namespace ricci
