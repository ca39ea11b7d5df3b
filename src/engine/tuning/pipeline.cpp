#include "engine/tuning/pipeline.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "base/hash.h"
#include "base/parallel.h"
#include "engine/tuning/compilers.h"
#include "lower/lower.h"
#include "search/search.h"

namespace ricci {
namespace {

/// The search gets about this many chances to learn from what was measured.
constexpr int planned_rounds = 8;
/// More would compile faster than one device can measure.
constexpr int most_threads = 48;

/// A proposal can take long to notice that it was cancelled, so tuning leaves such threads behind.
/// They must be gone before the libraries that they use shut down.
class Stragglers {
 public:
  static void start(std::function<void()> work) {
    static Stragglers all;
    std::atomic<int>* running = all.of_this_process();
    ++*running;
    std::thread([running, work = std::move(work)]() mutable {
      std::exchange(work, nullptr)();
      --*running;
    }).detach();
  }

  Stragglers() = default;
  Stragglers(const Stragglers&) = delete;
  Stragglers& operator=(const Stragglers&) = delete;
  ~Stragglers() {
    while (process_ == getpid() && running_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  std::atomic<int>* of_this_process() {
    if (process_.exchange(getpid()) != getpid()) running_ = 0;
    return &running_;
  }

  std::atomic<pid_t> process_ = getpid();
  std::atomic<int> running_ = 0;
};

}  // namespace

struct Pipeline::State {
  Graph graph;
  Target target;
  double seconds;
  Clock::time_point start = Clock::now();
  int threads = std::min(thread_count(), most_threads);
  std::stop_source stop = {};
  KernelMemo memo = {};

  std::mutex mutex = {};
  std::condition_variable changed = {};
  std::deque<Candidate> waiting = {};
  std::map<int, Candidate> ready = {};  // By the order in which they were proposed.
  std::vector<std::pair<Schedule, std::vector<double>>> observations = {};
  std::exception_ptr failure = nullptr;
  int begun = 0;
  int built = 0;
  int delivered = 0;
  double build_seconds = 0;  // Of all that were built.
  bool is_proposing = false;
  bool has_stopped_proposing = false;
  bool is_timing_on_cpu = false;

  [[nodiscard]] double seconds_left() const { return seconds - seconds_since(start); }
  [[nodiscard]] double seconds_to_build() const { return built == 0 ? 0 : build_seconds / built; }
  /// How many candidates all the threads build in this time. The first few are the quickest, and say little.
  [[nodiscard]] double built_in(double time) const { return built < threads ? 0 : threads * time / seconds_to_build(); }
  [[nodiscard]] bool has_work() const { return !waiting.empty() || !has_stopped_proposing; }

  /// Compiling pauses when measuring falls behind. On a CPU the two take turns.
  [[nodiscard]] bool may_build() const {
    const int backlog = target.is_gpu() ? 8 * threads : 3 * threads;
    return !waiting.empty() && !is_timing_on_cpu && std::ssize(ready) < backlog;
  }

  /// As late as leaves no core idle, so that the search knows the most.
  [[nodiscard]] bool should_propose(double seconds_to_propose) const {
    if (!target.is_gpu()) return waiting.empty() && delivered == begun && !is_timing_on_cpu;
    // Proposing takes about half the cores from compiling.
    return static_cast<double>(waiting.size()) <= built_in(seconds_to_propose / 2) + threads / 4.0;
  }

  [[nodiscard]] bool may_deliver(bool in_order) const {
    if (ready.empty() || (in_order && ready.begin()->first != delivered)) return false;
    return target.is_gpu() || (begun == built && !is_proposing);
  }

  void build(Candidate& candidate, CandidateCompiler& compiler) try {
    Clock::time_point began = Clock::now();
    candidate.draft = std::make_shared<Draft>(lower(graph, candidate.schedule, target));
    candidate.lower_seconds = seconds_since(std::exchange(began, Clock::now()));
    memo.compile(*candidate.draft, compiler);
    candidate.compile_seconds = seconds_since(began);
    candidate.steps = candidate.draft->routine.steps_for(typical_sizes(graph.symbols));
    for (std::size_t at = 0; at < candidate.steps.list.size(); ++at) {
      const std::uint64_t kernel = mix(hash_text(candidate.draft->sources[at].text), candidate.steps.list[at].grid);
      candidate.code_hash = mix(candidate.code_hash, kernel);
    }
  } catch (const std::exception& error) {
    candidate.failure = error.what();
  }

  void keep_building() {
    // On Linux this lowers the calling thread alone, so that timing and proposing need not queue for a core.
    [[maybe_unused]] const int priority = nice(target.is_gpu() ? 2 : 0);
    CandidateCompiler compiler(target, stop.get_token());
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return stop.stop_requested() || may_build() || !has_work(); });
      if (stop.stop_requested() || !has_work()) return;
      Candidate candidate = std::move(waiting.front());
      waiting.pop_front();
      const int number = begun++;
      changed.notify_all();
      lock.unlock();
      const Clock::time_point began = Clock::now();
      build(candidate, compiler);
      lock.lock();
      build_seconds += seconds_since(began);
      ++built;
      ready.emplace(number, std::move(candidate));
      changed.notify_all();
    }
  }

  void keep_proposing(const std::vector<Schedule>& starts) {
    Explorer explorer(graph, target, starts);
    double seconds_to_propose = 0;
    std::unique_lock lock(mutex);
    for (int round = 1;; ++round) {
      is_proposing = false;
      changed.notify_all();
      const double expected = seconds_to_propose / (round <= 3 ? 3 : 1);  // The first two also survey the space.
      changed.wait(lock, [&] { return stop.stop_requested() || round == 1 || should_propose(expected); });
      if (stop.stop_requested() || seconds_left() < expected + seconds_to_build() / 2) return;
      const int count = std::max(2 * threads, static_cast<int>(std::min(built_in(seconds / planned_rounds), 1000.0)));
      const auto news = std::exchange(observations, {});
      is_proposing = true;
      lock.unlock();
      const Clock::time_point began = Clock::now();
      for (const auto& [schedule, kernel_seconds] : news) explorer.observe(schedule, kernel_seconds);
      std::vector<Schedule> proposals = explorer.propose(count);
      seconds_to_propose = seconds_since(began);
      lock.lock();
      if (proposals.empty()) return;
      for (Schedule& schedule : proposals) {
        const auto origin =
            round == 1 && &schedule == proposals.data() ? Candidate::Origin::model : Candidate::Origin::search;
        waiting.push_back({std::move(schedule), origin, round, seconds_to_propose});
      }
    }
  }

  void propose_until_done(const std::vector<Schedule>& starts) {
    std::exception_ptr thrown;
    try {
      keep_proposing(starts);
    } catch (...) {
      thrown = std::current_exception();
    }
    const std::scoped_lock lock(mutex);
    failure = thrown;
    is_proposing = false;
    has_stopped_proposing = true;
    changed.notify_all();
  }
};

Pipeline::Pipeline(const Problem& problem, std::vector<Candidate> first, double seconds)
    : state_(new State{problem.graph, problem.target, seconds}) {
  std::vector<Schedule> starts;
  for (Candidate& candidate : first) {
    if (candidate.origin == Candidate::Origin::database) starts.push_back(candidate.schedule);
    state_->waiting.push_back(std::move(candidate));
  }
  state_->is_proposing = true;
  Stragglers::start([state = state_, starts] { state->propose_until_done(starts); });
  for (int thread = 0; thread < state_->threads; ++thread)
    Stragglers::start([state = state_] { state->keep_building(); });
}

Pipeline::~Pipeline() {
  const std::scoped_lock lock(state_->mutex);
  state_->stop.request_stop();
  state_->changed.notify_all();
}

std::optional<Candidate> Pipeline::next(bool in_order) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (state.failure) std::rethrow_exception(state.failure);
  // Near the end, what a CPU has compiled must be timed before anything more is begun.
  const bool is_late = state.seconds_left() < std::max(2 * state.seconds_to_build(), state.seconds / planned_rounds);
  const bool has_more = !state.ready.empty() && (!in_order || state.ready.begin()->first == state.delivered);
  state.is_timing_on_cpu = !state.target.is_gpu() && has_more && (state.is_timing_on_cpu || is_late);
  state.changed.notify_all();
  if (!state.changed.wait_for(lock, std::chrono::milliseconds(10), [&] { return state.may_deliver(in_order); }))
    return std::nullopt;
  state.is_timing_on_cpu = !state.target.is_gpu();
  ++state.delivered;
  state.changed.notify_all();
  return std::move(state.ready.extract(state.ready.begin()).mapped());
}

bool Pipeline::is_finished() const {
  const std::scoped_lock lock(state_->mutex);
  return !state_->failure && !state_->has_work() && state_->delivered == state_->begun;
}

void Pipeline::observe(const Schedule& schedule, std::vector<double> kernel_seconds) {
  const std::scoped_lock lock(state_->mutex);
  state_->observations.emplace_back(schedule, std::move(kernel_seconds));
  state_->changed.notify_all();
}

}  // namespace ricci
