#include <algorithm>
#include <utility>

#include "search/space/space.h"

namespace ricci {
namespace {

class Mutator {
 public:
  Mutator(const KernelSpace& space, KernelSchedule& schedule, Dice& dice)
      : space_(space), schedule_(schedule), dice_(dice) {}

  void mutate() {
    constexpr std::array moves{std::pair(&Mutator::resize_factor, 6.0),
                               std::pair(&Mutator::move_between_levels, 4.0),
                               std::pair(&Mutator::move_between_axes, 4.0),
                               std::pair(&Mutator::restage, 2.5),
                               std::pair(&Mutator::change_setting, 3.5),
                               std::pair(&Mutator::reorder, 0.7),
                               std::pair(&Mutator::slice, 0.4)};
    std::array<double, moves.size()> weights{};
    std::ranges::transform(moves, weights.begin(), [](const auto& move) { return move.second; });
    choose_nest();
    const Nest before = *nest_;
    (this->*moves.at(*dice_.weighted(weights)).first)();
    keep_whole(before);
  }

 private:
  void choose_nest() {
    std::vector<Nest*> nests{&schedule_.leader, &schedule_.leader};
    for (Nest& follower : schedule_.followers) nests.push_back(follower.splits.empty() ? &schedule_.leader : &follower);
    for (Staging& staging : schedule_.staged) {
      if (!space_.in_memory[space_.prepared.find(staging.nest.tensor)]) nests.push_back(&staging.nest);
    }
    nest_ = dice_.among(nests);
    axes_ = space_.axes_of(*nest_, schedule_);
    for (const AxisUse& axis : axes_) split_in(*nest_, axis.name);
  }

  /// One of the levels at which the axis may have a factor.
  Level level_for(const AxisUse& axis) {
    const bool is_gpu = space_.target.is_gpu();
    std::array<double, levels.size()> weights{axis.is_reduced && space_.target.sm >= 90 ? 0.4 : 0,
                                              axis.is_reduced || !is_gpu ? 1 : 0.3,
                                              is_gpu ? 1.5 : 0,
                                              1.5,
                                              1,
                                              1.5};
    if (schedule_.uses_tensor_cores())
      weights = {weights[0], 1, 1.5, 2.5, 0, split_in(*nest_, axis.name)[Level::lane] == 4 && schedule_.mma ? 0.3 : 0};
    if (nest_ != &schedule_.leader)
      weights = {0, axis.is_output ? 0 : 0.2, 0, axis.is_output ? 0 : 0.5, axis.is_output ? 0 : 0.5, 1};
    return levels.at(*dice_.weighted(weights));
  }

  /// The next useful value of a factor, up or down: a power of two, or one that wastes little of the axis.
  int neighbour(const AxisUse& axis, const Split& split, Level level, bool up) {
    const int now = split[level];
    const std::int64_t room = ceil_div(axis.extent, split.tile() / now);
    std::set<std::int64_t> options{1, now * 2, std::max(now / 2, 1)};
    for (std::int64_t value = 2; value <= std::min<std::int64_t>(room, 4 * now + 9); ++value) {
      const bool is_round =
          (value & (value - 1)) == 0 || (value % 3 == 0 && (value / 3 & (value / 3 - 1)) == 0 && level != Level::lane);
      const bool is_snug = ceil_div(room, ceil_div(room, value)) == value && (room % value == 0 || room / value < 6);
      if (is_round || is_snug || (value < 8 && level == Level::vector && axis.slides)) options.insert(value);
    }
    std::erase_if(options, [&](std::int64_t value) { return up ? value <= now : value >= now; });
    if (options.empty()) return now;
    if (dice_.chance(0.4)) return up ? now * 2 : std::max(now / 2, 1);
    const size_t skip = dice_.chance(0.7) ? 0 : dice_.below(options.size());
    return static_cast<int>(up ? *std::next(options.begin(), skip) : *std::next(options.rbegin(), skip));
  }

  void resize_factor() {
    if (axes_.empty()) return;
    const AxisUse& axis = dice_.among(axes_);
    Split& split = split_in(*nest_, axis.name);
    resized_ = level_for(axis);
    split[*resized_] = neighbour(axis, split, *resized_, split[*resized_] == 1 || dice_.chance(0.5));
  }

  /// Takes a prime, or all, out of some factor.
  std::optional<std::tuple<const AxisUse*, Level, int>> take_factor() {
    std::vector<std::pair<const AxisUse*, Level>> factors;
    const bool moves_lanes = space_.target.is_gpu() || dice_.chance(0.2);  // SIMD lanes are seldom better split.
    for (const AxisUse& axis : axes_) {
      for (const Level level : levels) {
        const bool is_pattern =
            schedule_.uses_tensor_cores() && level >= Level::lane && split_in(*nest_, axis.name)[Level::lane] > 1;
        if (split_in(*nest_, axis.name)[level] > 1 && !is_pattern && (level != Level::lane || moves_lanes))
          factors.emplace_back(&axis, level);
      }
    }
    if (factors.empty()) return std::nullopt;
    const auto [axis, level] = dice_.among(factors);
    int& factor = split_in(*nest_, axis->name)[level];
    int taken = dice_.chance(0.2) ? factor : 2;
    while (factor % taken != 0) ++taken;
    factor /= taken;
    return std::tuple(axis, level, taken);
  }

  void move_between_levels() {
    if (const auto taken = take_factor()) {
      const auto [axis, level, factor] = *taken;
      const Level other = level_for(*axis);
      split_in(*nest_, axis->name)[other] *= factor;
      // Lanes and warps are best kept as many as they were.
      for (const auto& [gone, come] : {std::pair(level, other), std::pair(other, level)}) {
        if (gone != Level::lane || come == Level::lane || dice_.chance(0.3)) continue;
        int& balance = split_in(*nest_, dice_.among(axes_).name)[Level::lane];
        if (gone == level)
          balance *= factor;
        else if (balance % factor == 0)
          balance /= factor;
      }
    }
  }

  void move_between_axes() {
    if (const auto taken = take_factor()) {
      const auto [axis, level, factor] = *taken;
      const bool is_unrolled = level == Level::registers || level == Level::vector;
      const AxisUse& other = dice_.among(axes_);
      const bool as_vector = nest_ != &schedule_.leader || (!schedule_.uses_tensor_cores() && dice_.chance(0.5));
      const Level unrolled = as_vector ? Level::vector : Level::registers;
      split_in(*nest_, other.name)[is_unrolled ? unrolled : level] *= factor;
    }
  }

  void restage() {
    if (space_.stageable.empty()) return;
    const auto& tensor = dice_.among(space_.stageable);
    const auto staged = std::ranges::find(schedule_.staged, space_.prepared.graph[tensor.id].name, &Staging::tensor);
    nest_ = &schedule_.leader;
    axes_.clear();
    if (staged == schedule_.staged.end()) {
      add_staging(space_, schedule_, tensor, dice_);
      return;
    }
    const auto rank = static_cast<int>(space_.prepared.graph[tensor.id].shape.size());
    if (rank > 1 && dice_.chance(0.3)) {
      staged->innermost = static_cast<int>(dice_.below(rank)) - 1;
      return;
    }
    schedule_.staged.erase(staged);
    if (dice_.chance(0.4)) add_staging(space_, schedule_, tensor, dice_);
  }

  void change_setting() {
    const auto flip = [](bool& flag) { flag = !flag; };
    const bool is_gpu = space_.target.is_gpu();
    const bool scatters = space_.prepared.graph[space_.written.front()].stage->scatter.has_value();
    const std::array weights{2.5,
                             !is_gpu || !schedule_.staged.empty() ? 1.5 : 0,
                             is_gpu ? 1.5 : 0,
                             space_.has_dependent_sum ? 0.7 : 0,
                             1.0,
                             0.8,
                             scatters ? 0.3 : 0,
                             space_.target.sm >= 90 && schedule_.depth > 1 ? 0.8 : 0,
                             schedule_.uses_tensor_cores() && space_.target.sm == 90 ? 0.3 : 0,
                             is_gpu ? 1.0 : 0,
                             axes_.empty() ? 0 : 0.6};
    switch (*dice_.weighted(weights)) {
      case 0: nest_->unroll = dice_.pick({1, 2, 4, 8, 16, 32}); break;
      case 1: schedule_.depth = dice_.pick({1, 2, 2, 3, 3, 4, 5, 6}); break;
      case 2: schedule_.min_blocks = dice_.pick({0, 1, 1, 2, 2, 3, 4, 5, 6, 8}); break;
      case 3: flip(schedule_.one_pass); break;
      case 4: flip(schedule_.split_edges); break;
      case 5: flip(schedule_.through_shared); break;
      case 6: flip(schedule_.exclusive); break;
      case 7: flip(schedule_.tma); break;
      case 8: std::swap(schedule_.mma, schedule_.wgmma); break;
      case 9: flip(schedule_.early_loads); break;
      default: {
        Split& split = split_in(*nest_, dice_.among(axes_).name);
        flip(dice_.chance(0.6) ? split.align : split.reverse);
      }
    }
  }

  void reorder() {
    if (nest_->splits.size() < 2) return;
    const size_t at = dice_.below(nest_->splits.size() - 1);
    std::swap(nest_->splits[at], nest_->splits[at + 1 + dice_.below(nest_->splits.size() - at - 1)]);
  }

  /// Has the whole grid take one slice of an axis after another, so that each slice can stay in the cache.
  void slice() {
    if (nest_ != &schedule_.leader || schedule_.uses_tensor_cores() || !space_.target.is_gpu() || axes_.empty()) return;
    const auto sliced = std::ranges::find(nest_->splits, dice_.among(axes_).name, &Split::axis);
    std::rotate(nest_->splits.begin(), sliced, sliced + 1);
    Split& first = nest_->splits.front();
    first[Level::serial] = first[Level::registers] = 1;
    first[Level::lane] = std::max(1, first[Level::lane] / dice_.pick({1, 2, 2, 4}));
    for (Split& other : std::span(nest_->splits).subspan(1)) other[Level::warp] *= std::exchange(other[Level::lane], 1);
  }

  /// A tile that covered a reduced axis goes on covering it, at the expense of another factor.
  void keep_whole(const Nest& before) {
    for (const AxisUse& axis : axes_) {
      Split& split = split_in(*nest_, axis.name);
      const std::int64_t reach = axis.extent + (split.align ? split[Level::vector] - 1 : 0);
      const bool was_whole = axis.is_reduced && before.split_of(axis.name).tile() >= axis.extent;
      if (!was_whole || split.tile() >= reach || !dice_.chance(axis.is_output ? 0.95 : 0.5)) continue;
      Level level = split[Level::serial] > 1 ? Level::serial : Level::registers;
      if (level == resized_ || dice_.chance(0.3)) level = level_for(axis);
      split[level] = static_cast<int>(std::min<std::int64_t>(ceil_div(reach, split.tile() / split[level]), 1 << 20));
    }
  }

  const KernelSpace& space_;
  KernelSchedule& schedule_;
  Dice& dice_;
  Nest* nest_ = nullptr;
  std::vector<AxisUse> axes_;
  std::optional<Level> resized_;
};

}  // namespace

KernelSchedule adapt(const KernelSpace& space, const KernelSpace& part, KernelSchedule schedule, Dice& dice) {
  const KernelSchedule bare = space.bare();
  std::tie(schedule.leader.tensor, schedule.followers, schedule.exclusive) =
      std::tie(bare.leader.tensor, bare.followers, bare.exclusive);
  std::erase_if(schedule.staged, [&](const Staging& staging) {
    return !std::ranges::contains(space.stageable, space.prepared.find(staging.tensor()), &KernelSpace::Stageable::id);
  });
  for (Staging& staging : schedule.staged) {
    const TensorId id = space.prepared.find(staging.tensor());
    if (part.in_memory[id] && !space.in_memory[id]) sample_dealt(space, schedule, staging.nest, dice);
  }
  for (Nest& follower : schedule.followers) sample_dealt(space, schedule, follower, dice);
  for (const auto& tensor : space.stageable) {
    const bool is_new = !std::ranges::binary_search(part.needed, tensor.id);
    if (is_new && space.in_memory[tensor.id] && dice.chance(0.5)) add_staging(space, schedule, tensor, dice);
  }
  space.tidy(schedule);
  return schedule;
}

KernelSchedule mutate(const KernelSpace& space, KernelSchedule schedule, Dice& dice) {
  const KernelSchedule original = schedule;
  constexpr int most_moves = 12;
  for (int moves = 0; moves < most_moves && (schedule == original || dice.chance(0.35)); ++moves) {
    Mutator(space, schedule, dice).mutate();
    space.tidy(schedule);
  }
  return schedule;
}

}  // namespace ricci
