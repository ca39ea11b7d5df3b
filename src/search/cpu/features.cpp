#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/hash.h"
#include "base/overloaded.h"
#include "emit/registers.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "search/cpu/caches.h"
#include "search/cpu/core.h"
#include "search/cpu/cpu.h"
#include "search/model/variables.h"

namespace ricci::cpu {
namespace {

/// One run of a block of statements.
struct Tally {
  Demand demand;
  double cycles = 0;
  double statements = 0;  // As the C compiler will see them.
};

class Counter {
 public:
  Counter(const Kernel& kernel, const Graph& graph, const Target& target)
      : kernel_(kernel),
        graph_(graph),
        target_(target),
        variance_(kernel, kernel.threads()),
        lanes_(kernel.thread),
        samples_(kernel.thread),
        ready_(kernel.registers.size()) {
    for (const Symbol& symbol : graph.symbols) replace(symbol.symbol, symbol.typical);
    // Registers are counted in 32-bit words, and narrow kernels keep two of those in one vector.
    const bool is_narrow =
        2 * kernel.threads() <= target.lanes && std::ranges::contains(kernel.registers, DType::float64);
    live_ = live_registers(kernel) / (is_narrow ? 2.0 : 1.0) + 1;
    spilled_share_ = live_ > vector_registers(target) ? 1.1 - vector_registers(target) / live_ : 0;
  }

  Features count() {
    Region region;
    const Tally tally = walk(kernel_.body, region);
    for (const Index& digit : std::views::reverse(grid_)) {
      Region outer{digit.atom()->hash, static_cast<double>(typical(graph_, digit.extent()))};
      outer.inner.push_back(std::move(region));
      region = std::move(outer);
    }
    std::vector<bool> is_prefetched;
    for (BufferId id = 0; id < std::ssize(kernel_.buffers); ++id)
      is_prefetched.push_back(hinted_.contains({id, gathered_.contains(id)}));
    const Misses misses = misses_of(std::move(region), is_prefetched, kernel_, graph_, target_);
    const auto blocks = static_cast<double>(typical(graph_, kernel_.block.extent()));
    const double bytes_per_cycle = target_.memory_bytes_per_second / target_.cores / target_.clock_hz;
    return {.blocks = blocks,
            .threads = kernel_.threads(),
            .shared_bytes = static_cast<double>(kernel_.shared_bytes),
            .registers = live_,
            .statements = tally.statements,
            .work = {.issued = tally.demand.arithmetic_cycles(target_), .cached = tally.demand.access_cycles()},
            .latency = tally.cycles + 2,
            .stalls = misses.awaited / std::max(blocks, 1.0) / bytes_per_cycle,
            .block_bytes = misses.first_level / std::max(blocks, 1.0),
            .memory_bytes = misses.second_level};
  }

 private:
  /// What the accesses of a block that differ only by constants have in common.
  struct Pattern {
    Stream stream;
    LaneValues offsets;
    Demand demand = {};
    std::uint64_t key = 0;  // Of the access that has that demand.
  };

  struct Body {
    Region& region;
    std::vector<Step> steps = {};
    Tally nested = {};
    std::unordered_map<std::uint64_t, Pattern> patterns = {};
    std::unordered_set<std::uint64_t> seen = {};
  };

  void replace(const Index& variable, const Index& value) {
    variables_.insert(variables_.begin(), variable);
    values_.insert(values_.begin(), value);
  }

  /// In terms of the grid's digits, the loops' counters, the lane and data.
  [[nodiscard]] Index plain(const Index& index) const { return substitute(index, variables_, values_); }

  [[nodiscard]] bool uses_data(const Index& index) const {
    return mentions(index, LeafFilter([&](const Atom& leaf) { return data_.contains(leaf.hash); }));
  }

  /// Values that a loop carries cost a load and a store at each step if they spill; others are mostly only read.
  [[nodiscard]] double spill_traffic(const Block& block) const {
    const auto last = std::ranges::find_if(block.rbegin(), block.rend(), [](const Statement& statement) {
      return statement.as<Compute>() == nullptr || statement.as<Compute>()->op != Op::convert;
    });
    const bool is_crowded = 3 * (last - block.rbegin()) > 2 * vector_registers(target_);
    return spilled_share_ * (is_crowded ? 3 : 0.6);
  }

  Tally walk(const Block& block, Region& region) {
    Body body{region};
    body.steps.reserve(block.size());
    for (const Statement& statement : block) body.steps.push_back(step_of(statement, body));
    Tally tally = body.nested;
    const double spills = spill_traffic(block);
    for (Step& step : body.steps) {
      const double arithmetic =
          step.statement->as<Compute>() != nullptr ? std::min(step.demand.instructions(), 1.0) : 0;
      tally.statements += std::min(step.demand.instructions(), 8.0);
      step.demand.add({.loads = 1.2, .stores = 0.35}, arithmetic * spills);
      tally.demand.add(step.demand);
    }
    tally.cycles = cycles_of_repeating(body.steps, ready_, target_);
    for (auto& [key, pattern] : body.patterns) region.streams.push_back(std::move(pattern.stream));
    return tally;
  }

  Step step_of(const Statement& statement, Body& body) {
    return statement.visit(Overloaded{
        [&](const Compute& it) { return step_for(statement, it, kernel_, target_); },
        [&](const Shuffle&) { return Step{&statement, {.vectors = 1.5}, 4}; },
        [&](const IndexValue& it) { return Step{&statement, {.vectors = 1.5, .scalars = cost_of(it.index, body)}, 4}; },
        [&](const Test& it) { return Step{&statement, cost_of(it.guard, body), 4}; },
        [&](const Let& it) { return define(statement, it, body); },
        [&](const LetFromValue& it) {
          data_.insert(it.variable.atom()->hash);
          lanes_.define(it.variable, lanes_(variance_.varies(it.variable) ? kernel_.thread * 37 : 0));
          samples_.define(it.variable, samples_(1));
          return Step{&statement, {.scalars = 1}};
        },
        [&](const Load& it) {
          if (!it.results.empty()) return Step{&statement, access(it, it.results.size(), body), 1};
          hinted_.emplace(it.buffer, uses_data(it.offset));
          return Step{&statement, {.scalars = cost_of(it.offset, body), .loads = 1}};
        },
        [&](const Store& it) { return Step{&statement, store(it, body)}; },
        [&](const For& it) { return Step{&statement, {.scalars = 3}, 0, repeat(it, body)}; },
        [&](const If& it) { return Step{&statement, cost_of(it.guard, body), 0, branch(it, body)}; },
        [&](const auto&) { return Step{&statement}; },
    });
  }

  Step define(const Statement& statement, const Let& let, Body& body) {
    if (mentions(let.value, kernel_.block)) {
      grid_.push_back(let.variable);
      samples_.spread(let.variable, 0, plain(let.variable.extent()));
    } else {
      replace(let.variable, plain(let.value));
    }
    return {&statement, {.scalars = cost_of(let.value, body)}};
  }

  static double cost_of(const Index& index, Body& body) {
    if (index.constant() || !body.seen.insert(index.variable_part().hash()).second) return 0;
    return 1 + 4 * static_cast<double>(
                       std::ranges::count_if(index.terms(), [](const Term& term) { return !term.atom->is_leaf(); }));
  }

  Demand cost_of(const Guard& guard, Body& body) const {
    if (guard.always_holds()) return {};
    const bool is_new = body.seen.insert(guard.hash()).second;
    const double tests = is_new ? static_cast<double>(guard.tests().size()) : 0;
    return variance_.varies(guard) ? Demand{.vectors = 2 * tests, .scalars = tests + 0.5}
                                   : Demand{.scalars = 2 * tests + 3};
  }

  template <typename Kind>
  Demand access(const Kind& it, size_t elements, Body& body) {
    constexpr bool is_store = std::is_same_v<Kind, Store>;
    const Buffer& buffer = kernel_.buffers[it.buffer];
    if (buffer.space == Space::parameter) return {};
    // Rows whose length is a symbol must differ by constants too, to count as one stream.
    const Index offset = graph_.symbols.empty() ? it.offset : plain(it.offset);
    const Index part = offset.variable_part();
    const auto [place, is_new] = body.patterns.try_emplace(mix(part.hash(), 2 * it.buffer + is_store));
    Pattern& pattern = place->second;
    Stream& stream = pattern.stream;
    if (is_new) {
      stream = {.buffer = it.buffer,
                .offset = plain(part),
                .spans = {{kernel_.thread.atom()->hash, kernel_.threads()}},
                .is_store = is_store};
      stream.is_gather = uses_data(stream.offset);
      if (stream.is_gather) gathered_.insert(it.buffer);
      pattern.offsets = lanes_(stream.offset);
    }
    for (size_t element = 0; element < elements; ++element)
      stream.constants.insert(offset.offset() + static_cast<int>(element));

    const int lanes = kernel_.threads();
    const Access kind{std::span(pattern.offsets).first(lanes), static_cast<int>(elements),
                      std::ranges::all_of(stream.offset.terms(),
                                          [&](const Term& term) {
                                            return term.coefficient % lanes == 0 ||
                                                   term.atom->hash == kernel_.thread.atom()->hash;
                                          }) &&
                          offset.offset() % lanes == 0,
                      variance_.varies(it.guard), stream.is_gather};
    const std::uint64_t key = mix(elements, 2 * kind.is_aligned + kind.is_masked);
    if (std::exchange(pattern.key, key) != key)
      pattern.demand = is_store ? demand_of_store(kind) : demand_of_load(kind);
    Demand demand = pattern.demand;
    demand.add(cost_of(it.guard, body));
    if (kind.is_masked) demand.add(demand_of_mask(target_, is_store));
    demand.scalars += cost_of(it.offset, body);
    if (is_16_bit_float(buffer.dtype)) demand.vectors += (is_store ? 7.0 : 2.0) * static_cast<double>(elements);
    return demand;
  }

  Demand store(const Store& it, Body& body) {
    if (reports_fault(it, kernel_)) return {.vectors = 1, .scalars = 2};
    Demand demand = access(it, it.values.size(), body);
    if (it.merge != Reducer::none)
      demand.add({.vectors = 1, .loads = 1, .stalls = it.contended ? 25.0 * kernel_.threads() : 0});
    return demand;
  }

  double repeat(const For& loop, Body& body) {
    const Index begin = plain(loop.begin);
    const LaneValues lengths = samples_(max(plain(loop.end) - begin, 0));
    const double trips = mean_of(lengths);
    // A loop that takes up where its last run left off moves with the loop around it.
    const bool continues =
        !counters_.empty() && mentions(begin, counters_.back()) && mentions(loop.end, counters_.back());
    const Index counter =
        continues ? Index::variable(loop.counter.name() + "'", std::ranges::max(lengths)) : loop.counter;
    samples_.spread(counter, continues ? 0 : begin, continues ? counter.extent() : plain(loop.end));
    const size_t known = variables_.size();
    if (continues) replace(loop.counter, counters_.back() * counter.extent() + counter);

    Region region{counter.atom()->hash, trips};
    counters_.push_back(counter);
    const Tally step = walk(loop.body, region);
    counters_.pop_back();
    variables_.erase(variables_.begin(), variables_.end() - known);
    values_.erase(values_.begin(), values_.end() - known);
    if (trips >= 0.5) body.region.inner.push_back(std::move(region));
    const double copies = std::clamp<double>(loop.unroll, 1, std::max(trips, 1.0));
    body.nested.demand.add(step.demand, trips);
    body.nested.statements += step.statements * copies + 10;
    constexpr double predictable_trips = 64;
    return trips * (step.cycles + 0.6 / copies) +
           (trips > predictable_trips ? 20 : 3 * std::clamp(trips - 1, 0.0, 2.0));
  }

  double branch(const If& it, Body& body) {
    Guard guard;
    for (const Index& test : it.guard.tests()) guard.require(plain(test));
    const double taken = variance_.varies(it.guard) ? 1 : samples_.share_passing(guard);
    double cycles = 0;
    for (const auto& [block, share] : {std::pair(&it.then_block, taken), std::pair(&it.else_block, 1 - taken)}) {
      Region unlikely;
      const Tally arm = walk(*block, share > 0.5 || (share == 0.5 && block == &it.then_block) ? body.region : unlikely);
      body.nested.demand.add(arm.demand, share);
      body.nested.statements += arm.statements;
      cycles += arm.cycles * share;
    }
    return cycles;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Target& target_;
  emitter::Variance variance_;
  Lanes lanes_;
  Lanes samples_;  // Random lanes of random blocks, at random steps.
  std::vector<Index> variables_;
  std::vector<Index> values_;
  std::vector<Index> grid_;
  std::vector<Index> counters_;
  std::unordered_set<std::uint64_t> data_;
  std::vector<double> ready_;
  std::set<std::pair<BufferId, bool>> hinted_;  // With whether data picks the place.
  std::set<BufferId> gathered_;
  double live_ = 0;
  double spilled_share_ = 0;
};

}  // namespace

double rough_seconds(const Features& sketched, const Target& target) {
  const Work& work = sketched.work;
  const double crowding = std::max(1.0, sketched.registers / (vector_registers(target) + 12));
  const double cycles =
      std::max(work.issued / 4, (work.cached + work.shared) / 2) * crowding + sketched.block_bytes / 40;
  const double on_cores = std::ceil(sketched.blocks / target.cores) * cycles / target.clock_hz;
  return std::hypot(on_cores, sketched.memory_bytes / target.memory_bytes_per_second) *
         (1 + sketched.statements / 4000);
}

Features features_of(const Kernel& kernel, const Graph& graph, const Target& target) {
  return Counter(kernel, graph, target).count();
}

}  // namespace ricci::cpu
