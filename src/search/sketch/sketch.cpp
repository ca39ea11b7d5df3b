#include "search/sketch/sketch.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/cpu/cpu.h"
#include "search/model/cost_model.h"
#include "search/model/instructions.h"

namespace ricci {
namespace {

/// How much of one axis or dimension is taken.
struct Reach {
  double held = 1;      // By a thread at once, unrolled.
  double adjacent = 1;  // Of those, side by side.
  double trips = 1;     // Of the thread's loops.
  double lanes = 1;
  double in_step = 1;  // By the block, in one step of the loops.
  double in_block = 1;
};

/// The part of a tensor that its readers need.
struct Region {
  std::vector<Reach> dims;
  double held = 0;
  double repeats = 1;  // By loops that it does not depend on.
  const Nest* nest = nullptr;

  [[nodiscard]] double product(double Reach::* field) const {
    return std::transform_reduce(dims.begin(), dims.end(), 1.0, std::multiplies(), std::mem_fn(field));
  }
  [[nodiscard]] double times() const { return repeats * product(&Reach::trips); }
};

Reach reach_of(const Split& split, double extent, bool is_reduced) {
  const auto step = static_cast<double>(split.tile(Level::warp));
  const double whole = std::ceil(extent / split[Level::cluster]);
  const double chunk = std::min(whole, step * split[Level::serial]);
  return {.held = std::min({1.0 * split.unrolled(), extent,
                            split[Level::vector] * std::ceil(extent / static_cast<double>(split.tile(Level::lane)))}),
          .adjacent = 1.0 * split[Level::vector],
          .trips = is_reduced ? std::ceil(whole / chunk) * std::ceil(chunk / step) : split[Level::serial],
          .lanes = 1.0 * split[Level::lane],
          .in_step = is_reduced ? chunk : std::min(step, extent),
          .in_block = is_reduced ? whole : chunk};
}

Reach reach_of(const Outline::Subscript& subscript, std::span<const Reach> axes) {
  const auto spread = static_cast<double>(*subscript.shifts.rbegin() - *subscript.shifts.begin());
  const auto footprint = [&](double Reach::* field) {
    double span = 1 + spread;
    auto points = static_cast<double>(subscript.shifts.size());
    for (const auto& [axis, step] : subscript.steps) {
      span += step * (axes[axis].*field - 1);
      points *= axes[axis].*field;
    }
    return std::min({span, points, subscript.extent});
  };
  Reach reach{
      .held = footprint(&Reach::held), .in_step = footprint(&Reach::in_step), .in_block = footprint(&Reach::in_block)};
  for (const auto& [axis, step] : subscript.steps) {
    reach.trips *= axes[axis].trips;
    reach.lanes *= axes[axis].lanes;
    if (step == 1) reach.adjacent = std::max(reach.adjacent, axes[axis].adjacent);
  }
  return reach;
}

/// Walks from a kernel's results to its inputs, and counts what one thread does with each tensor.
class Sketcher {
 public:
  Sketcher(const Outline& outline, const KernelSchedule& schedule, const Target& target)
      : outline_(outline),
        schedule_(schedule),
        target_(target),
        threads_(static_cast<double>(schedule.threads())),
        regions_(outline.nodes.size()),
        stagings_(outline.nodes.size()),
        loads_(outline.patterns) {
    for (const Staging& staging : schedule.staged) stagings_[outline.find(staging.tensor())] = &staging;
  }

  Sketch sketch() {
    lay_out_grid();
    store(schedule_.leader);
    for (const Nest& follower : schedule_.followers) store(follower);
    for (size_t at = regions_.size(); at-- > 0;) {
      if (regions_[at].nest == nullptr) continue;
      if (stagings_[at] != nullptr) stage(at);
      if (outline_.nodes[at].in_memory)
        move(outline_.nodes[at], regions_[at]);
      else
        compute(outline_.nodes[at], regions_[at]);
    }
    sketch_.recomputation = features_.work.issued * threads_ * features_.blocks / std::max(outline_.least_issued, 1.0);
    for (const Loads& loads : loads_) {
      features_.work.add(loads.work, 1);
      features_.statements += loads.held;
      features_.registers += std::min(loads.held / 2, 16.0);
    }
    features_.statements = std::max(features_.statements, 1.0);
    features_.registers += 10;
    features_.longest = features_.work.issued;
    features_.latency += timing::memory + waiting_;
    sketch_.seconds =
        target_.is_gpu() ? analytic_estimate(features_, target_).seconds : cpu::rough_seconds(features_, target_);
    return sketch_;
  }

 private:
  struct Loads {
    Work work;
    double held = 0;
  };

  void lay_out_grid() {
    const Outline::Node& leader = outline_.nodes[outline_.find(schedule_.leader.tensor)];
    features_.blocks = 1;
    sketch_.busy_lanes = threads_ / (std::ceil(threads_ / target_.lanes) * target_.lanes);
    for (const Outline::Axis& axis : std::span(leader.axes).first(leader.rank)) {
      const auto tile = static_cast<double>(schedule_.leader.split_of(axis.name).tile());
      features_.blocks *= std::ceil(axis.extent / tile);
      if (axis.extent > 0) sketch_.busy_lanes *= axis.extent / (std::ceil(axis.extent / tile) * tile);
    }
    features_.cluster_size = static_cast<int>(schedule_.leader.count(Level::cluster));
    features_.blocks = std::max(features_.blocks, 1.0) * features_.cluster_size;
    features_.threads = static_cast<int>(std::min(threads_, 1e6));
    features_.min_blocks = schedule_.min_blocks;
    features_.producer_threads = schedule_.tma ? 32 : 0;
    features_.registers_at_launch = std::min(255, 65536 / features_.threads / std::max(schedule_.min_blocks, 1));
  }

  void store(const Nest& nest) {
    const size_t at = outline_.find(nest.tensor);
    const Outline::Node& node = outline_.nodes[at];
    Region& region = regions_[at] = {.nest = &schedule_.leader};
    for (const Outline::Axis& axis : std::span(node.axes).first(node.rank))
      region.dims.push_back(reach_of(schedule_.leader.split_of(axis.name), axis.extent, false));
    region.held = region.product(&Reach::held);
    const Outline::Node& leader = outline_.nodes[outline_.find(schedule_.leader.tensor)];
    for (size_t dim = 0; dim < node.rank; ++dim) {
      const auto shared = std::span(leader.axes).first(leader.rank);
      if (std::ranges::contains(shared, node.axes[dim].name, &Outline::Axis::name)) continue;
      region.dims[dim].in_block = node.axes[dim].extent;
      region.nest = &nest;
    }
    if (region.nest != &schedule_.leader) deal(node, region, nest);
    move(node, region);
    features_.work.add(access(node, region, !schedule_.through_shared), schedule_.through_shared ? 3 : 1);
    features_.statements += region.held;
  }

  /// Shares a block's region out among its threads.
  void deal(const Outline::Node& node, Region& region, const Nest& nest) const {
    auto hands = static_cast<double>(nest.count(Level::lane));
    for (size_t dim = 0; dim < node.rank; ++dim) {
      Reach& reach = region.dims[dim];
      reach.held = reach.adjacent = std::min<double>(nest.split_of(node.axes[dim].name).unrolled(), reach.in_block);
      reach.lanes = dim + 1 == node.rank ? std::min(32.0, std::ceil(reach.in_block / reach.held)) : 1;
      reach.trips = 1;
      hands *= std::ceil(reach.in_block / reach.held);
    }
    region.held = region.product(&Reach::held);
    region.repeats = std::ceil(hands / threads_);
    region.nest = &nest;
  }

  void stage(size_t at) {
    const Outline::Node& node = outline_.nodes[at];
    Region& region = regions_[at];
    const bool is_looped = !stagings_[at]->loop.empty();
    const double whole = region.product(&Reach::in_block);
    const double box = is_looped ? std::min(region.product(&Reach::in_step), whole) : whole;
    // Boxes of computed tensors take turns in one place.
    const double bytes = box * node.bytes * (is_looped && target_.is_gpu() ? schedule_.depth : 1);
    features_.shared_bytes += node.in_memory ? bytes : std::max(0.0, bytes - largest_computed_);
    if (!node.in_memory) largest_computed_ = std::max(largest_computed_, bytes);

    const double steps = whole / std::max(box, 1.0);
    const double wait = node.in_memory && schedule_.depth == 1 ? timing::memory : 2 * timing::barrier;
    waiting_ = std::max(waiting_, steps * wait);
    features_.stalls = std::max(features_.stalls, (steps - 1) * wait + timing::memory);
    if (node.in_memory) {
      const double copies = schedule_.tma && is_looped ? 0 : steps * std::ceil(box * node.bytes / 16 / threads_);
      features_.work.add({.issued = 5, .logic = 2, .shared = 4, .cached = 4}, copies);
      return;
    }
    deal(node, region, stagings_[at]->nest);
    features_.work.add(access(node, region, false), 1);
    features_.work.add({.issued = 12, .logic = 8}, region.repeats);
  }

  /// Between a block and global memory.
  void move(const Outline::Node& node, const Region& region) {
    double row = node.bytes;
    for (size_t dim = std::min(node.contiguous + 1, node.rank); dim-- > 0;) {
      row *= region.dims[dim].in_block;
      if (region.dims[dim].in_block < node.axes[dim].extent) break;
    }
    const double bytes = region.product(&Reach::in_block) * node.bytes;
    double size = node.bytes;
    for (size_t dim = 0; dim < node.rank; ++dim) size *= node.axes[dim].extent;
    features_.block_bytes += bytes * std::max(1.0, timing::sector_bytes / std::max(row, 1.0));
    features_.memory_bytes += std::min(size, bytes * features_.blocks);
  }

  /// A thread's loads or stores of a region.
  Work access(const Outline::Node& node, const Region& region, bool is_global) const {
    const Reach inner = node.contiguous < node.rank ? region.dims[node.contiguous] : Reach{};
    const double width = std::min({inner.adjacent, inner.held, 16.0 / node.bytes});
    const double count = region.times() * region.held / width;
    const double lanes = std::min(32.0, region.product(&Reach::lanes));
    const double passes = std::max(1.0, lanes * width * node.bytes / timing::line_bytes);
    if (!is_global && schedule_.uses_tensor_cores() && node.bytes == 2) {
      const double matrices = region.times() * region.held / (schedule_.wgmma ? 8 : 2);
      return {.issued = matrices / 4, .shared = matrices};
    }
    if (!is_global) return {.issued = count, .shared = count * passes};
    const double along = std::min(inner.lanes, lanes);
    const double lines = lanes / along * std::min(along, std::ceil(along * inner.adjacent * node.bytes / 128));
    return {.issued = 1.3 * count, .cached = count * std::max({1.3, passes, 0.7 * lines})};
  }

  void compute(const Outline::Node& node, const Region& region) {
    Region all = region;
    double team = 1;
    for (const Outline::Axis& axis : std::span(node.axes).subspan(node.rank)) {
      const Split split = region.nest->split_of(axis.name);
      all.held *= all.dims.emplace_back(reach_of(split, axis.extent, true)).held;
      team += std::log2(split[Level::lane]) + 2 * (split[Level::warp] + split[Level::cluster] - 2);
    }
    const double points = all.held * all.times();
    const double trips = all.times() / region.times();
    if (schedule_.uses_tensor_cores() && node.products > 0) {
      const double width = schedule_.wgmma ? 128 : 16;
      features_.work.add({.issued = 1 / width, .matrix = schedule_.wgmma ? 128.0 : 192.0}, points * node.products);
      features_.statements += all.held * node.products / width;
      team -= 2;
    } else {
      features_.work.add(node.work, points);
      features_.statements += all.held * std::max(node.work.issued, 1.0);
    }
    if (trips > 1) {
      features_.work.add({.issued = 4, .logic = 3}, all.times() / region.nest->unroll);
      features_.latency += all.times() * (timing::shared + timing::branch) / std::sqrt(region.nest->unroll);
    }
    features_.work.add({.issued = 2, .shared = 1}, std::max(team - 1, 0.0) * region.held * region.times());
    if (trips > 1 || (schedule_.uses_tensor_cores() && node.products > 0))
      features_.registers += region.nest == &schedule_.leader ? region.held * std::max(1, node.bytes / 4) : 0;
    for (const Outline::Access& each : node.accesses) read(each, all, node.rank);
  }

  void read(const Outline::Access& each, const Region& reader, size_t rank) {
    Region region{.nest = reader.nest};
    bool is_in_reduction = false;
    for (const Outline::Subscript& subscript : each.subscripts) {
      region.dims.push_back(reach_of(subscript, reader.dims));
      for (const auto& [axis, step] : subscript.steps) is_in_reduction |= axis >= rank && reader.dims[axis].trips > 1;
    }
    region.held = std::min(region.product(&Reach::held), reader.held * each.reads);
    region.repeats = is_in_reduction ? std::max(1.0, reader.times() / region.product(&Reach::trips)) : reader.repeats;

    const Outline::Node& source = outline_.nodes[each.source];
    const bool is_staged = stagings_[each.source] != nullptr;
    if (source.in_memory || is_staged) {
      const Work work = access(source, region, !is_staged);
      if (work.issued > loads_[each.pattern].work.issued)
        loads_[each.pattern] = {work, region.held / (schedule_.uses_tensor_cores() ? 8 : 1)};
      if (!is_staged) waiting_ = std::max(waiting_, (region.times() - 1) * timing::cache / region.nest->unroll);
    }
    Region& needed = regions_[each.source];
    if (needed.nest == nullptr || region.held * region.times() > needed.held * needed.times())
      std::swap(needed, region);
    for (size_t dim = 0; dim < std::min(region.dims.size(), needed.dims.size()); ++dim)
      needed.dims[dim].in_block = std::max(needed.dims[dim].in_block, region.dims[dim].in_block);
  }

  const Outline& outline_;
  const KernelSchedule& schedule_;
  const Target& target_;
  double threads_;
  std::vector<Region> regions_;
  std::vector<const Staging*> stagings_;
  std::vector<Loads> loads_;  // By pattern.
  double largest_computed_ = 0;
  double waiting_ = 0;  // For the slowest of the streams from memory.
  Sketch sketch_;
  Features& features_ = sketch_.features;
};

}  // namespace

Sketch sketch_of(const Outline& outline, const KernelSchedule& schedule, const Target& target) {
  return Sketcher(outline, schedule, target).sketch();
}

}  // namespace ricci
