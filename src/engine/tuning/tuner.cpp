#include "engine/tuning/tuner.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/warn.h"
#include "engine/executor.h"
#include "engine/known_schedules.h"
#include "engine/tuning/report.h"
#include "engine/tuning/trial_data.h"
#include "engine/tuning/worker.h"
#include "search/search.h"

namespace ricci {
namespace {

constexpr std::size_t most_finalists = 6;

/// Whether the plain schedule, which keeps every reduction in memory and reuses nothing, is cheap enough to run.
bool can_afford_plain(const Problem& problem, double budget_seconds) {
  const Target& target = problem.target;
  const Sizes sizes = typical_sizes(problem.graph.symbols);
  const auto points_of = [&](const std::vector<Index>& axes) {
    double points = 1;
    for (const Index& axis : axes) points *= static_cast<double>(sizes(axis.extent()));
    return points;
  };
  constexpr double cycles_for_a_point = 8;
  const double points_at_once = target.cores * (target.is_gpu() ? target.lanes : 2);
  double cycles = 0;
  double stored_elements = 0;
  for (const Tensor& tensor : problem.graph.tensors) {
    if (!tensor.stage) continue;
    const double outputs = points_of(tensor.stage->axes);
    cycles += cycles_for_a_point * points_of(tensor.stage->reduce_axes) * std::max(1.0, outputs / points_at_once);
    if (!tensor.stage->reduce_axes.empty()) stored_elements += outputs;
  }
  constexpr double most_stored_elements = 1 << 28;
  return cycles / target.clock_hz < budget_seconds / 30 && stored_elements <= most_stored_elements;
}

std::vector<Candidate> first_candidates(const Problem& problem, const std::optional<Schedule>& tuned, double seconds) {
  std::vector<Candidate> first;
  if (can_afford_plain(problem, seconds))
    first.push_back({plain_schedule(problem.graph, problem.target), Candidate::Origin::plain});
  if (const std::optional<Schedule> known = tuned ? tuned : neighbouring_schedule(problem))
    first.push_back({*known, Candidate::Origin::database});
  return first;
}

struct Finalist {
  Candidate candidate;
  double seconds;
};

/// One tuning run.
class Tuner {
 public:
  Tuner(const Problem& problem, const TuneOptions& options)
      : problem_(problem), options_(options), log_(problem), reporter_(problem.graph.name, options) {}

  std::optional<Finalist> run(DLDevice device, Values inputs, Values outputs) {
    const TrialLayout layout = trial_layout(problem_);
    Worker worker(device, layout, [this] { return goes_on(options_.seconds); });
    tuned_ = tuned_schedule(problem_);
    {
      Pipeline pipeline(problem_, first_candidates(problem_, tuned_, options_.seconds), options_.seconds - elapsed());
      fill_trial_data(worker.data(), layout, problem_, inputs, outputs, Queue(device, options_.stream));
      while (goes_on(options_.seconds - seconds_for_the_end()) && !pipeline.is_finished())
        if (std::optional<Candidate> candidate = pipeline.next(trials_.empty())) measure(*candidate, worker, pipeline);
    }
    hold_final(worker);
    if (has_compared_) {
      progress_.best_seconds = finalists_.front().seconds;
      keep(finalists_.front());
    } else if (!first_rejection_.empty()) {
      warn_once(fmt::format("tuning {} found no candidate that passed: {}", problem_.graph.name, first_rejection_));
    } else if (reporter_.update(progress_)) {
      warn_once(fmt::format("tuning {} compared no candidates in {} s: give it longer", problem_.graph.name,
                            options_.seconds));
    }
    progress_.elapsed_seconds = elapsed();
    reporter_.update(progress_, true);
    return has_compared_ ? std::optional(std::move(finalists_.front())) : std::nullopt;
  }

 private:
  [[nodiscard]] double elapsed() const { return seconds_since(start_); }
  [[nodiscard]] double best_seconds() const { return finalists_.empty() ? HUGE_VAL : finalists_.front().seconds; }

  bool goes_on(double deadline) {
    progress_.elapsed_seconds = elapsed();
    return reporter_.update(progress_) && progress_.elapsed_seconds < deadline;
  }

  /// For the final, and for storing its winner.
  [[nodiscard]] double seconds_for_the_end() const {
    constexpr double runs_of_each = 48;
    constexpr double flush_seconds = 80e-6;
    constexpr double fixed_seconds = 0.04;
    const double runs = runs_of_each * static_cast<double>(finalists_.size());
    return std::min(fixed_seconds + runs * (progress_.best_seconds + flush_seconds), 0.1 * options_.seconds);
  }

  void measure(Candidate& candidate, Worker& worker, Pipeline& pipeline) {
    const auto known = trials_.find(candidate.code_hash);
    const bool is_repeat = candidate.failure.empty() && known != trials_.end();
    std::optional<Trial> trial = is_repeat ? known->second : Trial{candidate.failure};
    if (!is_repeat && candidate.failure.empty()) {
      const double limit_seconds = std::max({1.0, options_.seconds / 10, 100 * best_seconds()});
      trial = worker.try_out(candidate.steps, best_seconds(), limit_seconds);
    }
    if (!trial) return;
    log_.add(is_repeat ? "repeat" : "trial", candidate, *trial, elapsed());
    const bool is_plain = candidate.origin == Candidate::Origin::plain;
    if (!is_plain) pipeline.observe(candidate.schedule, trial->kernel_seconds);
    has_tried_tuned_ |= candidate.schedule == tuned_;

    const bool has_passed = trial->rejection.empty();
    if (has_passed || !trials_.empty()) trials_.emplace(candidate.code_hash, *trial);
    if (!has_passed) {
      if (progress_.rejected++ == 0) first_rejection_ = trial->rejection;
      return;
    }
    has_compared_ |= candidate.round > 0;
    if (candidate.origin == Candidate::Origin::model) progress_.first_seconds = trial->seconds();
    if (is_repeat) return;
    ++progress_.measured;
    const auto place = std::ranges::upper_bound(finalists_, trial->seconds(), {}, &Finalist::seconds);
    finalists_.insert(place, {std::move(candidate), trial->seconds()});
    progress_.best_seconds = best_seconds();
    constexpr double close = 1.15;
    while (finalists_.size() > most_finalists || finalists_.back().seconds > close * best_seconds())
      finalists_.pop_back();
  }

  /// The best of many noisy times is partly luck, so the closest are timed again, side by side.
  void hold_final(Worker& worker) {
    const double seconds = 0.7 * (options_.seconds - elapsed());
    const int runs = runs_in_a_turn(best_seconds());
    const double one_turn = 1.3 * runs * best_seconds() * static_cast<double>(finalists_.size());
    if (finalists_.size() < 2 || one_turn > seconds || !goes_on(options_.seconds)) return;
    std::vector<Steps> steps;
    for (const Finalist& finalist : finalists_) steps.push_back(finalist.candidate.steps);
    const std::vector<Trial> trials = worker.race(steps, runs, seconds);
    for (std::size_t at = 0; at < trials.size(); ++at) {
      finalists_[at].seconds = trials[at].seconds();
      log_.add("final", finalists_[at].candidate, trials[at], elapsed());
    }
    std::ranges::sort(finalists_, {}, &Finalist::seconds);
  }

  void keep(const Finalist& winner) const {
    const Draft& draft = *winner.candidate.draft;
    for (std::size_t at = 0; at < draft.sources.size(); ++at)
      cache_kernel(draft.sources[at], problem_.target, *draft.routine.kernels[at]);
    store_tuned_schedule(problem_, winner.candidate.schedule, winner.seconds, tuned_ && !has_tried_tuned_);
  }

  const Problem& problem_;
  const TuneOptions& options_;
  Clock::time_point start_ = Clock::now();
  TrialLog log_;
  Reporter reporter_;
  TuneProgress progress_;
  std::optional<Schedule> tuned_;
  std::unordered_map<std::uint64_t, Trial> trials_;  // By code, from the first that passed.
  std::vector<Finalist> finalists_;                  // The fastest first.
  std::string first_rejection_;
  bool has_compared_ = false;  // One of the search's proposals has passed.
  bool has_tried_tuned_ = false;
};

}  // namespace

Executor tune_problem(Problem problem, DLDevice device, Values inputs, Values outputs, const TuneOptions& options) {
  if (!(options.seconds >= 0) || std::isinf(options.seconds)) fail("cannot tune for {} seconds", options.seconds);
  Queue(device, options.stream).refuse_capture("tune");
  if (std::optional<Finalist> winner = Tuner(problem, options).run(device, inputs, outputs)) {
    Candidate& best = winner->candidate;
    return Executor(
        std::make_shared<Executor::State>(std::move(problem), std::move(best.schedule), best.draft->routine));
  }
  Schedule schedule = schedule_for(problem);
  return make_default_executor(std::move(problem), std::move(schedule));
}

}  // namespace ricci
