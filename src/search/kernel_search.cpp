#include "search/kernel_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/hash.h"
#include "base/parallel.h"
#include "lower/lower.h"
#include "ricci/error.h"

namespace ricci {
namespace {

/// The coarse decisions: what is staged in loops or computed there, and which axes span threads.
std::uint64_t structure_of(const KernelSpace& space, const KernelSchedule& schedule) {
  std::uint64_t hash = mix(mix(schedule.one_pass, schedule.tma), mix(schedule.mma, schedule.wgmma));
  for (const Staging& staging : schedule.staged) {
    const TensorId id = space.prepared.find(staging.tensor());
    if (!space.is_minor(id) || !space.in_memory[id]) hash = mix(hash, hash_text(staging.tensor() + " " + staging.loop));
  }
  for (const Split& split : schedule.leader.splits) {
    const int spread = (split[Level::lane] > 1 ? 1 : 0) + (split[Level::cluster] > 1 ? 2 : 0) +
                       (schedule.uses_tensor_cores() ? 4 * split[Level::lane] * split.unrolled() : 0);
    hash += hash_text(split.axis) * spread;
  }
  return hash;
}

std::vector<double> traits_of(const KernelSpace& space, const KernelSchedule& schedule, const Features& features,
                              const Estimate& estimate) {
  std::vector<double> traits;
  const auto add = [&](double weight, double value) { traits.push_back(weight * std::log2(value)); };
  for (const double part : {estimate.arithmetic, estimate.on_chip, estimate.cache, estimate.memory, estimate.latency})
    add(0.7, part / estimate.seconds + 0.15);
  add(0.5, estimate.registers);
  add(0.3, 1 + estimate.spilled);
  add(0.4, estimate.resident_blocks * features.threads);
  add(0.25, features.threads);
  add(0.2, features.blocks + 1);
  add(0.3, features.statements + 100);
  add(0.2, features.shared_bytes + 4096);
  add(0.3, schedule.depth);
  add(0.15, schedule.leader.unroll);
  add(0.3, schedule.min_blocks + 1);
  add(0.2, 1 + schedule.split_edges);
  add(0.3, 1 + schedule.early_loads);
  for (const bool flag :
       {schedule.one_pass, schedule.through_shared, schedule.exclusive, schedule.mma, schedule.wgmma, schedule.tma})
    add(0.5, 1 + flag);
  for (const auto& tensor : space.stageable) {
    const auto staging = std::ranges::find(schedule.staged, space.prepared.graph[tensor.id].name, &Staging::tensor);
    const bool is_staged = staging != schedule.staged.end();
    add(space.is_minor(tensor.id) ? 0.15 : 0.5, 1 + is_staged + (is_staged && staging->innermost >= 0));
  }
  const KernelSchedule bare = space.bare();
  for (const AxisUse& axis : space.axes_of(bare.leader, bare)) {
    const Split split = schedule.leader.split_of(axis.name);
    for (const Level level : levels) add(level == Level::cluster ? 0.35 : 0.2, split[level]);
    add(0.3, 1 + split.align + split.reverse);
    add(0.15, 2 + static_cast<double>(std::ranges::find(schedule.leader.splits, axis.name, &Split::axis) -
                                      schedule.leader.splits.begin()) *
                      axis.is_output);
  }
  return traits;
}

}  // namespace

double KernelSearch::Candidate::seconds() const {
  constexpr double compile_handicap = 1e-5;  // Long code must earn the wait for its compile.
  return measured.value_or(predicted * std::exp(belief.mean) * (1 + compile_handicap * statements));
}

std::optional<KernelSearch::Candidate> KernelSearch::weigh(KernelSchedule schedule) const {
  try {
    const Kernel kernel = lower_kernel(space.prepared, schedule, space.in_memory, space.target, most_operations);
    const auto is_unread = [&](const Staging& staging) {
      return std::ranges::none_of(kernel.buffers, [&](const Buffer& buffer) {
        return buffer.space == Space::shared && buffer.name == staging.tensor();
      });
    };
    if (std::ranges::any_of(schedule.staged, is_unread)) return std::nullopt;
    const Features features = features_of(kernel, space.prepared.graph, space.target);
    const Estimate expected = estimate(features, space.target);
    if (space.target.is_gpu() && features.statements > 1.5 * static_cast<double>(most_operations)) return std::nullopt;
    // A search seeks out the flukes of either model, so the analytic one keeps a say.
    constexpr double trust = 0.75;
    const double together = std::min(expected.resident_blocks, std::ceil(features.blocks / space.target.cores));
    Candidate candidate{{},
                        std::pow(expected.seconds, trust) * std::pow(expected.analytic_seconds, 1 - trust),
                        traits_of(space, schedule, features, expected),
                        structure_of(space, schedule),
                        features.statements,
                        65536 / (kernel.launched_threads() * std::ceil(0.6 * together + 1e-9))};
    candidate.belief = correction_(candidate.traits);
    candidate.schedule = std::move(schedule);
    return candidate;
  } catch (const Error&) {
    return std::nullopt;  // Lowering is the judge of what is legal.
  }
}

void KernelSearch::weigh_all(std::vector<KernelSchedule> schedules) {
  std::vector<std::optional<size_t>*> places;
  std::erase_if(schedules, [&](const KernelSchedule& schedule) {
    const auto [place, added] = known_.try_emplace(to_string(schedule));
    if (added) places.push_back(&place->second);
    census.repeated += added ? 0 : 1;
    return !added;
  });
  std::vector<std::optional<Candidate>> weighed(schedules.size());
  parallel_for(schedules.size(), [&](size_t at) { weighed[at] = weigh(std::move(schedules[at])); });
  for (size_t at = 0; at < weighed.size(); ++at) {
    ++(weighed[at] ? census.weighed : census.illegal);
    if (!weighed[at]) continue;
    const KernelSchedule& schedule = weighed[at]->schedule;
    // Settings that change nothing in the code give the same prediction to the last bit.
    std::uint64_t code = mix(std::bit_cast<std::uint64_t>(weighed[at]->predicted), schedule.min_blocks);
    for (const Split& split : schedule.leader.splits)
      code = split.tile() > 1 ? mix(code, hash_text(split.axis) + split.reverse) : code;
    const auto [twin, is_new] = by_code_.try_emplace(code, candidates_.size());
    *places[at] = twin->second;
    if (is_new) candidates_.push_back(std::move(*weighed[at]));
  }
}

bool KernelSearch::consider(const KernelSchedule& schedule) {
  weigh_all({schedule});
  return known_.at(to_string(schedule)).has_value();
}

std::vector<size_t> KernelSearch::ranking() const {
  std::vector<std::pair<double, size_t>> order;
  for (size_t at = 0; at < candidates_.size(); ++at) order.emplace_back(candidates_[at].seconds(), at);
  std::ranges::sort(order);
  std::unordered_map<std::uint64_t, int> alike;
  for (auto& [seconds, at] : order) seconds *= std::pow(1.05, alike[candidates_[at].structure]++);
  std::ranges::sort(order);
  std::vector<size_t> ranked;
  for (const auto& [seconds, at] : order) ranked.push_back(at);
  return ranked;
}

void KernelSearch::update_beliefs() {
  if (!std::exchange(beliefs_are_stale_, false)) return;
  constexpr double hopeless = 3;
  const double limit = hopeless * std::ranges::min(candidates_, {}, &Candidate::predicted).predicted;
  parallel_for(candidates_.size(), [&](size_t at) {
    Candidate& candidate = candidates_[at];
    if (!candidate.measured && candidate.predicted < limit) candidate.belief = correction_(candidate.traits);
  });
}

std::vector<Scout::Find> KernelSearch::scout(int count,
                                             const std::function<std::optional<Scout::Find>(Scout&, int)>& task) {
  std::vector<std::pair<std::optional<Scout::Find>, Census>> reports(count);
  parallel_for(count, [&](size_t at) {
    Scout scout(space, outline_, static_cast<double>(most_operations), mix(draws_, at));
    reports[at].first = task(scout, static_cast<int>(at));
    reports[at].second = scout.census;
  });
  ++draws_;
  std::vector<Scout::Find> finds;
  for (auto& [find, counts] : reports) {
    census += counts;
    if (find) finds.push_back(std::move(*find));
  }
  return finds;
}

double KernelSearch::survey() {
  if (surveyed_seconds_) return *surveyed_seconds_;
  constexpr int scouts = 6;
  constexpr int steps = 20;
  double least = INFINITY;
  for (Scout::Find& find : scout(scouts, [&](Scout& each, int) { return each.climb(steps); })) {
    least = std::min(least, find.seconds);
    unweighed_.push_back(std::move(find.schedule));
  }
  surveyed_seconds_ = least;
  return least;
}

void KernelSearch::explore(int samples, int neighbours) {
  update_beliefs();
  const std::vector<size_t> beam = ranking();
  const Scout::IsKnown is_known = [&](const KernelSchedule& each) { return known_.contains(to_string(each)); };
  const auto draw = [&](Scout& each, int number) {
    if (number < samples || beam.empty()) return each.climb(each.dice.pick({0, 4, 12, 24, 24}));
    const double width = candidates_.size() < 600 ? 5 : 20;
    const auto place = static_cast<size_t>(-width * std::log1p(-each.dice.uniform()) * each.dice.uniform());
    // A long search can afford to doubt the sketches more.
    const double allowance = candidates_.size() >= 600 && each.dice.chance(0.4) ? 1.5 : 1;
    return each.step_from(candidates_[beam[place % beam.size()]].schedule, allowance, is_known);
  };
  std::vector<KernelSchedule> schedules = std::exchange(unweighed_, {});
  for (Scout::Find& find : scout(samples + neighbours, draw)) schedules.push_back(std::move(find.schedule));
  weigh_all(std::move(schedules));
}

const KernelSearch::Candidate* KernelSearch::best() const {
  const auto rank = [](const Candidate& candidate) {
    return std::pair(!std::isfinite(candidate.measured.value_or(INFINITY)), candidate.seconds());
  };
  return candidates_.empty() ? nullptr : &*std::ranges::min_element(candidates_, {}, rank);
}

std::vector<KernelSchedule> KernelSearch::propose(int count) {
  update_beliefs();
  constexpr double compile_handicap = 1e-5;  // Long code takes the time of several other candidates.
  std::vector<std::pair<double, Candidate*>> hopes;
  for (Candidate& candidate : candidates_) {
    if (!candidate.was_proposed)
      hopes.emplace_back(
          std::log(candidate.seconds()) - 0.7 * candidate.belief.spread + compile_handicap * candidate.statements,
          &candidate);
  }
  // Timing a schedule tells much about its close neighbours, so it takes away their benefit of the doubt.
  const auto discount_around = [&](const Candidate& timed) {
    for (auto& [hope, other] : hopes) {
      hope += 0.7 * other->belief.spread * std::exp(-1.2 * distance(timed.traits, other->traits));
    }
  };
  constexpr size_t shortlist = 1500;
  std::ranges::sort(hopes);
  hopes.resize(std::min(hopes.size(), shortlist));
  for (const Candidate& candidate : candidates_) {
    if (candidate.was_proposed && !candidate.measured) discount_around(candidate);
  }
  std::vector<KernelSchedule> proposals;
  while (std::cmp_less(proposals.size(), count) && !hopes.empty()) {
    const auto chosen = std::ranges::min_element(hopes);
    Candidate& candidate = *chosen->second;
    hopes.erase(chosen);
    candidate.was_proposed = true;
    proposals.push_back(candidate.schedule);
    discount_around(candidate);
  }
  return proposals;
}

double KernelSearch::note_registers(int registers, int spilled_bytes) {
  const Candidate& compiled = *best();
  const double factor =
      (1 + std::min(spilled_bytes / 400.0, 2.0)) * (registers > compiled.tolerable_registers ? 1.12 : 1);
  for (Candidate& other : candidates_)
    other.predicted *= std::pow(factor, std::exp(-distance(compiled.traits, other.traits)));
  return factor;
}

void KernelSearch::observe(const KernelSchedule& schedule, double seconds) {
  if (!consider(schedule)) return;
  Candidate& candidate = candidates_[*known_.at(to_string(schedule))];
  if (!candidate.measured && std::isfinite(seconds)) {
    correction_.add(candidate.traits, std::clamp(std::log(seconds / candidate.predicted), -1.5, 1.5));
    beliefs_are_stale_ = true;
  }
  candidate.was_proposed = true;
  if (!candidate.measured || std::isfinite(seconds)) candidate.measured = seconds;
}

}  // namespace ricci
