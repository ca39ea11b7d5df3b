#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <ranges>

#include "graph/rewrite/stages.h"
#include "search/cpu/cpu.h"
#include "search/space/space.h"

namespace ricci {
namespace {

/// Splits the axes of one nest, a level at a time.
class NestSampler {
 public:
  NestSampler(const KernelSpace& space, const KernelSchedule& schedule, Nest& nest, Dice& dice)
      : target_(space.target), schedule_(schedule), nest_(nest), dice_(dice), axes_(space.axes_of(nest, schedule)) {
    nest.splits.clear();
    for (const AxisUse& axis : axes_) nest.splits.push_back({axis.name});
  }

  void sample_leader(bool is_staged) {
    unroll_short_reductions();
    widen(dice_.chance(0.8) ? 1.0 : 0.3);
    tile_outputs(dice_.pick({1, 2, 4, 8, 16, 32, 64}));
    spread_over_lanes(is_staged);
    spread_over_warps();
    for (const AxisUse& axis : axes_) {
      if (axis.is_reduced && axis.is_output)
        cover_row(axis);
      else if (axis.is_reduced)
        chunk(axis, is_staged);
    }
    nest_.unroll = dice_.pick({1, 2, 4, 4, 8});
  }

  void sample_dealt() {
    unroll_short_reductions();
    distribute(Level::vector, dice_.pick({1, 2, 4, 4, 8, 16}), [](const AxisUse& axis) {
      return axis.is_output ? 0.2 + axis.reuse + axis.slides + (axis.vector > 1) * 0.5 : 0;
    });
    for (const AxisUse& axis : axes_) {
      if (axis.is_output || rest(axis) == 1) continue;
      if (axis.extent % axis.vector == 0) split(axis)[Level::vector] = axis.vector;
      if (nest_.count(Level::lane) == 1 && dice_.chance(axis.streamed > 0 ? 0.5 : 0.1)) {
        const int most = std::min(1 << dice_.below(6), target_.lanes);
        split(axis)[Level::lane] =
            static_cast<int>(std::min<std::uint64_t>(std::bit_floor<std::uint64_t>(rest(axis)), most));
      }
    }
    nest_.unroll = dice_.pick({1, 4, 8, 16});
  }

 private:
  Split& split(const AxisUse& axis) { return nest_.splits[&axis - axes_.data()]; }
  std::int64_t rest(const AxisUse& axis) { return ceil_div(axis.extent, split(axis).tile()); }
  bool takes_threads(const AxisUse& axis) const { return !(axis.collides && schedule_.exclusive); }
  bool is_contiguous(const AxisUse& axis) const {
    return axis.streamed > 0 && axis.streamed >= 0.2 * std::ranges::max(axes_, {}, &AxisUse::streamed).streamed;
  }

  double blocks() {
    auto count = static_cast<double>(nest_.count(Level::cluster));
    for (const AxisUse& axis : axes_) count *= axis.is_output && !axis.is_reduced ? static_cast<double>(rest(axis)) : 1;
    return count;
  }

  /// A step by which a factor can grow: one that divides what is left of the axis, unless that is a lot.
  int step_for(const AxisUse& axis) {
    const std::int64_t left = rest(axis);
    if (left <= 9 && dice_.chance(left % 2 == 0 ? 0.2 : 0.8)) return static_cast<int>(left);
    for (const int prime : {2, 3, 5, 7, 13}) {
      if (left % prime == 0 && dice_.chance(left > 100 && prime > 2 ? 0.1 : 0.9)) return prime;
    }
    return 2;
  }

  void distribute(Level level, double budget, const std::function<double(const AxisUse&)>& weight_of) {
    for (int misses = 0; budget >= 1.5 && misses < 4;) {
      std::vector<double> weights;
      for (const AxisUse& axis : axes_) weights.push_back(rest(axis) > 1 ? weight_of(axis) : 0);
      const auto chosen = dice_.weighted(weights);
      if (!chosen) return;
      const AxisUse& axis = axes_[*chosen];
      const int step = step_for(axis);
      if (step > budget * 1.8) {
        ++misses;
        continue;
      }
      split(axis)[level == Level::registers && axis.slides ? Level::vector : level] *= step;
      budget /= step;
    }
  }

  void unroll_short_reductions() {
    double terms = 1;
    const double keenness = dice_.chance(0.6) ? 1 : 0.5;
    for (const AxisUse& axis : std::views::reverse(axes_)) {
      const auto extent = static_cast<double>(axis.extent);
      if (!axis.is_reduced || !axis.is_fixed || extent > 32 || terms * extent > 600) continue;
      const double odds_if_long = extent <= 9 ? 0.85 : 0.25;
      if (!dice_.chance(keenness * (extent <= 4 ? 1 : odds_if_long))) continue;
      split(axis)[Level::vector] = static_cast<int>(axis.extent);
      terms *= extent;
    }
  }

  void widen(double keenness) {
    for (const AxisUse& axis : axes_) {
      if (axis.vector == 1 || split(axis).tile() > 1 || !dice_.chance(keenness * (is_contiguous(axis) ? 1 : 0.5)))
        continue;
      int width = axis.vector;
      split(axis).align = axis.extent % width != 0 && axis.extent > 32 * width && !axis.slides && dice_.chance(0.7);
      while (!split(axis).align && axis.extent % width != 0 && axes_.size() > 1) width /= 2;
      split(axis)[Level::vector] = width;
    }
  }

  void tile_outputs(double points) {
    for (const AxisUse& axis : axes_) {
      if (!axis.is_output) continue;
      if (axis.extent <= 9 && axis.is_fixed && axis.reuse > 0 && split(axis).tile() == 1 && dice_.chance(0.5))
        split(axis)[Level::vector] = static_cast<int>(axis.extent);
      points /= split(axis).unrolled();
    }
    distribute(Level::registers, points, [&](const AxisUse& axis) {
      return axis.is_output ? (0.05 + axis.reuse + axis.slides) / split(axis).unrolled() : 0;
    });
  }

  void spread_over_lanes(bool is_staged) {
    const auto lanes_left = [&] {
      return static_cast<double>(target_.lanes) / static_cast<double>(nest_.count(Level::lane));
    };
    const bool coalesces = dice_.chance(is_staged ? 0.3 : 0.8);
    const bool reduces = dice_.chance(blocks() < 256.0 * target_.cores ? 0.8 : 0.25);
    const auto allowed = [&](const AxisUse& axis) { return takes_threads(axis) && (axis.is_output || reduces); };
    distribute(Level::lane, coalesces ? dice_.pick({32, 32, 16, 8}) : dice_.pick({1, 4, 8}),
               [&](const AxisUse& axis) { return allowed(axis) && is_contiguous(axis) ? axis.streamed : 0; });
    distribute(Level::lane, lanes_left(),
               [&](const AxisUse& axis) { return takes_threads(axis) && axis.is_output ? nearness(axis) : 0; });
    distribute(Level::lane, lanes_left(), [&](const AxisUse& axis) { return takes_threads(axis); });
  }

  /// Later axes lie closer together in the result.
  double nearness(const AxisUse& axis) const { return std::exp2(static_cast<double>(&axis - axes_.data())); }

  void spread_over_warps() {
    const int threads = dice_.pick({64, 128, 128, 256, 256, 512});
    const auto warps_left = [&] {
      return threads / static_cast<double>(nest_.count(Level::lane) * nest_.count(Level::warp));
    };
    const double wanted = target_.cores * dice_.pick({1, 1, 2, 4}) * 0.9;
    const auto is_long_row = [&](const AxisUse& axis) { return axis.is_reduced && axis.is_output && rest(axis) > 4; };
    distribute(Level::warp, warps_left(), [&](const AxisUse& axis) { return is_long_row(axis); });
    distribute(
        Level::warp, std::min(warps_left(), blocks() / wanted * dice_.pick({1, 1, 4, 8})), [&](const AxisUse& axis) {
          return takes_threads(axis) && axis.is_output ? (0.1 + axis.reuse + axis.slides) * std::sqrt(nearness(axis)) /
                                                             static_cast<double>(split(axis).tile())
                                                       : 0;
        });
    const auto is_long = [&](const AxisUse& axis) {
      return axis.is_reduced && rest(axis) >= 4 ? static_cast<double>(rest(axis)) : 0;
    };
    distribute(Level::warp, warps_left(), is_long);
    if (target_.sm >= 90 && dice_.chance(0.7)) distribute(Level::cluster, std::min(8.0, wanted / blocks()), is_long);
  }

  /// A block must take all of an axis that it also reduces, or each block would repeat the reduction.
  void cover_row(const AxisUse& axis) {
    Split& row = split(axis);
    const std::int64_t reach = axis.extent + (row.align ? row[Level::vector] - 1 : 0);
    const auto left = [&] { return ceil_div(reach, row.tile()); };
    const int most_held = dice_.pick({16, 32, 64, 128});
    const auto fits = [&] { return left() * row.unrolled() <= most_held; };
    const std::int64_t most_threads = dice_.pick({256, 512, 1024});
    while (!fits() && 2 * nest_.count(Level::lane) * nest_.count(Level::warp) <= most_threads) row[Level::warp] *= 2;
    for (const int most = dice_.pick({1, 8, 8, 16});
         target_.sm >= 90 && !fits() && 2 * nest_.count(Level::cluster) <= most;)
      row[Level::cluster] *= 2;
    if (!fits()) row[Level::registers] *= dice_.pick({1, 2, 4});
    if (left() < 1 << 20) row[fits() && axis.is_fixed ? Level::registers : Level::serial] *= static_cast<int>(left());
  }

  void chunk(const AxisUse& axis, bool is_staged) {
    Split& part = split(axis);
    if (rest(axis) == 1) return;
    if (axis.extent <= 16 && axis.is_fixed && dice_.chance(0.5)) {
      part[dice_.chance(0.5) ? Level::registers : Level::serial] *= static_cast<int>(rest(axis));
      return;
    }
    if (part.unrolled() <= 4 || schedule_.one_pass)
      part[Level::registers] *= schedule_.one_pass ? dice_.pick({1, 2, 4, 8}) : dice_.pick({1, 1, 1, 2, 4});
    if (is_staged) part[Level::serial] = std::max(1, dice_.pick({4, 8, 16, 32, 64, 256}) / part.unrolled());
  }

  const Target& target_;
  const KernelSchedule& schedule_;
  Nest& nest_;
  Dice& dice_;
  std::vector<AxisUse> axes_;
};

/// The axis whose steps should refill a tensor's box: a long one that it is read along.
std::string loop_for(const KernelSpace& space, const KernelSchedule& schedule, const KernelSpace::Stageable& tensor,
                     Dice& dice) {
  const std::vector<AxisUse> axes = space.axes_of(schedule.leader, schedule);
  std::vector<double> weights;
  for (const AxisUse& axis : axes) {
    const Split split = schedule.leader.split_of(axis.name);
    const std::int64_t steps = axis.is_output ? split[Level::serial] : ceil_div(axis.extent, split.tile());
    const double is_inner = axis.is_output ? 1 : 1000;
    const double is_taken = std::ranges::contains(schedule.staged, axis.name, &Staging::loop) ? 30 : 1;
    weights.push_back(
        tensor.axes.contains(axis.name) && steps > 1 ? is_taken * is_inner * static_cast<double>(axis.extent) : 0);
  }
  weights.push_back(
      16 + 4 * std::ranges::fold_left(weights, 0.0, std::plus()) /
               std::max(typical_product(space.prepared.graph, space.prepared.graph[tensor.id].shape) / 256, 16.0));
  const size_t chosen = *dice.weighted(weights);
  return chosen < axes.size() ? axes[chosen].name : "";
}

}  // namespace

KernelSchedule plain_kernel(const KernelSpace& space) {
  KernelSchedule schedule = space.bare();
  const std::vector<AxisUse> axes = space.axes_of(schedule.leader, schedule);
  std::int64_t lanes = space.target.is_gpu() ? 256 : space.target.lanes;
  for (const bool outputs : {true, false}) {
    for (auto axis = axes.rbegin(); axis != axes.rend() && lanes > 1; ++axis) {
      if (axis->is_output != outputs || (axis->collides && schedule.exclusive) ||
          (!outputs && space.prepared.graph[space.written.front()].stage->scatter))
        continue;
      const auto taken = static_cast<int>(std::min<std::int64_t>(lanes, std::bit_ceil<std::uint64_t>(axis->extent)));
      schedule.leader.splits.insert(schedule.leader.splits.begin(), Split{axis->name})->operator[](Level::lane) = taken;
      lanes = space.target.is_gpu() ? lanes / taken : 1;
    }
  }
  return schedule;
}

void sample_dealt(const KernelSpace& space, const KernelSchedule& schedule, Nest& nest, Dice& dice) {
  if (space.target.is_gpu())
    NestSampler(space, schedule, nest, dice).sample_dealt();
  else
    cpu::sample_dealt(space, schedule, nest, dice);
}

void add_staging(const KernelSpace& space, KernelSchedule& schedule, const KernelSpace::Stageable& tensor, Dice& dice) {
  const bool is_gpu = space.target.is_gpu();
  const std::string loop = is_gpu || dice.chance(0.4) ? loop_for(space, schedule, tensor, dice) : "";
  Staging& staging = schedule.staged.emplace_back(Staging{{space.prepared.graph[tensor.id].name}, loop});
  if (!is_gpu) staging.innermost = cpu::dimension_of_lanes(schedule, tensor);
  if (!space.in_memory[tensor.id]) sample_dealt(space, schedule, staging.nest, dice);
}

KernelSchedule sample(const KernelSpace& space, Dice& dice) {
  const Graph& graph = space.prepared.graph;
  if (!space.target.is_gpu()) return cpu::sample(space, dice);
  if (!space.products.empty() && dice.chance(0.85)) return sample_for_tensor_cores(space, dice);
  KernelSchedule schedule = space.bare();
  schedule.one_pass = space.has_dependent_sum && dice.chance(0.6);
  schedule.split_edges = dice.chance(0.15);
  schedule.early_loads = dice.chance(0.4);
  schedule.through_shared = dice.chance(0.15);

  const double shares_work = dice.pick({0, 1, 1, 2}) / 2.0;
  const double shares_loads = dice.pick({0, 0, 1, 2, 2}) / 2.0;
  std::vector<const KernelSpace::Stageable*> computed;
  std::vector<const KernelSpace::Stageable*> copied;
  for (const auto& tensor : space.stageable) {
    if (space.in_memory[tensor.id]) {
      if (dice.chance(shares_loads * (tensor.reuse >= 2 ? 1 : 0.4))) copied.push_back(&tensor);
    } else if (tensor.reuse >= 2 &&
               dice.chance(shares_work * (graph[tensor.id].stage->reduce_axes.empty() ? 0.6 : 0.95))) {
      computed.push_back(&tensor);
      schedule.staged.push_back({{graph[tensor.id].name}});
    }
  }
  NestSampler(space, schedule, schedule.leader, dice).sample_leader(!copied.empty() || !computed.empty());
  for (size_t at = 0; at < computed.size(); ++at) {
    if (dice.chance(0.5)) schedule.staged[at].loop = loop_for(space, schedule, *computed[at], dice);
    sample_dealt(space, schedule, schedule.staged[at].nest, dice);
  }
  for (Nest& follower : schedule.followers) sample_dealt(space, schedule, follower, dice);
  for (const auto* tensor : copied) add_staging(space, schedule, *tensor, dice);
  schedule.depth = dice.pick({1, 2, 2, 3, 3, 4});
  schedule.tma = space.target.sm >= 90 && dice.chance(0.1);
  space.tidy(schedule);
  return schedule;
}

}  // namespace ricci
