#include "lower/legality.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"
#include "lower/build/build_kernel.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

constexpr int most_threads = 1024;
constexpr int largest_cluster = 16;
constexpr int deepest_pipeline = 16;
constexpr int most_unrolled = 256;

void check_nest(const Nest& nest, const std::set<std::string>& axes) {
  if (nest.unroll > most_unrolled) fail("'unroll' can be at most {}", most_unrolled);
  for (const Split& split : nest.splits) {
    if (!axes.contains(split.axis)) fail("it has no axis {}; its axes are {}", split.axis, fmt::join(axes, ", "));
    if (std::ranges::count(nest.splits, split.axis, &Split::axis) > 1)
      fail("axis {} of {} is split twice", split.axis, nest.tensor);
    double tile = 1;
    for (const int factor : split.factors) tile *= factor;
    if (std::ranges::min(split.factors) < 1 || tile > 1 << 30)
      fail("the factors of axis {} must make a tile of 1 to 2^30", split.axis);
  }
}

void check_threads(const KernelSchedule& schedule, const Target& target) {
  const Nest& leader = schedule.leader;
  const std::int64_t threads = schedule.threads();
  const std::int64_t cluster = leader.count(Level::cluster);
  if (cluster > 1 && target.sm < 90) fail("{} has no clusters", target.name);
  if (cluster > largest_cluster) fail("a cluster has {} blocks, and the limit is {}", cluster, largest_cluster);
  if (schedule.depth > deepest_pipeline) fail("'depth' can be at most {}", deepest_pipeline);
  if (!target.is_gpu()) {
    if (leader.count(Level::warp) > 1) fail("{} has no warps", target.name);
    if (threads > target.lanes || !std::has_single_bit(static_cast<std::uint64_t>(threads)))
      fail("its lanes must be a power of two up to {}, not {}", target.lanes, threads);
    return;
  }
  if (threads > most_threads) fail("a block has {} threads, and the limit is {}", threads, most_threads);
  if (schedule.min_blocks > target.max_blocks_per_core ||
      ceil_div(threads, target.lanes) * target.lanes * schedule.min_blocks > target.max_threads_per_core) {
    fail("{} blocks of {} threads do not fit in a multiprocessor", schedule.min_blocks, threads);
  }
}

void check_tensor_cores(const Stage& stage, const KernelSchedule& schedule, const Target& target) {
  if (schedule.tma && (target.sm < 90 || schedule.depth < 2 || schedule.threads() % 32 != 0))
    fail("'tma' needs sm_90 or later, a depth of 2 or more, and whole warps");
  if (!schedule.uses_tensor_cores()) return;
  if (schedule.mma && (schedule.wgmma || target.sm < 80)) fail("'mma' needs sm_80 or later, and rules out 'wgmma'");
  if (schedule.wgmma && (target.sm != 90 || schedule.threads() % 128 != 0))
    fail("'wgmma' needs sm_90, and warps in fours");
  const std::vector<Split>& splits = schedule.leader.splits;
  std::multiset<int> lanes;
  std::multiset<int> output_lanes;
  for (const Split& split : splits) {
    lanes.insert(split[Level::lane]);
    if (std::ranges::contains(stage.axes, split.axis, &Index::name)) output_lanes.insert(split[Level::lane]);
  }
  if (lanes.count(1) + lanes.count(4) + lanes.count(8) < splits.size() || !lanes.contains(4) || !lanes.contains(8) ||
      output_lanes.count(4) > 1 || output_lanes.count(8) > 1) {
    fail("on tensor cores, some axes have 'lane 8', others 'lane 4', and no two axes of a result have the same");
  }
}

void check_followers(const Prepared& prepared, const KernelSchedule& schedule, std::span<const TensorId> written) {
  const Stage& leader = *prepared.graph[written.front()].stage;
  const bool aligns =
      std::ranges::any_of(leader.axes, [&](const Index& axis) { return schedule.leader.split_of(axis.name()).align; });
  const bool blocks_share_points = std::ranges::any_of(schedule.leader.splits, [&](const Split& split) {
    return split[Level::cluster] > 1 && !std::ranges::contains(leader.axes, split.axis, &Index::name);
  });
  bool needs_whole_tile = schedule.through_shared;
  for (const TensorId id : written) {
    const Tensor& tensor = prepared.graph[id];
    if (written.size() > 1 && prepared.facts[id].runs_alone) fail("{} needs a kernel of its own", tensor.name);
    if (std::ranges::count(written, id) > 1) fail("it writes {} twice", tensor.name);
    needs_whole_tile = needs_whole_tile || !follows_pointwise(*tensor.stage, leader);
    for (const Index& axis : leader.axes) {
      const bool may_be_empty = axis.extent().bounds().low < 1 && !std::ranges::contains(tensor.stage->axes, axis);
      if (may_be_empty) fail("{} cannot follow a leader whose axis {} may be empty", tensor.name, axis.name());
    }
  }
  if (needs_whole_tile && (aligns || blocks_share_points))
    fail("'through_shared' and followers of another shape rule out 'align' and reductions over a cluster");
  if (schedule.through_shared && (leader.scatter || prepared.facts[written.front()].in_place))
    fail("a scatter or an update cannot go through shared memory");
}

void check_scatter(const Graph& graph, const Stage& stage, const KernelSchedule& schedule) {
  if (stage.scatter && graph.options.deterministic && !schedule.exclusive)
    fail("a deterministic scatter must be 'exclusive'");
  for (const Index& axis : stage.axes) {
    const Split split = schedule.leader.split_of(axis.name());
    if (schedule.exclusive && may_collide(stage, axis) && split.threads() * split[Level::cluster] > 1) {
      fail("axis {} of an exclusive scatter must stay in one thread", axis.name());
    }
  }
  const bool has_team = std::ranges::any_of(schedule.leader.splits, [&](const Split& split) {
    return split.threads() * split[Level::cluster] > 1 && !std::ranges::contains(stage.axes, split.axis, &Index::name);
  });
  const bool aligns = std::ranges::any_of(schedule.leader.splits, &Split::align);
  if (stage.scatter && schedule.exclusive && (has_team || aligns))
    fail("an exclusive scatter can neither reduce across threads nor align its rows");
}

}  // namespace

int least_registers(const Kernel& kernel) {
  constexpr int besides_results = 32;
  int least = 0;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    if (const auto* product = statement.as<GroupProduct>())
      least = std::max(least, static_cast<int>(product->results.size()) + besides_results);
  });
  return least;
}

void check_built(const Kernel& kernel) {
  // A cluster's barrier waits for the producer to finish, so the producer must not still wait for the body.
  bool has_met = false;
  for (const Statement& outer : kernel.body) {
    bool frees_slots = false;
    const std::span alone(&outer, 1);
    for_each_statement(alone, [&](const Statement& statement) {
      has_met = has_met || (statement.as<Barrier>() != nullptr && statement.as<Barrier>()->cluster);
      frees_slots = frees_slots || statement.as<Arrive>() != nullptr;
    });
    if (has_met && frees_slots)
      fail("with 'tma', the blocks of a cluster can merge their results only after the last loop");
  }

  if (least_registers(kernel) > kernel.registers_at_launch()) {
    fail("'wgmma' needs {} registers for so many columns, and each thread has {}", least_registers(kernel),
         kernel.registers_at_launch());
  }
}

std::vector<TensorId> written_by(const Prepared& prepared, const KernelSchedule& schedule) {
  std::vector<TensorId> written{prepared.find(schedule.leader.tensor)};
  for (const Nest& follower : schedule.followers) written.push_back(prepared.find(follower.tensor));
  return written;
}

std::vector<TensorId> needed_by(const Prepared& prepared, std::span<const TensorId> written,
                                const std::vector<bool>& in_memory) {
  std::set<TensorId> needed(std::from_range, written);
  for (auto id = needed.rbegin(); id != needed.rend(); ++id) {
    if (!in_memory[*id]) needed.insert_range(prepared.facts[*id].producers);
  }
  return {std::from_range, needed};
}

void check_legal(const Prepared& prepared, const KernelSchedule& schedule, const std::vector<bool>& in_memory,
                 const Target& target) {
  const Graph& graph = prepared.graph;
  const std::vector<TensorId> written = written_by(prepared, schedule);
  const std::vector<TensorId> needed = needed_by(prepared, written, in_memory);
  std::set<std::string> axes;
  for (const TensorId id : needed) {
    const bool is_written = std::ranges::contains(written, id);
    if (is_written && in_memory[id]) fail("{} is in memory already", graph[id].name);
    if (in_memory[id]) continue;
    const Facts& facts = prepared.facts[id];
    if (!is_written && facts.runs_alone) fail("{} needs an earlier kernel of its own", graph[id].name);
    for (const Index& axis : facts.axes) axes.insert(axis.name());
  }

  check_nest(schedule.leader, axes);
  for (const Nest& follower : schedule.followers) check_nest(follower, axes);
  for (const Staging& staging : schedule.staged) {
    const TensorId id = prepared.find(staging.nest.tensor);
    if (!std::ranges::binary_search(needed, id)) fail("it stages {}, which it does not read", graph[id].name);
    if (prepared.facts[id].in_place || (prepared.facts[id].runs_alone && !in_memory[id]))
      fail("{} is updated in place, and cannot be staged", graph[id].name);
    if (std::ranges::count(schedule.staged, graph[id].name, &Staging::tensor) > 1)
      fail("it stages {} twice", graph[id].name);
    if (!staging.loop.empty() && !axes.contains(staging.loop))
      fail("it has no axis {}; its axes are {}", staging.loop, fmt::join(axes, ", "));
    check_nest(staging.nest, axes);
  }
  check_threads(schedule, target);
  check_tensor_cores(*graph[written.front()].stage, schedule, target);
  check_followers(prepared, schedule, written);
  check_scatter(graph, *graph[written.front()].stage, schedule);
}

}  // namespace ricci
