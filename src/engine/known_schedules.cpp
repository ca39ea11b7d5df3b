#include "engine/known_schedules.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <string_view>
#include <thread>

#include "base/error.h"
#include "base/warn.h"
#include "engine/database.h"
#include "engine/layout.h"
#include "engine/routine.h"
#include "lower/lower.h"
#include "lower/schedule_names.h"
#include "runtime/binary_cache.h"
#include "runtime/file.h"
#include "runtime/nvrtc.h"
#include "search/search.h"

namespace ricci {
namespace {

const std::string& build_stamp() {
  static const std::string stamp = stamp_of(own_file());
  return stamp;
}

/// The stamp is taken as the code loads, for its file may be rebuilt while it runs.
[[maybe_unused]] const bool is_stamped = !build_stamp().empty();

/// A target that was named, as opposed to found, stands for any machine of its kind.
bool is_for(const StoredResult& result, const Problem& problem) {
  return result.device == problem.machine || result.device.starts_with(problem.machine + ",");
}

/// Throws if it does not fit.
Schedule schedule_in(const StoredResult& result, const Problem& problem) {
  Schedule schedule = with_names(parse_schedule(result.choice), problem.graph);
  static_cast<void>(lower(problem.graph, schedule, problem.target));
  return schedule;
}

/// The sum of the logarithms of the ratios of two texts' numbers. Infinite if they differ in anything else.
double distance(std::string_view left, std::string_view right) {
  double sum = 0;
  while (!left.empty() && !right.empty()) {
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    const std::size_t left_digits = std::from_chars(left.begin(), left.end(), first).ptr - left.begin();
    const std::size_t right_digits = std::from_chars(right.begin(), right.end(), second).ptr - right.begin();
    if ((left_digits == 0 || right_digits == 0) && left.front() != right.front()) return HUGE_VAL;
    sum += std::abs(std::log1p(static_cast<double>(first)) - std::log1p(static_cast<double>(second)));
    left.remove_prefix(std::max<std::size_t>(left_digits, 1));
    right.remove_prefix(std::max<std::size_t>(right_digits, 1));
  }
  return left == right ? sum : HUGE_VAL;
}

/// Reads the arguments back from a `Problem::layout`. It has fewer if one cannot be read.
std::vector<Spec> specs_in(const std::string& layout) {
  const std::string list = layout.substr(0, layout.find(';')) + ", ";
  std::vector<Spec> specs;
  for (std::size_t begin = 0; begin < list.size();) {
    const std::size_t end = std::min(list.find(", ", begin), list.find(" -> ", begin));
    if (std::optional<Spec> spec = parse_spec(list.substr(begin, end - begin))) specs.push_back(std::move(*spec));
    begin = list.find(' ', end + 1) + 1;
  }
  return specs;
}

}  // namespace

std::vector<Signature> tuned_dynamic_layouts(const Problem& problem) {
  const std::vector<Spec> arguments = problem.arguments();
  std::multimap<double, Signature> by_distance;
  for (const StoredResult& result : find_results(problem.definition->canonical_text())) {
    if (!is_for(result, problem) || !result.arguments.contains("dynamic")) continue;
    const std::vector<Spec> specs = specs_in(result.arguments);
    if (specs.size() != arguments.size()) continue;
    double far = 0;
    for (std::size_t at = 0; at < specs.size(); ++at)
      far += distance(to_string(Spec{specs[at].shape}), to_string(Spec{arguments[at].shape}));
    const auto first_result = specs.begin() + std::ssize(problem.inputs);
    by_distance.emplace(far, Signature{{specs.begin(), first_result}, {first_result, specs.end()}});
  }
  std::vector<Signature> layouts;
  for (auto& [far, layout] : by_distance) layouts.push_back(std::move(layout));
  return layouts;
}

std::optional<Schedule> tuned_schedule(const Problem& problem) {
  for (const StoredResult& result : find_results(problem.definition->canonical_text(), problem.layout())) {
    if (!is_for(result, problem)) continue;
    try {
      return schedule_in(result, problem);
    } catch (const Error& error) {
      warn_once(fmt::format("the tuned schedule of {} for {} is stale, so tune it again: {}", problem.graph.name,
                            result.arguments, error.what()));
    }
  }
  return std::nullopt;
}

std::optional<Schedule> neighbouring_schedule(const Problem& problem) {
  const std::string layout = problem.layout();
  const auto distance_of = [&](const StoredResult& result) { return distance(result.arguments, layout); };
  std::vector<StoredResult> results = find_results(problem.definition->canonical_text());
  std::erase_if(results, [&](const StoredResult& result) {
    return !is_for(result, problem) || std::isinf(distance_of(result)) || result.arguments == layout;
  });
  std::ranges::sort(results, {}, distance_of);
  constexpr std::size_t most_tries = 4;
  for (const StoredResult& result : std::span(results).first(std::min(results.size(), most_tries))) {
    try {
      return schedule_in(result, problem);
    } catch (const Error&) {
      continue;  // It was tuned for other sizes.
    }
  }
  return std::nullopt;
}

void store_tuned_schedule(const Problem& problem, const Schedule& schedule, double seconds, bool keep_faster) {
  const Def& def = problem.definition->def;
  const std::string text = to_string(without_names(schedule, problem.graph));
  store_result({{def.name, problem.layout(), problem.machine, text, seconds}, problem.definition->canonical_text()},
               keep_faster);
}

Schedule modelled_schedule(const Problem& problem) {
  const Target& target = problem.target;
  const std::string key = fmt::format("schedule\n{}\n{} {} {} {}\n{}\n{}", build_stamp(), problem.machine, target.cores,
                                      target.l1_bytes, target.l2_bytes, problem.layout(), problem.definition->text());
  if (const auto parts = load_cached(key)) return parse_schedule(parts->at(0));
  const std::jthread warming = target.is_gpu() ? std::jthread(warm_up_nvrtc, target.sm) : std::jthread();
  // What this compiles goes to the binary cache, where the caller will find it.
  const Inspector inspect = [&](const Schedule& schedule) {
    std::vector<Compiled> reports;
    for (const SharedKernel& kernel : compile_routine(lower(problem.graph, schedule, target)).kernels)
      reports.push_back({kernel->usage().registers, kernel->usage().spilled_bytes});
    return reports;
  };
  Schedule schedule = choose_schedule(problem.graph, target, target.is_gpu() ? inspect : nullptr);
  const std::string text = to_string(schedule);
  store_cached(key, {&text, 1});
  return schedule;
}

Schedule schedule_for(const Problem& problem, const std::string& text) {
  if (!text.empty()) {
    const Schedule given = parse_schedule(text);
    return given.partial ? complete_schedule(problem.graph, given, problem.target) : given;
  }
  std::optional<Schedule> tuned = tuned_schedule(problem);
  return tuned ? std::move(*tuned) : modelled_schedule(problem);
}

}  // namespace ricci
