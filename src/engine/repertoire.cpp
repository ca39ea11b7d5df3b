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
constexpr int most_compiles = 15;

bool are_same(const Problem& left, const Problem& right) {
  return left.inputs == right.inputs && left.outputs == right.outputs && left.folds == right.folds &&
         left.limits == right.limits && left.machine == right.machine;
}

std::vector<int> magnitudes_of(const Signature& signature) {
  std::vector<int> magnitudes;
  for (const Spec& input : signature.inputs)
    for (const std::int64_t size : input.shape)
      magnitudes.push_back(static_cast<int>(std::bit_width<std::uint64_t>(size)));
  return magnitudes;
}

bool are_near(const std::vector<int>& left, const std::vector<int>& right, int reach) {
  return std::ranges::equal(left, right, [&](int first, int second) { return std::abs(first - second) <= reach; });
}

/// Whether a result runs along this size, and needs a reduction along it first: as a softmax does with its rows.
bool is_passed_over_twice(const Graph& graph, const Index& size) {
  std::vector<bool> needs_reduction;
  for (const Tensor& tensor : graph.tensors) {
    const auto needs = [&](TensorId producer) -> bool { return needs_reduction[producer]; };
    needs_reduction.push_back(tensor.stage && (std::ranges::count(extents_of(tensor.stage->reduce_axes), size) > 0 ||
                                               std::ranges::any_of(producers_of(*tensor.stage), needs)));
  }
  return std::ranges::any_of(graph.arguments, [&](const Argument& argument) {
    return argument.result && needs_reduction[*argument.result] && std::ranges::count(argument.shape, size) > 0;
  });
}

/// A row stays on chip for its second pass only if the kernel knows how long it can be.
SizeLimits row_limits(const Graph& graph) {
  constexpr std::int64_t longest_on_chip = 1 << 15;
  constexpr std::int64_t longest_cheap = 1 << 10;  // Up to here, idle threads cost little.
  SizeLimits limits;
  std::vector<std::int64_t> values;
  for (const Symbol& symbol : graph.symbols) {
    std::int64_t& limit = values.emplace_back(symbol.typical);
    if (symbol.is_stride || symbol.typical > longest_on_chip || !is_passed_over_twice(graph, symbol.symbol)) continue;
    for (limit = 16; limit < symbol.typical;) limit *= limit < longest_cheap ? 4 : 2;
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
                                                     const Signature& general, Family& family) {
  const std::optional<Choice> best = best_that_fits(signature, exact);
  const Magnitudes here = magnitudes_of(signature);
  // Where several sizes vary, there are too many magnitudes to search at each.
  const int reach = best && best->entry->executor.state().problem.graph.symbols.size() > 1 ? 1 : 0;
  const auto is_near = [&](const Magnitudes& other) { return are_near(here, other, reach); };
  const bool varies = general.inputs != signature.inputs;
  if (best && (!varies || family.compiles >= most_compiles || std::ranges::any_of(family.searched, is_near)))
    return use(best->entry);
  if (!varies) return std::nullopt;

  Problem problem(exact.definition, general);
  if (problem.graph.symbols.empty()) return std::nullopt;  // The sizes that vary are 0 this time.
  if (family.searched.size() < most_predictions) family.searched.push_back(here);
  if (family.compiles < most_compiles) {  // The last one must serve whatever comes.
    Signature limited = general;
    limited.limits = row_limits(problem.graph);
    problem = Problem(exact.definition, limited);
  }
  Schedule schedule = schedule_for(problem);
  // The later a compile, the more it must promise: the earlier ones must not use up the allowance for small gains.
  const double least_gain = 1 + 0.0012 * family.compiles * family.compiles;
  if (best && least_gain * predicted_at(problem, schedule, Fit(problem, signature).sizes) > best->seconds)
    return use(best->entry);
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
