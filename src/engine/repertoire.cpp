#include "engine/repertoire.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "engine/known_schedules.h"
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
         left.machine == right.machine;
}

std::vector<int> magnitudes_of(const Signature& signature) {
  std::vector<int> magnitudes;
  for (const Spec& input : signature.inputs)
    for (const std::int64_t size : input.shape)
      magnitudes.push_back(static_cast<int>(std::bit_width<std::uint64_t>(size)));
  return magnitudes;
}

bool are_near(const std::vector<int>& left, const std::vector<int>& right) {
  return std::ranges::equal(left, right, [](int first, int second) { return std::abs(first - second) <= 1; });
}

std::optional<Sizes> sizes_in(const Problem& problem, const Signature& signature) try {
  return Fit(problem, signature).sizes;
} catch (const Error&) {
  return std::nullopt;
}

double predicted_at(const Executor::State& executor, const Sizes& sizes) {
  Graph resized = executor.problem.graph;
  for (Symbol& symbol : resized.symbols) symbol.typical = sizes(symbol.symbol);
  return predicted_seconds(executor.plan(), resized);
}

}  // namespace

Executor Repertoire::executor_for(const std::shared_ptr<const Definition>& definition, const Signature& signature) {
  Problem exact(definition, signature);
  const auto is_exact = [&](const Entry& entry) { return are_same(entry.executor.state().problem, exact); };
  if (const auto known = std::ranges::find_if(entries_, is_exact); known != entries_.end()) return use(known);

  Family& family = family_of(signature);
  const Signature general = family.history.generalize(signature);
  std::optional<Schedule> schedule = tuned_schedule(exact);
  if (!schedule) {
    if (const std::optional<Executor> executor = general_executor(exact, signature, general, family)) return *executor;
    schedule = modelled_schedule(exact);
  }
  return compile(std::move(exact), std::move(*schedule), family);
}

std::optional<Executor> Repertoire::general_executor(const Problem& exact, const Signature& signature,
                                                     const Signature& general, Family& family) {
  const std::optional<Choice> best = best_that_fits(signature, exact);
  const Magnitudes here = magnitudes_of(signature);
  const auto is_near = [&](const Magnitudes& other) { return are_near(here, other); };
  const bool varies = general.inputs != signature.inputs;
  if (best && (!varies || family.compiles >= most_compiles || std::ranges::any_of(family.searched, is_near)))
    return use(best->entry);
  if (!varies) return std::nullopt;

  Problem problem(exact.definition, general);
  if (problem.graph.symbols.empty()) return std::nullopt;  // The sizes that vary are 0 this time.
  if (family.searched.size() < most_predictions) family.searched.push_back(here);
  Schedule schedule = schedule_for(problem);
  // The later a compile, the more it must promise: the earlier ones must not use up the allowance for small gains.
  const double least_gain = 1 + 0.035 * family.compiles;
  if (best && least_gain * predicted_seconds(problem.graph, schedule, problem.target) > best->seconds)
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
    const double seconds = is_known ? known->second : predicted_at(executor, *sizes);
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
  entries_.remove_if(
      [&](const Entry& entry) { return are_same(entry.executor.state().problem, executor.state().problem); });
  entries_.push_front({std::move(executor)});
  if (entries_.size() > capacity) entries_.pop_back();
}

}  // namespace ricci
