#include <algorithm>
#include <cmath>

#include "graph/rewrite/stages.h"
#include "search/space/space.h"

namespace ricci {
namespace {

/// Gives a kernel's axes the pattern of a matrix instruction, and then sizes its tiles.
class MatrixSampler {
 public:
  MatrixSampler(const KernelSpace& space, Dice& dice)
      : space_(space), graph_(space.prepared.graph), dice_(dice), schedule_(space.bare()) {
    schedule_.wgmma = space.target.sm == 90 && dice.chance(0.65);
    schedule_.mma = !schedule_.wgmma;
    schedule_.one_pass = space.has_dependent_sum && dice.chance(0.95);
    axes_ = space.axes_of(schedule_.leader, schedule_);
    for (const AxisUse& axis : axes_) schedule_.leader.splits.push_back({axis.name});
  }

  KernelSchedule sample() {
    const std::vector<Index>& outputs = graph_[dice_.among(space_.products)].stage->axes;
    if (outputs.empty()) return schedule_;
    rows_ = dice_.among(outputs).name();
    for (const TensorId id : space_.products) assign_roles(id);
    if (columns_.empty() || columns_.contains(rows_) || depths_.contains(rows_)) return schedule_;

    for (const AxisUse& axis : axes_) {
      if (axis.name == rows_)
        split_rows(axis);
      else if (columns_.contains(axis.name) || depths_.contains(axis.name))
        split_pairs(axis);
      else if (axis.is_reduced && axis.extent <= 4 && dice_.chance(0.3))
        split(axis)[Level::serial] = static_cast<int>(axis.extent);
    }
    add_warps();
    fill_machine();
    stage_operands();
    // Under a mask the last rows tend to see the most, and should start first.
    split_in(schedule_.leader, rows_).reverse = dice_.chance(0.8);
    schedule_.through_shared = dice_.chance(0.5);
    schedule_.early_loads = dice_.chance(0.5);
    schedule_.depth = dice_.pick({2, 3, 3, 4, 4, 5});
    schedule_.tma = space_.target.sm >= 90 && dice_.chance(schedule_.wgmma ? 0.75 : 0.25);
    schedule_.min_blocks = dice_.pick({1, 1, 1, 1, 2});
    schedule_.leader.unroll = schedule_.staged.empty() ? dice_.pick({1, 2, 4}) : 1;
    return schedule_;
  }

 private:
  Split& split(const AxisUse& axis) { return schedule_.leader.splits[&axis - axes_.data()]; }
  std::int64_t rest(const AxisUse& axis) { return ceil_div(axis.extent, split(axis).tile()); }

  double blocks() {
    auto count = static_cast<double>(schedule_.leader.count(Level::cluster));
    for (const AxisUse& axis : axes_) count *= axis.is_output ? static_cast<double>(rest(axis)) : 1;
    return count;
  }

  void assign_roles(TensorId id) {
    const Stage& stage = *graph_[id].stage;
    const auto row = std::ranges::find(stage.axes, rows_, &Index::name);
    if (row == stage.axes.end()) return;
    const std::vector<Expr>& factors = space_.prepared.facts[id].matrix->products.front();
    const auto left = factors_along(factors, *row, true);
    const auto right = factors_along(factors, *row, false);
    if (!left || !right) return;
    const auto column = std::ranges::find_if(stage.axes.rbegin(), stage.axes.rend(), [&](const Index& axis) {
      return mentions(*right, axis) && !mentions(*left, axis) && axis.extent() != 1;
    });
    if (column == stage.axes.rend()) return;
    columns_.insert(column->name());
    depths_.insert(stage.reduce_axes.back().name());
    for (const Index& axis : stage.axes) {
      if (mentions(*right, axis)) right_axes_.insert(axis.name());
    }
    for (const Expr& read : reads_in(*right)) right_operands_.insert(read->tensor);
    // A short last axis borrows the rest of a step's depth from the one before.
    if (stage.reduce_axes.size() > 1 && typical(graph_, stage.reduce_axes.back().extent()) <= 8)
      borrowed_ = stage.reduce_axes.rbegin()[1].name();
  }

  void split_rows(const AxisUse& axis) {
    split(axis)[Level::lane] = 8;
    const int wanted = schedule_.wgmma ? dice_.pick({2, 2, 4}) : dice_.pick({2, 4, 4, 8});
    split(axis)[Level::registers] = axis.extent <= 16 ? static_cast<int>(ceil_div(axis.extent, 8)) : wanted;
    if (axis.is_reduced && rest(axis) <= 4) split(axis)[Level::registers] *= static_cast<int>(rest(axis));
  }

  int draw_tile(bool is_column, bool is_depth) {
    if (!is_column) return dice_.pick({32, 64, 64, 64, 128});
    if (is_depth) return dice_.pick({32, 64, 64, 128, 128});
    return schedule_.wgmma ? dice_.pick({64, 128, 128, 256, 256}) : dice_.pick({16, 32, 64, 64, 128});
  }

  void split_pairs(const AxisUse& axis) {
    const bool is_column = columns_.contains(axis.name);
    const bool is_depth = depths_.contains(axis.name);
    int tile = draw_tile(is_column, is_depth);
    // An axis that a chain both makes and uses up, or that is nested in another reduction, is best taken whole.
    const bool is_nested = std::ranges::count_if(axes_, &AxisUse::is_reduced) > 1 && axis.extent <= 256 &&
                           (!is_column || axis.is_output || axis.extent <= 128);
    if (axis.extent <= tile || (is_nested && dice_.chance(0.85))) tile = static_cast<int>(axis.extent);
    const int granule = is_depth && axis.extent > 8 ? 16 : 8;
    tile = static_cast<int>(ceil_div(tile, granule)) * granule;

    Split& own = split(axis);
    own[Level::lane] = 4;
    own[Level::vector] = schedule_.mma && tile % 32 == 0 && dice_.chance(0.2) ? 8 : 2;
    own[Level::registers] = tile / 4 / own[Level::vector];
    if (!borrowed_.empty() && is_depth) split_in(schedule_.leader, borrowed_)[Level::vector] = dice_.pick({4, 8, 8});
  }

  double appeal_to_warps(const AxisUse& axis) {
    const bool is_rows = axis.name == rows_;
    const bool lacks_group = schedule_.wgmma && schedule_.leader.count(Level::warp) < 4;
    if (rest(axis) <= 1) return is_rows && lacks_group ? 1e-3 : 0;
    if (!right_axes_.contains(axis.name) && !depths_.contains(axis.name) && (axis.is_output || is_rows))
      return is_rows ? 10 : 1;
    if (schedule_.wgmma) return 0;  // Its warps share the right operand.
    return axis.is_output && !axis.is_reduced ? 3 : 0.5;
  }

  void add_warps() {
    int warps = schedule_.wgmma ? dice_.pick({4, 8, 8, 8, 12, 16}) : dice_.pick({2, 4, 4, 8, 8});
    while (warps > 1) {
      std::vector<double> weights;
      for (const AxisUse& axis : axes_) weights.push_back(appeal_to_warps(axis));
      const auto chosen = dice_.weighted(weights);
      if (!chosen) return;
      const int step = warps == 3 ? 3 : 2;
      split(axes_[*chosen])[Level::warp] *= step;
      warps /= step;
    }
  }

  /// Too few blocks share their reductions. Too many take several tiles each, so that their pipelines run on.
  void fill_machine() {
    const double cores = space_.target.cores * dice_.pick({1, 1, 2});
    for (const AxisUse& axis : axes_) {
      const bool can_share = space_.target.sm >= 90 && axis.is_reduced && !axis.is_output && dice_.chance(0.7);
      while (can_share && 2 * blocks() <= cores && rest(axis) >= 4 && schedule_.leader.count(Level::cluster) < 8)
        split(axis)[Level::cluster] *= 2;
    }
    std::vector<double> weights;
    for (const AxisUse& axis : axes_)
      weights.push_back(axis.is_output && !axis.is_reduced ? static_cast<double>(rest(axis) - 1) : 0);
    const auto chosen = dice_.weighted(weights);
    if (!chosen || blocks() < 2 * cores || dice_.chance(0.4)) return;
    const AxisUse& axis = axes_[*chosen];
    const double pieces = std::max(1.0, std::floor(cores * static_cast<double>(rest(axis)) / blocks()));
    split(axis)[Level::serial] = static_cast<int>(std::min(std::ceil(static_cast<double>(rest(axis)) / pieces), 1e6));
  }

  void stage_operands() {
    if (schedule_.mma && dice_.chance(0.15)) return;
    const double others = dice_.pick({0, 1, 2, 2}) / 2.0;
    for (const bool is_right : {true, false}) {
      for (const auto& tensor : space_.stageable) {
        const bool is_stored = space_.in_memory[tensor.id];
        if (right_operands_.contains(tensor.id) != is_right || (!is_stored && !is_right)) continue;
        if (is_right ? (is_stored || schedule_.wgmma)
                     : dice_.chance(space_.is_minor(tensor.id) ? 0.3 * others : std::max(others, 0.5)))
          add_staging(space_, schedule_, tensor, dice_);
      }
    }
  }

  const KernelSpace& space_;
  const Graph& graph_;
  Dice& dice_;
  KernelSchedule schedule_;
  std::vector<AxisUse> axes_;
  std::string rows_;
  std::string borrowed_;
  std::set<std::string> columns_;
  std::set<std::string> depths_;
  std::set<std::string> right_axes_;
  std::set<TensorId> right_operands_;
};

}  // namespace

KernelSchedule sample_for_tensor_cores(const KernelSpace& space, Dice& dice) {
  KernelSchedule schedule = MatrixSampler(space, dice).sample();
  space.tidy(schedule);
  return schedule;
}

}  // namespace ricci
