#include "engine/tuning/bench.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace ricci {
namespace {

/// Beyond this, what a first run adds is lost in the rest.
constexpr double long_seconds = 2e-3;

std::int64_t results_begin(const TrialLayout& layout) {
  const auto first = std::ranges::find_if(layout.regions, &Region::is_written);
  return first->begin / memory_alignment * memory_alignment;
}

}  // namespace

int runs_in_a_turn(double seconds) { return seconds > long_seconds ? 1 : 3; }

double Trial::seconds() const { return std::reduce(kernel_seconds.begin(), kernel_seconds.end()); }

Bench::Bench(DLDevice device, TrialLayout layout, const std::byte* data)
    : queue_(device, nullptr),
      layout_(std::move(layout)),
      data_(data),
      results_begin_(results_begin(layout_)),
      memory_(queue_, layout_.bytes),
      expected_(queue_, layout_.bytes - results_begin_),
      status_(queue_, sizeof(std::int32_t)),
      stopwatch_(queue_) {
  for (const Region& region : layout_.regions) {
    const bool is_number = region.role == Region::Role::number;
    arguments_.push_back((is_number ? const_cast<std::byte*>(data_) : memory_.data()) + region.first);
    if (region.role == Region::Role::input)
      queue_.copy(memory_.data() + region.begin, data_ + region.begin, region.end - region.begin);
  }
}

Addresses Bench::addresses(const QueueMemory& workspace) const {
  return {arguments_, workspace.data(), reinterpret_cast<std::int32_t*>(status_.data())};
}

std::byte* Bench::expected(const Region& region) const { return expected_.data() + (region.begin - results_begin_); }

void Bench::reset_results() {
  queue_.fill(status_.data(), 0, sizeof(std::int32_t));
  for (const Region& region : layout_.regions) {
    std::byte* start = memory_.data() + region.begin;
    if (region.role == Region::Role::result) queue_.fill(start, unwritten_byte, region.end - region.begin);
    if (region.role == Region::Role::updated) queue_.copy(start, data_ + region.begin, region.end - region.begin);
  }
}

std::string Bench::check_results() {
  std::int32_t status = 0;
  queue_.copy(&status, status_.data(), sizeof status);
  queue_.wait();
  if (!has_expectation_) {
    queue_.copy(expected_.data(), memory_.data() + results_begin_, layout_.bytes - results_begin_);
    expects_fault_ = status != 0;
    has_expectation_ = true;
    return {};
  }
  if (expects_fault_ != (status != 0)) return "it disagrees on whether a subscript is out of range";
  for (const Region& region : layout_.regions) {
    if (!region.is_written()) continue;
    const std::int64_t count = (region.end - region.begin) / bytes_of(region.dtype);
    const std::string how =
        disagreement(memory_.data() + region.begin, expected(region), count, region.dtype, layout_.tolerance, queue_);
    if (!how.empty()) return fmt::format("wrong result: {} {}", region.name, how);
  }
  return {};
}

Trial Bench::check_and_time(const Steps& steps, double best_seconds) {
  load_steps(steps, queue_);
  const QueueMemory workspace(queue_, std::max(steps.workspace_bytes, pacer_ ? pacer_->steps.workspace_bytes : 0));
  // The allocator hands back the last candidate's workspace, with its right answers.
  queue_.fill(workspace.data(), unwritten_byte, steps.workspace_bytes);
  reset_results();
  Samples first(steps.list.size());
  stopwatch_.sample(first, 1, steps, addresses(workspace));
  if (std::string rejection = check_results(); !rejection.empty()) return {std::move(rejection)};

  if (first.total() > long_seconds && first.total() > 2 * best_seconds) return {.kernel_seconds = first.typical()};
  // The first pacer may be far slower than all that follow.
  if (pacer_ && pacer_->seconds < 3 * first.total()) return time_beside_pacer(steps, workspace, first, best_seconds);
  Samples samples(steps.list.size());
  stopwatch_.sample(samples, first.total() > 10 * long_seconds ? 1 : 3, steps, addresses(workspace));
  constexpr double close = 1.25;
  if (samples.total() < close * best_seconds && samples.total() < long_seconds)
    stopwatch_.sample(samples, 8, steps, addresses(workspace));
  return {.kernel_seconds = samples.typical()};
}

Trial Bench::time_beside_pacer(const Steps& steps, const QueueMemory& workspace, const Samples& first,
                               double best_seconds) {
  const int runs = runs_in_a_turn(pacer_->seconds);
  constexpr int most_turns = 8;
  constexpr double enough_seconds = 0.25;
  const bool is_first_enough = first.total() > enough_seconds;
  Samples own = is_first_enough ? first : Samples(steps.list.size());
  Samples paces(pacer_->steps.list.size());
  const auto scale = [&] { return pacer_->seconds / paces.total(); };
  for (int turn = 1; turn <= most_turns; ++turn) {
    stopwatch_.sample(paces, runs, pacer_->steps, addresses(workspace));
    if (!is_first_enough) stopwatch_.sample(own, runs, steps, addresses(workspace));
    const bool has_lost = own.total() * scale() > (1 + 0.2 / turn) * best_seconds;
    if (has_lost || turn * own.total() > enough_seconds) break;
  }
  Trial trial{.kernel_seconds = own.typical()};
  for (double& seconds : trial.kernel_seconds) seconds *= scale();
  return trial;
}

Trial Bench::try_out(const Steps& steps, double best_seconds) {
  try {
    Trial trial = check_and_time(steps, best_seconds);
    // Each new pacer adds its error to all later times, so it must be much faster.
    constexpr double much = 1.5;
    if (!queue_.gpu() && trial.rejection.empty() && (!pacer_ || much * trial.seconds() < pacer_->seconds))
      pacer_ = {steps, trial.seconds()};
    return trial;
  } catch (const Error& error) {
    queue_.wait();  // Throws again if the fault has ruined the context.
    return {error.what()};
  }
}

std::vector<Trial> Bench::race(std::span<const Steps> finalists, int runs, double seconds) {
  const Clock::time_point start = Clock::now();
  std::vector<Samples> samples;
  std::int64_t workspace_bytes = 0;
  for (const Steps& steps : finalists) {
    load_steps(steps, queue_);
    samples.emplace_back(steps.list.size());
    workspace_bytes = std::max(workspace_bytes, steps.workspace_bytes);
  }
  const QueueMemory workspace(queue_, workspace_bytes);
  constexpr int most_turns = 16;
  for (int turn = 0; turn < most_turns && (turn == 0 || seconds_since(start) * (turn + 1) / turn < seconds); ++turn)
    for (std::size_t at = 0; at < finalists.size(); ++at)
      stopwatch_.sample(samples[at], runs, finalists[at], addresses(workspace));

  std::vector<Trial> trials;
  for (const Samples& times : samples) trials.push_back({.kernel_seconds = times.typical()});
  return trials;
}

}  // namespace ricci
