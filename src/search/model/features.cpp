#include "search/model/features.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <utility>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "lower/lanes.h"
#include "lower/passes/statements.h"
#include "search/cpu/cpu.h"
#include "search/model/instructions.h"
#include "search/model/traffic.h"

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

/// What all the accesses with one variable part have in common.
struct AccessKind {
  double passes;
  double latency;
  double sectors;
  Stream* stream;
};

class Counter {
 public:
  Counter(const Kernel& kernel, const Graph& graph, const Target& target)
      : kernel_(kernel),
        graph_(graph),
        target_(target),
        lanes_(kernel.thread),
        samples_(kernel.thread),
        ready_(kernel.registers.size()),
        sources_(kernel.registers.size()) {
    for (const Symbol& symbol : graph.symbols) {
      symbols_.push_back(symbol.symbol);
      typical_sizes_.emplace_back(symbol.typical);
    }
    samples_.spread(kernel.block, 0, fixed(kernel.block.extent()));
    samples_.spread(kernel.thread, 0, kernel.threads());
    spans_[kernel.thread.atom()->hash] = kernel.threads();
  }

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
    add_traffic(kernel_, graph_, target_, streams_, grid_, features);
    return features;
  }

 private:
  Index fixed(const Index& index) const {
    return symbols_.empty() ? index : substitute(index, symbols_, typical_sizes_);
  }

  double chance_of(const Guard& guard) const {
    Guard typical;
    for (const Index& test : guard.tests()) typical.require(fixed(test));
    return samples_.share_passing(typical);
  }

  bool differs_between_lanes(const Index& index) const {
    const LaneValues values = lanes_(fixed(index));
    return std::ranges::count(values, values.front()) < warp_size;
  }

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
      if (!counters_.empty() && !mentions(*term.atom, [&](const Atom& leaf) { return changing_.contains(leaf.hash); }))
        continue;
      tally.work.add({.issued = 1, .logic = 0.5}, term.atom->is_leaf() ? 1.5 : 4);
    }
  }

  void count_guard(const Guard& guard, Tally& tally) {
    for (const Index& test : guard.tests()) {
      count_index(test, tally);
      if (tests_.insert(mix(test.hash(), counters_.size())).second) tally.work.add({.issued = 1, .logic = 1}, 1);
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
    const Index value = fixed(let.value);
    count_index(value, tally);
    lanes_.define(let.variable, lanes_(value));
    if (mentions(value, kernel_.block))
      samples_.spread(let.variable, 0, fixed(let.variable.extent()));
    else
      samples_.define(let.variable, samples_(value));
    if (!mentions(value, kernel_.block) &&
        mentions(value, LeafFilter([&](const Atom& leaf) { return per_thread_.contains(leaf.hash); })))
      per_thread_.insert(let.variable.atom()->hash);
    double span = 1;
    for_each_leaf(value, [&](const Atom& leaf) {
      span *= spans_.contains(leaf.hash) ? spans_[leaf.hash] : 1;
      if (changing_.contains(leaf.hash)) changing_.insert(let.variable.atom()->hash);
    });
    spans_[let.variable.atom()->hash] = std::min(span, static_cast<double>(typical(graph_, let.variable.extent())));
    if (mentions(value, kernel_.block) && std::ranges::count(grid_, let.variable) == 0)
      grid_.push_back(let.variable);
    else if (!counters_.empty() && mentions(value, counters_.back().first))
      aliases_.insert(let.variable.atom()->hash);
  }

  /// Data differs between lanes that read it from different places.
  void count(const LetFromValue& let, const Statement& /*statement*/, Tally& /*tally*/) {
    const std::int64_t range =
        let.variable.bounds().high == 1 ? 1 : std::min(let.variable.bounds().high + 1, std::int64_t{1} << 20);
    LaneValues values = sources_[let.value] != nullptr ? lanes_(fixed(*sources_[let.value])) : lanes_(kernel_.thread);
    for (std::int64_t& value : values) value = static_cast<std::int64_t>(mix(value, 1) % range);
    lanes_.define(let.variable, values);
    samples_.define(
        let.variable,
        samples_(range == 1 && kernel_.registers[let.value] == DType::boolean && sources_[let.value] != nullptr ? 1
                                                                                                                : 0));
    from_data_[let.variable.atom()->hash] = ready_[let.value];
    changing_.insert(let.variable.atom()->hash);
  }

  const AccessKind& kind_of(BufferId id, const Index& offset, int elements, bool is_store) {
    const Index part = offset.variable_part();
    const auto [known, added] = kinds_.try_emplace(mix(mix(mix(part.hash(), id), 2 * elements + is_store), visits_));
    AccessKind& kind = known->second;
    if (!added) return kind;
    const Buffer& buffer = kernel_.buffers[id];
    const int bytes = bytes_of(buffer.dtype);
    LaneValues addresses = lanes_(fixed(part));
    for (std::int64_t& address : addresses) address *= bytes;
    kind.passes = passes_for(addresses, elements * bytes, buffer.space);
    kind.latency = timing::shared;
    if (buffer.space != Space::global) return kind;

    kind.sectors = pieces_touched(addresses, timing::sector_bytes);
    Stream& stream =
        *(kind.stream = &streams_.emplace_back(Stream{
              .buffer = id, .offset = fixed(part), .elements = elements, .share = share_, .is_store = is_store}));
    // A store that leaves part of a sector alone takes the cache several times as long.
    const double filled =
        1.0 * pieces_touched(addresses, elements * bytes) * elements * bytes / (kind.sectors * timing::sector_bytes);
    if (is_store) stream.cost = 1 + 4 * (1 - filled);
    double advance = counters_.empty() ? timing::line_bytes : 0;
    for (const auto& [coefficient, atom] : stream.offset.terms()) {
      if (mentions(*atom, [&](const Atom& leaf) { return changing_.contains(leaf.hash); }))
        advance += std::abs(static_cast<double>(coefficient)) * bytes;
    }
    for_each_leaf(stream.offset, [&](const Atom& leaf) {
      if (spans_.contains(leaf.hash)) stream.spans[leaf.hash] = spans_[leaf.hash];
      if (from_data_.contains(leaf.hash)) stream.ranges[leaf.hash] = static_cast<double>(leaf.bounds.high) + 1;
      stream.is_gather = !stream.ranges.empty();
    });
    const bool has_alias =
        mentions(stream.offset, LeafFilter([&](const Atom& leaf) { return aliases_.contains(leaf.hash); }));
    for (const auto& [counter, trips] : counters_)
      stream.repeats *= has_alias || mentions(stream.offset, counter) ? 1 : trips;
    kind.latency = timing::shared + std::min(1.0, advance / timing::sector_bytes) * miss_latency(buffer);
    return kind;
  }

  /// Once the first wave of blocks has run, a tensor that is much smaller than the kernel's largest is in the cache.
  double miss_latency(const Buffer& buffer) const {
    double largest = 0;
    for (const Buffer& other : kernel_.buffers) largest = std::max(largest, bytes_in(graph_, other));
    const double waves =
        static_cast<double>(typical(graph_, kernel_.block.extent())) * kernel_.threads() / (1024.0 * target_.cores);
    return timing::cache + (timing::memory - timing::cache) *
                               std::clamp(std::max(bytes_in(graph_, buffer) / largest, 1 / waves), 0.0, 1.0);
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
    const AccessKind& kind = kind_of(buffer, offset, static_cast<int>(elements), is_store);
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
        known = std::max(known, from_data_.contains(leaf.hash) ? from_data_[leaf.hash] : 0);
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
    const bool reports = kernel_.buffers[store.buffer].size == 1 && store.contended && store.merge == Reducer::none;
    if (reports) {
      tally.work.add({.issued = 1}, 1);
      return;
    }
    count_access(store.buffer, store.offset, store.guard, store.values.size(), true, tally);
    events_.merges += store.merge != Reducer::none ? runs_ : 0;
    count_conversion(store.buffer, store.values.size(), 0.5, tally);
    if (store.merge != Reducer::none)
      kind_of(store.buffer, store.offset, static_cast<int>(store.values.size()), true).stream->cost = 2;
    flow(statement, 1);
  }

  void count(const AsyncCopy& copy, const Statement& /*statement*/, Tally& tally) {
    copy_latency_ = count_access(copy.source, copy.source_offset, copy.guard, copy.elements, false, tally);
    kind_of(copy.source, copy.source_offset, copy.elements, false).stream->bypasses_cache =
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
    LaneValues rows = lanes_(load.offset.variable_part());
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
    double bytes = bytes_of(kernel_.buffers[map.buffer].dtype);
    for (size_t dim = 0; dim < point.size(); ++dim) {
      const Index within = Index::variable("box" + std::to_string(dim), map.box[dim]);
      bytes *= spans_[within.atom()->hash] = map.box[dim];
      point[dim] = point[dim] + within;
    }
    const Index offset = fixed(dot(point, map.strides));
    Stream& stream = *kind_of(map.buffer, offset, 1, false).stream;
    stream.constants.insert(offset.offset());
    constexpr double least_row_bytes = 100;  // The engine takes as long over a shorter row.
    bytes *= std::max(1.0, least_row_bytes / (map.box.back() * bytes_of(kernel_.buffers[map.buffer].dtype)));
    stream.requested += bytes * runs_ * target_.lanes / kernel_.threads();
    stream.bypasses_cache = true;
    events_.boxes += runs_;
    // Neighbouring multiprocessors share some of these requests, but a row that straddles two lines makes two.
    const std::int64_t pitch =
        map.strides.size() > 1 ? fixed(map.strides.rbegin()[1]).offset() * bytes_of(kernel_.buffers[map.buffer].dtype)
                               : 0;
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
    const LaneValues lengths = samples_(max(fixed(loop.end - loop.begin), 0));
    const double trips =
        static_cast<double>(std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0})) / warp_size;
    if (trips > 2) imbalance_ = std::max(imbalance_, static_cast<double>(std::ranges::max(lengths)) / trips - 1);
    samples_.spread(loop.counter, fixed(loop.begin), fixed(loop.end));
    // A loop that takes up where its last run left off makes one long loop with the one around it.
    const bool continues = !counters_.empty() && mentions(loop.begin, counters_.back().first);
    const double outer_trips = continues ? std::exchange(counters_.back().second, 1) : 1;
    spans_[loop.counter.atom()->hash] = trips * outer_trips;
    counters_.emplace_back(loop.counter, trips * outer_trips);
    const auto outer = std::tuple(std::exchange(changing_, {loop.counter.atom()->hash}),
                                  std::exchange(runs_, runs_ * trips), std::exchange(steps_ahead_, 1), is_pipelined_);
    is_pipelined_ =
        !loop.body.empty() && loop.body.front().defines_variable() && std::ranges::any_of(loop.body, is_fill);
    ++visits_;
    const Events before = events_;
    const Tally step = walk(loop.body);
    ++visits_;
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
    wait(trips * (latency + timing::branch / copies) +
         (is_pipelined_ && (kernel_.producer.empty() || counters_.size() == 1) ? timing::memory : 0));
    stalls_ +=
        is_pipelined_ && (kernel_.producer.empty() || counters_.size() == 1) ? std::get<1>(outer) * timing::memory : 0;
    unmet_ = 0;
    tally.work.add(step.work, trips);
    tally.extra += step.extra * trips;
    tally.work.add({.issued = 3, .logic = 2}, trips / copies);
    tally.statements += step.statements * copies;
    counters_.pop_back();
    if (continues) counters_.back().second = outer_trips;
    std::tie(changing_, runs_, steps_ahead_, is_pipelined_) = outer;
  }

  static bool is_fill(const Statement& statement) {
    const auto* branch = statement.as<If>();
    return branch != nullptr && branch->then_block.size() > 1 && branch->then_block[1].defines_variable();
  }

  void count(const If& branch, const Statement& statement, Tally& tally) {
    count_guard(branch.guard, tally);
    events_.branches += runs_;
    const LeafFilter is_per_thread = [&](const Atom& leaf) { return per_thread_.contains(leaf.hash); };
    const bool is_by_thread =
        std::ranges::all_of(branch.guard.tests(), [&](const Index& test) { return mentions(test, is_per_thread); });
    // So few samples can miss the one warp that does the work.
    const double chance = std::max(chance_of(branch.guard), is_by_thread ? 1.0 / 64 : 0);
    const bool diverges =
        std::ranges::any_of(branch.guard.tests(), [&](const Index& test) { return differs_between_lanes(test); });
    const bool outer = std::exchange(is_prefetching_, is_prefetching_ || (is_pipelined_ && is_fill(statement)));
    for (const auto& [block, taken] :
         {std::pair(&branch.then_block, chance), std::pair(&branch.else_block, 1 - chance)}) {
      const double by_warps = std::min(1.0, taken * (diverges && taken < 0.5 ? 4 : 1) + 0.01);
      const auto before = std::pair(std::exchange(runs_, runs_ * by_warps),
                                    std::exchange(share_, share_ * (diverges || !counters_.empty() ? 1 : taken)));
      visits_ += block->size() > 8 ? 1 : 0;
      const Tally arm = walk(*block);
      tally.work.add(arm.work, by_warps);
      tally.statements += arm.statements;
      // A block waits for its slowest warp.
      const double by_any = is_by_thread && taken > 0 && block == &branch.then_block ? 1 : by_warps;
      tally.extra += by_any * arm.extra + (by_any - by_warps) * arm.work.issued;
      if (arm.latency > timing::shared) wait(arm.latency * by_any);
      std::tie(runs_, share_) = before;
    }
    is_prefetching_ = outer;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Target& target_;
  std::vector<Index> symbols_;
  std::vector<Index> typical_sizes_;
  Lanes lanes_;    // The first warp, at the first step of every loop.
  Lanes samples_;  // Random threads of random blocks, at random steps.

  std::vector<std::pair<Index, double>> counters_;  // The open loops, with their trips.
  std::set<std::uint64_t> changing_;                // Variables that the innermost of them changes.
  std::set<std::uint64_t> aliases_;                 // Variables that stand for a counter.
  std::set<std::uint64_t> per_thread_{kernel_.thread.atom()->hash};
  std::vector<Index> grid_;
  Spans spans_;
  double runs_ = 1;
  double share_ = 1;
  std::uint64_t visits_ = 0;  // Tells apart the copies of a body.

  std::set<std::uint64_t> seen_;
  std::set<std::uint64_t> tests_;
  size_t most_addresses_ = 0;
  std::unordered_map<std::uint64_t, AccessKind> kinds_;
  std::deque<Stream> streams_;

  std::vector<double> ready_;
  std::vector<const Index*> sources_;  // The address from which each register's value last came.
  std::unordered_map<std::uint64_t, double> from_data_;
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

Features features_of(const Kernel& kernel, const Graph& graph, const Target& target) {
  return target.is_gpu() ? Counter(kernel, graph, target).count() : cpu::features_of(kernel, graph, target);
}

}  // namespace ricci
