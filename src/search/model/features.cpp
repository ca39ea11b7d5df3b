#include "search/model/features.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "lower/passes/statements.h"
#include "search/cpu/cpu.h"
#include "search/model/accesses.h"
#include "search/model/instructions.h"

namespace ricci {
namespace {

/// One run of a block of statements.
struct Tally {
  Work work;
  double latency = 0;
  double waiting = 0;  // The part of the latency that copies of an unrolled loop spend side by side.
  double statements = 0;
  double extra = 0;  // Instructions of the busiest warp, beyond the typical one's.
};

class Counter {
 public:
  Counter(const Kernel& kernel, const Graph& graph, const Target& target)
      : kernel_(kernel),
        graph_(graph),
        target_(target),
        variables_(kernel, graph),
        accesses_(kernel, graph, target, variables_),
        ready_(kernel.registers.size()),
        sources_(kernel.registers.size()) {}

  Features count() {
    const Tally tally = walk(kernel_.body);
    const double stalls = stalls_;
    walk(kernel_.producer);
    Features features{.blocks = static_cast<double>(typical(graph_, kernel_.block.extent())),
                      .threads = kernel_.threads(),
                      .cluster_size = kernel_.cluster_size,
                      .min_blocks = kernel_.min_blocks_per_core,
                      .registers_at_launch = kernel_.registers_at_launch(),
                      .shared_bytes = static_cast<double>(kernel_.shared_bytes),
                      .statements = tally.statements,
                      .work = tally.work,
                      .longest = tally.work.issued + tally.extra,
                      .latency = tally.latency};
    features.stalls = stalls;
    features.imbalance = imbalance_;
    features.events = events_;
    features.events.bytes_per_load /= events_.loads + events_.copies + 0.01;
    features.events.addresses = static_cast<double>(most_addresses_);
    features.producer_threads = kernel_.producer_threads;
    features.body_registers = kernel_.body_registers;
    features.registers = live_registers(kernel_) + std::min(static_cast<double>(most_addresses_), 20.0);
    add_traffic(kernel_, graph_, target_, accesses_.streams(), variables_.grid(), features);
    return features;
  }

 private:
  /// Values flow as fast as their operands come, except that branches, loops and barriers wait for all before them.
  Tally walk(const Block& block) {
    Tally tally;
    auto outer = std::exchange(seen_, {});
    const double outer_start = std::exchange(start_, clock_);
    const double began = clock_;
    const double waited = std::exchange(waited_, 0);
    for (const Statement& statement : block) {
      tally.statements += 1;
      statement.visit([&](const auto& each) { this->count(each, statement, tally); });
    }
    tally.latency += clock_ - began;
    tally.waiting = std::exchange(waited_, waited);
    most_addresses_ = std::max(most_addresses_, seen_.size());
    std::tie(seen_, start_, clock_) = std::tuple(std::move(outer), outer_start, began);
    for (const Statement& statement : block) for_each_result(statement, [&](Register each) { ready_[each] = began; });
    return tally;
  }

  void flow(const Statement& statement, double latency) {
    double ready = start_;
    for_each_operand(statement, [&](Register each) { ready = std::max(ready, ready_[each]); });
    for_each_result(statement, [&](Register each) { ready_[each] = ready + latency; });
    clock_ = std::max(clock_, ready + latency);
  }

  void wait(double cycles) { start_ = clock_ += cycles; }

  /// Index arithmetic is paid once in a block for each variable part.
  void count_index(const Index& index, Tally& tally) {
    if (index.constant() || !seen_.insert(index.variable_part().hash()).second) return;
    for (const Term& term : index.terms()) {
      // What does not change in the innermost loop is hoisted.
      if (variables_.open_loops() > 0 && !variables_.changes(*term.atom)) continue;
      tally.work.add({.issued = 1, .logic = 0.5}, term.atom->is_leaf() ? 1.5 : 4);
    }
  }

  void count_guard(const Guard& guard, Tally& tally) {
    for (const Index& test : guard.tests()) {
      count_index(test, tally);
      if (tests_.insert(mix(test.hash(), variables_.open_loops())).second) tally.work.add({.issued = 1, .logic = 1}, 1);
    }
  }

  void count(const Compute& compute, const Statement& statement, Tally& tally) {
    const Instruction instruction =
        instruction_for(compute.op, kernel_.registers[compute.result], kernel_.registers[compute.operands.back()]);
    tally.work.add(instruction.work, 1);
    if (instruction.work.issued == 0) tally.statements -= 1;
    for (const Register operand : compute.operands)
      sources_[compute.result] = sources_[operand] != nullptr ? sources_[operand] : sources_[compute.result];
    flow(statement, instruction.latency);
  }

  void count(const Constant& constant, const Statement& /*statement*/, Tally& /*tally*/) {
    ready_[constant.result] = 0;
  }

  void count(const IndexValue& value, const Statement& statement, Tally& tally) {
    count_index(value.index, tally);
    tally.work.add({.issued = 1, .logic = 1}, 1);
    flow(statement, timing::arithmetic);
  }

  void count(const Test& test, const Statement& statement, Tally& tally) {
    count_guard(test.guard, tally);
    flow(statement, timing::arithmetic);
  }

  void count(const Let& let, const Statement& /*statement*/, Tally& tally) {
    count_index(variables_.fixed(let.value), tally);
    variables_.define(let);
  }

  void count(const LetFromValue& let, const Statement& /*statement*/, Tally& /*tally*/) {
    variables_.define(let, sources_[let.value]);
    known_at_[let.variable.atom()->hash] = ready_[let.value];
  }

  void note_access(const AccessKind& kind, BufferId buffer, const Guard& guard, size_t elements, bool is_store) {
    events_.guards += guard.always_holds() ? 0 : runs_;
    if (kind.stream == nullptr) {
      events_.shared_accesses += runs_;
      return;
    }
    (is_store ? events_.stores : events_.loads) += runs_;
    (is_store ? events_.store_passes : events_.load_passes) += runs_ * kind.passes;
    events_.gathers += kind.stream->is_gather ? runs_ : 0;
    if (!is_store)
      events_.bytes_per_load += runs_ * static_cast<double>(elements) * bytes_of(kernel_.buffers[buffer].dtype);
  }

  double count_access(BufferId buffer, const Index& offset, const Guard& guard, size_t elements, bool is_store,
                      Tally& tally) {
    if (kernel_.buffers[buffer].space == Space::parameter) return 0;
    const AccessKind& kind = accesses_.kind_of(buffer, offset, static_cast<int>(elements), is_store);
    count_index(offset, tally);
    count_guard(guard, tally);
    tally.work.issued += 1;
    (kind.stream != nullptr ? tally.work.cached : tally.work.shared) += kind.passes;
    note_access(kind, buffer, guard, elements, is_store);
    if (kind.stream == nullptr) return kind.latency;
    kind.stream->constants.insert(offset.offset());
    kind.stream->requested += kind.sectors * timing::sector_bytes * runs_;
    double known = start_;
    if (kind.stream->is_gather)
      for_each_leaf(offset, [&](const Atom& leaf) {
        known = std::max(known, known_at_.contains(leaf.hash) ? known_at_[leaf.hash] : 0);
      });
    return known - start_ + kind.latency;
  }

  void count_conversion(BufferId buffer, size_t elements, double each, Tally& tally) {
    if (is_16_bit_float(kernel_.buffers[buffer].dtype))
      tally.work.add({.issued = 1, .logic = 0.6}, each * static_cast<double>(elements));
  }

  void count(const Load& load, const Statement& statement, Tally& tally) {
    const double latency =
        count_access(load.buffer, load.offset, load.guard, load.results.size() * (load.packed ? 2 : 1), false, tally) +
        (load.cluster_rank ? timing::cache : 0);
    count_conversion(load.buffer, load.results.size(), load.packed ? 0 : 1, tally);
    if (load.cluster_rank) tally.work.shared += 3 * static_cast<double>(load.results.size());
    for (const Register each : load.results) sources_[each] = &load.offset;
    flow(statement, is_prefetching_ ? 0 : latency);
    if (is_prefetching_) return;
    waited_ = std::max(waited_, latency);
    if (kernel_.buffers[load.buffer].space != Space::global) return;
    unmet_ = std::max(unmet_, latency);
    // The compiler keeps only so many loads in flight.
    constexpr double registers_in_flight = 96;
    tally.latency += (latency - timing::shared) *
                     static_cast<double>(load.results.size() * bytes_of(kernel_.buffers[load.buffer].dtype)) / 4 /
                     registers_in_flight;
  }

  void count(const Store& store, const Statement& statement, Tally& tally) {
    if (reports_fault(store, kernel_)) {
      tally.work.add({.issued = 1}, 1);
      return;
    }
    count_access(store.buffer, store.offset, store.guard, store.values.size(), true, tally);
    events_.merges += store.merge != Reducer::none ? runs_ : 0;
    count_conversion(store.buffer, store.values.size(), 0.5, tally);
    if (store.merge != Reducer::none)
      accesses_.kind_of(store.buffer, store.offset, static_cast<int>(store.values.size()), true).stream->cost = 2;
    flow(statement, 1);
  }

  void count(const AsyncCopy& copy, const Statement& /*statement*/, Tally& tally) {
    copy_latency_ = count_access(copy.source, copy.source_offset, copy.guard, copy.elements, false, tally);
    accesses_.kind_of(copy.source, copy.source_offset, copy.elements, false).stream->bypasses_cache =
        copy.elements * bytes_of(kernel_.buffers[copy.source].dtype) == 16;
    count_access(copy.target, copy.target_offset, {}, copy.elements, true, tally);
    events_.copies += runs_;
    events_.loads -= runs_;
  }

  void count(const Shuffle& /*shuffle*/, const Statement& statement, Tally& tally) {
    tally.work.add({.issued = 1, .shared = 1}, 1);
    events_.shuffles += runs_;
    flow(statement, timing::shared);
  }

  void count(const Barrier& barrier, const Statement& /*statement*/, Tally& tally) {
    tally.work.add({.issued = 1, .barriers = 1}, 1);
    stalls_ += runs_ * std::exchange(unmet_, 0);
    events_.cluster_barriers += barrier.cluster ? runs_ : 0;
    wait(barrier.cluster ? 2 * timing::cache : timing::barrier);
  }

  void count(const Pack& /*pack*/, const Statement& statement, Tally& tally) {
    tally.work.add({.issued = 1, .logic = 1}, 1);
    flow(statement, timing::arithmetic);
  }

  void count(const LoadMatrices& load, const Statement& statement, Tally& tally) {
    count_index(load.offset, tally);
    LaneValues rows = variables_.in_first_warp(load.offset.variable_part());
    for (size_t lane = 0; lane < rows.size(); ++lane)
      rows[lane] = 2 * rows[lane % 8] + 4096 * static_cast<std::int64_t>(lane / 8);
    const double passes = kernel_.buffers[load.buffer].swizzle > 0 ? 1 : shared_passes(rows, 16) / 4.0;
    tally.work.add({.issued = 1, .shared = passes * static_cast<double>(load.results.size())}, 1);
    flow(statement, timing::shared);
  }

  void count(const WarpProduct& /*product*/, const Statement& statement, Tally& tally) {
    const double slowdown = target_.sm == 90 ? 1.5 : 1;  // Only four warps together reach its full rate.
    tally.work.add({.issued = 1, .matrix = 16 * 8 * 16 * slowdown}, 1);
    flow(statement, timing::shared);
  }

  void count(const GroupProduct& product, const Statement& /*statement*/, Tally& tally) {
    const double columns = 2.0 * static_cast<double>(product.results.size());
    for (const GroupProduct::Step& step : product.steps)
      tally.work.add(
          {.issued = 2, .matrix = 16 * 16 * std::max(columns, 32.0), .shared = columns / 16 + (step.a ? 4 : 0)}, 1);
    tally.statements += static_cast<double>(product.steps.size()) * 3;
    events_.products += runs_;
    events_.product_columns = std::max(events_.product_columns, columns);
    wait(4 * timing::shared);
  }

  /// The producer's work is not the body's, but its bytes count.
  void count(const TensorCopy& copy, const Statement& /*statement*/, Tally& /*tally*/) {
    const TensorMap& map = kernel_.tensor_maps[copy.map];
    std::vector<Index> point = copy.corner;
    const int element_bytes = bytes_of(kernel_.buffers[map.buffer].dtype);
    double bytes = element_bytes;
    for (size_t dim = 0; dim < point.size(); ++dim) {
      point[dim] = point[dim] + variables_.sweep("box" + std::to_string(dim), map.box[dim]);
      bytes *= map.box[dim];
    }
    const Index offset = variables_.fixed(dot(point, map.strides));
    Stream& stream = *accesses_.kind_of(map.buffer, offset, 1, false).stream;
    stream.constants.insert(offset.offset());
    constexpr double least_row_bytes = 100;  // The engine takes as long over a shorter row.
    bytes *= std::max(1.0, least_row_bytes / (map.box.back() * element_bytes));
    stream.requested += bytes * runs_ * target_.lanes / kernel_.threads();
    stream.bypasses_cache = true;
    events_.boxes += runs_;
    // Neighbouring multiprocessors share some of these requests, but a row that straddles two lines makes two.
    const std::int64_t pitch =
        map.strides.size() > 1 ? variables_.fixed(map.strides.rbegin()[1]).offset() * element_bytes : 0;
    stream.cost = pitch % timing::sector_bytes != 0 ? 1.5 : 0.8;
  }

  static void count(const Arrive& /*arrive*/, const Statement& /*statement*/, Tally& tally) { tally.work.issued += 3; }

  void count(const AwaitPhase& await, const Statement& /*statement*/, Tally& tally) {
    tally.work.add({.issued = 4, .barriers = 1}, 1);
    steps_ahead_ = static_cast<int>(await.signal.bounds().high - await.signal.bounds().low);
    is_pipelined_ = true;
    wait(timing::barrier);
  }

  static void count(const CommitCopies& /*commit*/, const Statement& /*statement*/, Tally& tally) {
    tally.work.issued += 1;
  }

  void count(const AwaitCopies& await, const Statement& /*statement*/, Tally& /*tally*/) {
    if (is_pipelined_) {
      steps_ahead_ = await.pending + 1;
    } else {
      unmet_ = copy_latency_;
      wait(copy_latency_);
    }
  }

  void count(const For& loop, const Statement& /*statement*/, Tally& tally) {
    const auto [trips, most_trips] = variables_.enter(loop);
    if (trips > 2) imbalance_ = std::max(imbalance_, most_trips / trips - 1);
    const auto outer = std::tuple(std::exchange(runs_, runs_ * trips), std::exchange(steps_ahead_, 1), is_pipelined_);
    is_pipelined_ =
        !loop.body.empty() && loop.body.front().defines_variable() && std::ranges::any_of(loop.body, is_fill);
    accesses_.start_afresh();
    const Events before = events_;
    const Tally step = walk(loop.body);
    accesses_.start_afresh();
    const double copies = std::clamp<double>(loop.unroll, 1, std::max(trips, 1.0));
    if (events_.steps == before.steps && runs_ * step.work.issued > hottest_) {
      hottest_ = runs_ * step.work.issued;
      events_.hot_statements = step.statements * copies;
      events_.hot_trips = trips / copies;
      events_.hot_loads = (events_.loads - before.loads) / runs_ * copies;
    }
    events_.steps += runs_ / copies;
    if (is_pipelined_) events_.steps_ahead = std::max<double>(events_.steps_ahead, steps_ahead_);
    double latency = step.latency -
                     (step.work.barriers > 0 ? 0 : step.waiting * (1 - 1 / std::sqrt(copies * std::min(copies, 2.0))));
    if (is_pipelined_) latency = std::max(latency, timing::memory / steps_ahead_ - step.work.issued * timing::issue);
    // A producer runs ahead of an inner loop; any other pipeline must fill first.
    const double filling =
        is_pipelined_ && (kernel_.producer.empty() || variables_.open_loops() == 1) ? timing::memory : 0;
    wait(trips * (latency + timing::branch / copies) + filling);
    stalls_ += std::get<0>(outer) * filling;
    unmet_ = 0;
    tally.work.add(step.work, trips);
    tally.extra += step.extra * trips;
    tally.work.add({.issued = 3, .logic = 2}, trips / copies);
    tally.statements += step.statements * copies;
    variables_.leave();
    std::tie(runs_, steps_ahead_, is_pipelined_) = outer;
  }

  static bool is_fill(const Statement& statement) {
    const auto* branch = statement.as<If>();
    return branch != nullptr && branch->then_block.size() > 1 && branch->then_block[1].defines_variable();
  }

  void count(const If& branch, const Statement& statement, Tally& tally) {
    count_guard(branch.guard, tally);
    events_.branches += runs_;
    const bool is_by_thread =
        std::ranges::all_of(branch.guard.tests(), [&](const Index& test) { return variables_.follows_thread(test); });
    // So few samples can miss the one warp that does the work.
    const double chance = std::max(variables_.chance_of(branch.guard), is_by_thread ? 1.0 / 64 : 0);
    const bool diverges = std::ranges::any_of(
        branch.guard.tests(), [&](const Index& test) { return variables_.differs_between_lanes(test); });
    const bool outer = std::exchange(is_prefetching_, is_prefetching_ || (is_pipelined_ && is_fill(statement)));
    for (const auto& [block, taken] :
         {std::pair(&branch.then_block, chance), std::pair(&branch.else_block, 1 - chance)}) {
      const double by_warps = std::min(1.0, taken * (diverges && taken < 0.5 ? 4 : 1) + 0.01);
      const auto before = std::pair(
          std::exchange(runs_, runs_ * by_warps),
          std::exchange(accesses_.share, accesses_.share * (diverges || variables_.open_loops() > 0 ? 1 : taken)));
      if (block->size() > 8) accesses_.start_afresh();
      const Tally arm = walk(*block);
      tally.work.add(arm.work, by_warps);
      tally.statements += arm.statements;
      // A block waits for its slowest warp.
      const double by_any = is_by_thread && taken > 0 && block == &branch.then_block ? 1 : by_warps;
      tally.extra += by_any * arm.extra + (by_any - by_warps) * arm.work.issued;
      if (arm.latency > timing::shared) wait(arm.latency * by_any);
      std::tie(runs_, accesses_.share) = before;
    }
    is_prefetching_ = outer;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Target& target_;
  Variables variables_;
  Accesses accesses_;

  double runs_ = 1;  // Of the statement at hand, in a typical thread.
  std::set<std::uint64_t> seen_;
  std::set<std::uint64_t> tests_;
  size_t most_addresses_ = 0;

  std::vector<double> ready_;
  std::vector<const Index*> sources_;                   // The address from which each register's value last came.
  std::unordered_map<std::uint64_t, double> known_at_;  // By variable that comes from data.
  Events events_;
  double hottest_ = 0;
  double clock_ = 0;
  double start_ = 0;
  double waited_ = 0;
  double unmet_ = 0;  // The longest wait for memory since the last barrier.
  double stalls_ = 0;
  double imbalance_ = 0;
  double copy_latency_ = 0;
  int steps_ahead_ = 1;
  bool is_pipelined_ = false;
  bool is_prefetching_ = false;
};

}  // namespace

void Work::add(const Work& more, double times) {
  for (const auto field : {&Work::issued, &Work::logic, &Work::special, &Work::doubles, &Work::matrix, &Work::shared,
                           &Work::cached, &Work::barriers}) {
    this->*field += more.*field * times;
  }
}

bool reports_fault(const Store& store, const Kernel& kernel) {
  return kernel.buffers[store.buffer].size == 1 && store.contended && store.merge == Reducer::none;
}

Features features_of(const Kernel& kernel, const Graph& graph, const Target& target) {
  return target.is_gpu() ? Counter(kernel, graph, target).count() : cpu::features_of(kernel, graph, target);
}

}  // namespace ricci
