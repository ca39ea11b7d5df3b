#include "engine/repertoire.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "engine/known_schedules.h"
#include "graph/edit.h"
#include "lower/lower.h"
#include "ricci/error.h"
#include "search/search.h"

namespace ricci {
namespace {

constexpr std::size_t capacity = 64;
constexpr std::size_t most_predictions = 1024;
/// Beyond this, a family compiles only for a call that nothing serves.
constexpr int most_compiles = 16;
constexpr std::int64_t longest_short = 1 << 10;  ///< Up to here, a reduction's idle threads cost little.
constexpr std::int64_t longest_on_chip = 1 << 15;

bool are_same(const Problem& left, const Problem& right) {
  return left.inputs == right.inputs && left.outputs == right.outputs && left.folds == right.folds &&
         left.limits == right.limits && left.machine == right.machine;
}

std::vector<int> magnitudes_of(const Signature& signature) {
  std::vector<int> magnitudes;
  for (const Spec& input : signature.inputs)
    for (const std::int64_t size : input.shape) magnitudes.push_back(std::bit_width<std::uint64_t>(size));
  return magnitudes;
}

bool are_near(const std::vector<int>& left, const std::vector<int>& right, int reach) {
  return std::ranges::equal(left, right, [&](int first, int second) { return std::abs(first - second) <= reach; });
}

/// How long a size may be for its kernels to gain from a limit. A short reduction then needs no loop, and a row that a
/// result runs along after it was reduced, as in a softmax, stays on chip for that second pass.
std::int64_t longest_to_limit(const Graph& graph, const Index& size) {
  std::vector<bool> needs_reduction;
  for (const Tensor& tensor : graph.tensors) {
    const auto needs = [&](TensorId producer) -> bool { return needs_reduction[producer]; };
    needs_reduction.push_back(tensor.stage && (std::ranges::contains(extents_of(tensor.stage->reduce_axes), size) ||
                                               std::ranges::any_of(producers_of(*tensor.stage), needs)));
  }
  std::int64_t longest = 0;
  for (const Argument& argument : graph.arguments) {
    if (!argument.result || !needs_reduction[*argument.result]) continue;
    longest = std::max(longest, std::ranges::contains(argument.shape, size) ? longest_on_chip : longest_short);
  }
  return longest;
}

SizeLimits limits_for(const Graph& graph) {
  SizeLimits limits;
  std::vector<std::int64_t> values;
  for (const Symbol& symbol : graph.symbols) {
    std::int64_t& limit = values.emplace_back(symbol.typical);
    if (symbol.is_stride || symbol.typical > longest_to_limit(graph, symbol.symbol)) continue;
    for (limit = 16; limit < symbol.typical;) limit *= limit < longest_short ? 4 : 2;
    limits[symbol.symbol.atom()->name] = limit;
  }
  const Sizes longest(graph.symbols, {}, values);
  const auto holds = [&](const Assumption& assumption) { return longest(assumption.test) >= 0; };
  return std::ranges::all_of(graph.assumptions, holds) ? limits : SizeLimits();
}

std::optional<Sizes> sizes_in(const Problem& problem, const Signature& signature) try {
  return Fit(problem, signature).sizes;
} catch (const Error&) {
  return std::nullopt;
}

std::optional<Problem> problem_that_serves(const std::shared_ptr<const Definition>& definition, const Signature& layout,
                                           const Signature& call) try {
  Problem problem(definition, layout);
  static_cast<void>(Fit(problem, call));
  return problem;
} catch (const Error&) {
  return std::nullopt;
}

double predicted_at(const Problem& problem, const Schedule& schedule, const Sizes& sizes) {
  Graph resized = problem.graph;
  for (Symbol& symbol : resized.symbols) symbol.typical = sizes(symbol.symbol);
  return predicted_seconds(lower(problem.graph, schedule, problem.target), resized);
}

}  // namespace

Executor Repertoire::executor_for(const std::shared_ptr<const Definition>& definition, const Signature& signature) {
  Problem exact(definition, signature);
  if (const auto known = entry_for(exact); known != entries_.end()) return use(known);

  Family& family = family_of(signature);
  const Signature general = family.history.generalize(signature);
  std::optional<Schedule> schedule = tuned_schedule(exact);
  if (!schedule) {
    if (const std::optional<Executor> executor = tuned_general_executor(exact, signature, family)) return *executor;
    if (const std::optional<Executor> executor = general_executor(exact, signature, general, family)) return *executor;
    schedule = modelled_schedule(exact);
  }
  return compile(std::move(exact), std::move(*schedule), family);
}

std::optional<Executor> Repertoire::tuned_general_executor(const Problem& exact, const Signature& signature,
                                                           Family& family) {
  for (Signature& layout : tuned_dynamic_layouts(exact)) {
    layout.device = signature.device;
    if (signature.outputs.empty()) layout.outputs.clear();
    std::optional<Problem> problem = problem_that_serves(exact.definition, layout, signature);
    std::optional<Schedule> schedule = problem ? tuned_schedule(*problem) : std::nullopt;
    if (!schedule) continue;
    const auto known = entry_for(*problem);
    const bool is_compiled = known != entries_.end() && known->executor.state().schedule == *schedule;
    return is_compiled ? use(known) : compile(std::move(*problem), std::move(*schedule), family);
  }
  return std::nullopt;
}

std::optional<Executor> Repertoire::general_executor(const Problem& exact, const Signature& signature,
                                                     Signature general, Family& family) {
  const std::optional<Choice> best = best_that_fits(signature, exact);
  const bool varies = general.inputs != signature.inputs;
  // One compile is kept back until there is a kernel for whatever sizes may come.
  const int compiles_left = most_compiles - family.compiles - (family.has_unlimited ? 0 : 1);
  if (best && (!varies || compiles_left <= 0)) return use(best->entry);
  if (!varies) return std::nullopt;

  const Graph unlimited = Problem(exact.definition, general).graph;
  if (unlimited.symbols.empty()) return std::nullopt;  // The sizes that vary are 0 this time.
  if (compiles_left > 0) general.limits = limits_for(unlimited);
  const Search here{magnitudes_of(signature), general.limits};
  const auto is_near = [&](const Search& other) {
    // Where several sizes vary, there are too many magnitudes to search at each.
    return here.limits == other.limits &&
           are_near(here.magnitudes, other.magnitudes, unlimited.symbols.size() > 1 ? 1 : 0);
  };
  if (best && std::ranges::any_of(family.searched, is_near)) return use(best->entry);
  if (family.searched.size() < most_predictions) family.searched.push_back(here);

  Problem problem(exact.definition, general);
  Schedule schedule = schedule_for(problem);
  // The fewer compiles are left, the more one must promise, so that small gains do not use them up.
  if (best &&
      best->seconds < (1 + 0.5 / compiles_left) * predicted_at(problem, schedule, Fit(problem, signature).sizes))
    return use(best->entry);
  family.has_unlimited |= general.limits.empty();
  return compile(std::move(problem), std::move(schedule), family);
}

std::optional<Repertoire::Choice> Repertoire::best_that_fits(const Signature& signature, const Problem& exact) {
  const Magnitudes here = magnitudes_of(signature);
  std::optional<Choice> best;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const Executor::State& executor = entry->executor.state();
    if (executor.problem.graph.symbols.empty() || executor.problem.machine != exact.machine) continue;
    const auto known = entry->predicted_seconds.find(here);
    const bool is_known = known != entry->predicted_seconds.end();
    if (is_known && best && known->second >= best->seconds) continue;
    const std::optional<Sizes> sizes = sizes_in(executor.problem, signature);
    if (!sizes) continue;
    const double seconds = is_known ? known->second : predicted_at(executor.problem, executor.schedule, *sizes);
    if (entry->predicted_seconds.size() == most_predictions) entry->predicted_seconds.clear();
    entry->predicted_seconds.emplace(here, seconds);
    if (!best || seconds < best->seconds) best = {entry, seconds};
  }
  return best;
}

Repertoire::Family& Repertoire::family_of(const Signature& signature) {
  const auto known =
      std::ranges::find_if(families_, [&](const Family& family) { return family.history.is_about(signature); });
  if (known != families_.end()) return *known;
  if (families_.size() == capacity) families_.pop_back();
  return families_.emplace_front(Family{SizeHistory(signature)});
}

std::list<Repertoire::Entry>::iterator Repertoire::entry_for(const Problem& problem) {
  return std::ranges::find_if(entries_,
                              [&](const Entry& entry) { return are_same(entry.executor.state().problem, problem); });
}

Executor Repertoire::use(std::list<Entry>::iterator entry) {
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->executor;
}

Executor Repertoire::compile(Problem problem, Schedule schedule, Family& family) {
  adopt(make_default_executor(std::move(problem), std::move(schedule)));
  ++compile_count_;
  ++family.compiles;
  return entries_.front().executor;
}

void Repertoire::adopt(Executor executor) {
  if (const auto known = entry_for(executor.state().problem); known != entries_.end()) entries_.erase(known);
  entries_.push_front({std::move(executor)});
  if (entries_.size() > capacity) entries_.pop_back();
}

}  // namespace ricci
