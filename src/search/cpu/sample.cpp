#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <ranges>

#include "search/cpu/core.h"
#include "search/cpu/cpu.h"

namespace ricci::cpu {
namespace {

/// The least factor that cuts `extent` into as few parts as `most` does.
int snug(std::int64_t extent, std::int64_t most) {
  return static_cast<int>(ceil_div(extent, ceil_div(extent, std::clamp<std::int64_t>(most, 1, 1 << 20))));
}

/// The choices that every nest has: what one step of its loops unrolls.
class NestSampler {
 public:
  NestSampler(const KernelSpace& space, const KernelSchedule& schedule, Nest& nest, Dice& dice)
      : space_(space), dice_(dice), axes_(space.axes_of(nest, schedule)), nest_(nest), one_pass_(schedule.one_pass) {
    nest.splits.clear();
    for (const AxisUse& axis : axes_) nest.splits.push_back({axis.name});
  }

  /// Now and then the lanes share a reduction, which saves a transposition where it runs along memory.
  void sample_dealt(int lanes, const std::string& sliding_axis, int rows) {
    const AxisUse* shared = choose([](const AxisUse& axis) { return axis.is_output ? 0 : axis.streamed; });
    if (shared != nullptr && shared->extent >= lanes && dice_.chance(0.3)) split(*shared)[Level::lane] = lanes;
    for (const AxisUse& axis : axes_) {
      if (axis.name == sliding_axis && axis.is_output) split(axis)[Level::vector] = rows;
    }
    unroll_reductions();
    tile_registers(Level::vector, sliding_axis);
    nest_.unroll = dice_.pick({1, 1, 2, 4});
  }

 protected:
  Split& split(const AxisUse& axis) { return nest_.splits[&axis - axes_.data()]; }
  std::int64_t rest(const AxisUse& axis) {
    return std::max<std::int64_t>(ceil_div(axis.extent, split(axis).tile()), 1);
  }

  const AxisUse* choose(const std::function<double(const AxisUse&)>& weight_of) {
    std::vector<double> weights;
    for (const AxisUse& axis : axes_) weights.push_back(rest(axis) > 1 ? weight_of(axis) : 0);
    const std::optional<size_t> chosen = dice_.weighted(weights);
    return chosen ? &axes_[*chosen] : nullptr;
  }

  void unroll_reductions(bool is_leader = false) {
    double terms = 1;
    const double most_terms = dice_.pick({4, 9, 16, 50, 250});
    for (const AxisUse& axis : std::views::reverse(axes_)) {
      if (!axis.is_reduced || (axis.is_output && !is_leader)) continue;
      const auto left = static_cast<double>(rest(axis));
      if (axis.is_fixed && left <= 9 && terms * left <= most_terms && dice_.chance(0.85)) {
        split(axis)[Level::registers] = static_cast<int>(left);
        terms *= left;
      } else if (split(axis)[Level::lane] > 1 || (left >= 64 && dice_.chance(one_pass_ ? 0.9 : 0.2))) {
        split(axis)[Level::registers] = snug(rest(axis), dice_.pick({1, 2, 4, 4, 8}));
      }
    }
  }

  void tile_registers(Level level, const std::string& spared_axis = {}) {
    double budget = dice_.pick({1, 2, 4, 8, 12, 16, 24, 24, 28}) * vector_registers(space_.target) / 32.0;
    for (int turn = 0; turn < 3 && budget >= 2; ++turn) {
      const AxisUse* axis = choose([&](const AxisUse& each) {
        return each.is_output && split(each).unrolled() == 1 && each.name != spared_axis
                   ? 0.05 + each.reuse + each.slides
                   : 0;
      });
      if (axis == nullptr) return;
      const double wanted =
          turn == 0 && dice_.chance(0.7) ? std::min<double>(budget, dice_.pick({2, 3, 4, 4, 6})) : budget;
      const int factor = snug(rest(*axis), static_cast<std::int64_t>(wanted));
      split(*axis)[level] *= factor;
      budget /= factor;
    }
  }

  const KernelSpace& space_;
  Dice& dice_;
  std::vector<AxisUse> axes_;

 private:
  Nest& nest_;
  bool one_pass_;
};

/// Picks the stages whose boxes are computed.
std::vector<const KernelSpace::Stageable*> stage_producers(const KernelSpace& space, KernelSchedule& schedule,
                                                           Dice& dice) {
  const double keenness = dice.pick({0, 1, 2, 2}) / 2.0;
  std::vector<const KernelSpace::Stageable*> computed;
  for (const auto& tensor : space.stageable) {
    if (space.in_memory[tensor.id] || tensor.reuse < 2) continue;
    const Tensor& producer = space.prepared.graph[tensor.id];
    if (!dice.chance(keenness * (producer.stage->reduce_axes.empty() ? 0.5 : 0.9))) continue;
    computed.push_back(&tensor);
    schedule.staged.push_back({{producer.name}});
  }
  return computed;
}

class LeaderSampler : NestSampler {
 public:
  LeaderSampler(const KernelSpace& space, KernelSchedule& schedule, Dice& dice)
      : NestSampler(space, schedule, schedule.leader, dice), schedule_(schedule) {}

  void run(const std::vector<const KernelSpace::Stageable*>& computed) {
    spread_over_lanes();
    unroll_reductions(true);
    tile_registers(Level::registers);
    for (size_t at = 0; at < computed.size(); ++at) {
      if (dice_.chance(0.85)) schedule_.staged[at].innermost = dimension_of_lanes(schedule_, *computed[at]);
    }
    const AxisUse* sliding = computed.empty() || dice_.chance(0.4) ? nullptr : slide(computed);
    for (size_t at = 0; at < computed.size(); ++at)
      cpu::sample_dealt(space_, schedule_, schedule_.staged[at].nest, dice_);
    for (Nest& follower : schedule_.followers) cpu::sample_dealt(space_, schedule_, follower, dice_);
    const std::vector<const KernelSpace::Stageable*> packed = pack_operands();
    if (!computed.empty() || packed.empty() || !dice_.chance(0.5) || !block_reduction(packed))
      tile_caches(packed, !computed.empty(), sliding);
    schedule_.leader.unroll = dice_.pick({1, 1, 1, 2, 4});
  }

 private:
  /// Refills the boxes at each step along an axis where they overlap, so that no row is computed twice.
  const AxisUse* slide(const std::vector<const KernelSpace::Stageable*>& computed) {
    const auto axis = std::ranges::find_if(axes_, [&](const AxisUse& each) {
      return each.is_output && each.slides && split(each)[Level::lane] == 1 && rest(each) >= 8;
    });
    if (axis == axes_.end()) return nullptr;
    for (size_t at = 0; at < computed.size(); ++at) {
      if (computed[at]->axes.contains(axis->name)) schedule_.staged[at].loop = axis->name;
    }
    return &*axis;
  }

  void spread_over_lanes() {
    const auto is_wide = [&](TensorId id) { return space_.prepared.graph[id].dtype == DType::float64; };
    int lanes = space_.target.lanes / (std::ranges::any_of(space_.needed, is_wide) ? 2 : 1);
    const double most_streamed = axes_.empty() ? 0 : std::ranges::max(axes_, {}, &AxisUse::streamed).streamed;
    const auto worth = [&](const AxisUse& axis) {
      const double filled =
          static_cast<double>(axis.extent) / static_cast<double>(ceil_div(axis.extent, lanes) * lanes);
      const double streamed = axis.streamed / std::max(most_streamed, 1.0);
      return axis.collides && schedule_.exclusive ? 0 : filled * ((axis.is_output ? 1 : 0.1) + 3 * std::sqrt(streamed));
    };
    do {
      const AxisUse* axis = choose(worth);
      if (axis == nullptr) return;
      const auto taken = static_cast<int>(std::min<std::uint64_t>(lanes, std::bit_ceil<std::uint64_t>(rest(*axis))));
      split(*axis)[Level::lane] = taken;
      lanes /= taken;
    } while (lanes > 1 && dice_.chance(0.5));
  }

  /// A copy pays where it is read many times, and above all where the lanes would otherwise lie apart.
  std::vector<const KernelSpace::Stageable*> pack_operands() {
    std::vector<const KernelSpace::Stageable*> packed;
    for (const auto& tensor : space_.stageable) {
      if (!space_.in_memory[tensor.id] || tensor.reuse < 3 || tensor.dims.empty()) continue;
      const int dim = dimension_of_lanes(schedule_, tensor);
      const bool has_lanes = std::ranges::any_of(
          tensor.axes, [&](const std::string& axis) { return schedule_.leader.split_of(axis)[Level::lane] > 1; });
      const bool lie_apart = space_.prepared.facts[tensor.id].strides[dim < 0 ? tensor.dims.size() - 1 : dim] != 1;
      if (!has_lanes || !dice_.chance(lie_apart || tensor.reuse >= 256 ? 0.8 : 0.3)) continue;
      schedule_.staged.push_back({{space_.prepared.graph[tensor.id].name}, "", dim});
      packed.push_back(&tensor);
    }
    return packed;
  }

  /// Six rows of as many vectors as fit: the tile of a product that loads least for each multiplication.
  void fill_registers() {
    for (const AxisUse& axis : axes_) split(axis)[Level::registers] = 1;
    for (const bool has_lanes : {true, false}) {
      const AxisUse* axis = choose([&](const AxisUse& each) {
        return each.is_output && (split(each)[Level::lane] > 1) == has_lanes ? each.reuse : 0;
      });
      if (axis != nullptr)
        split(*axis)[Level::registers] = snug(rest(*axis), has_lanes ? vector_registers(space_.target) / 8 : 6);
    }
  }

  /// Packs a long reduction's operands a piece at a time, for a tile of a few hundred points each way.
  bool block_reduction(const std::vector<const KernelSpace::Stageable*>& packed) {
    // A few vectors of each term fit in the cache. A power of two most often leaves no remainder.
    const auto piece = static_cast<std::int64_t>(
        std::bit_floor<std::uint64_t>(space_.target.l1_bytes / dice_.pick({96, 96, 192, 384})));
    const AxisUse* inner = choose(
        [&](const AxisUse& axis) { return !axis.is_output && (axis.extent >= 4 * piece || !axis.is_fixed) ? 1 : 0; });
    if (inner == nullptr) return false;
    if (dice_.chance(0.7)) fill_registers();
    split(*inner)[Level::serial] = snug(rest(*inner), piece / split(*inner).tile());
    for (const KernelSpace::Stageable& tensor : space_.stageable) {
      const std::string& name = space_.prepared.graph[tensor.id].name;
      if (!tensor.axes.contains(inner->name) || !space_.in_memory[tensor.id]) continue;
      if (std::ranges::contains(packed, &tensor))
        std::ranges::find(schedule_.staged, name, &Staging::tensor)->loop = inner->name;
      else if (dice_.chance(0.5))
        schedule_.staged.push_back({{name}, inner->name});
    }
    for (const AxisUse& axis : axes_) {
      const int points = split(axis)[Level::lane] > 1 ? dice_.pick({64, 128, 256}) : dice_.pick({128, 256, 512});
      if (axis.is_output && axis.reuse > 0) split(axis)[Level::serial] = snug(rest(axis), points / split(axis).tile());
    }
    return true;
  }

  /// A block loops over the axes along which it reuses a packed operand, and over rows, as far as leaves enough blocks.
  void tile_caches(const std::vector<const KernelSpace::Stageable*>& packed, bool has_boxes, const AxisUse* sliding) {
    double blocks = 1;
    for (const AxisUse& axis : axes_) {
      // Were a row that is also reduced cut into several blocks, each would repeat the reduction.
      if (axis.is_output && axis.is_reduced) split(axis)[Level::serial] = snug(rest(axis), rest(axis));
      if (axis.is_output) blocks *= static_cast<double>(rest(axis));
    }
    double spare = blocks / (space_.target.cores * dice_.pick({1, 2, 8}));
    for (const AxisUse& axis : std::views::reverse(axes_)) {
      if (!axis.is_output || rest(axis) == 1) continue;
      const auto follows = [&](const KernelSpace::Stageable* tensor) { return tensor->axes.contains(axis.name); };
      int most = 1;
      if (sliding != nullptr && &axis >= sliding) {
        most = &axis == sliding ? dice_.pick({32, 1 << 20}) : dice_.pick({8, 32, 128});
      } else if (!std::ranges::all_of(packed, follows)) {
        most = dice_.pick({16, 1 << 20, 1 << 20, 1 << 20});
      } else if (has_boxes) {
        most = dice_.pick({1, 1, 2, 4, 8, 32});
      } else if (packed.empty() && dice_.chance(split(axis)[Level::lane] > 1 ? 0.7 : 0.3)) {
        most = dice_.pick({4, 16, 1 << 20, 1 << 20});
      }
      const int factor = snug(rest(axis), std::min<std::int64_t>(most, std::llround(std::floor(spare))));
      split(axis)[Level::serial] *= factor;
      spare /= factor;
    }
  }

  KernelSchedule& schedule_;
};

}  // namespace

KernelSchedule sample(const KernelSpace& space, Dice& dice) {
  KernelSchedule schedule = space.bare();
  schedule.one_pass = space.has_dependent_sum && dice.chance(0.6);
  schedule.split_edges = dice.chance(0.4);
  schedule.depth = dice.pick({1, 2, 3, 3});
  const std::vector<const KernelSpace::Stageable*> computed = stage_producers(space, schedule, dice);
  LeaderSampler(space, schedule, dice).run(computed);
  space.tidy(schedule);
  return schedule;
}

void sample_dealt(const KernelSpace& space, const KernelSchedule& schedule, Nest& nest, Dice& dice) {
  const auto staging = std::ranges::find(schedule.staged, nest.tensor, &Staging::tensor);
  const std::string loop = staging == schedule.staged.end() ? "" : staging->loop;
  NestSampler(space, schedule, nest, dice)
      .sample_dealt(static_cast<int>(schedule.threads()), loop, schedule.leader.split_of(loop).unrolled());
}

int dimension_of_lanes(const KernelSchedule& schedule, const KernelSpace::Stageable& tensor) {
  for (int dim = static_cast<int>(tensor.dims.size()) - 1; dim >= 0; --dim) {
    for (const std::string& axis : tensor.dims[dim]) {
      if (schedule.leader.split_of(axis)[Level::lane] > 1) return dim + 1 == std::ssize(tensor.dims) ? -1 : dim;
    }
  }
  return -1;
}

}  // namespace ricci::cpu
