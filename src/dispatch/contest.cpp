#include "dispatch/contest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "base/warn.h"
#include "dispatch/operands.h"
#include "engine/database.h"
#include "engine/device.h"
#include "engine/tuning/compare.h"
#include "engine/tuning/stopwatch.h"
#include "runtime/host_range.h"

namespace ricci {
namespace {

StoredResult key_of(const Operator::State& op, const CallLayout& layout) {
  StoredResult key{{.name = op.schema->name, .arguments = op.key ? op.key(layout) : to_string(layout)},
                   "operator " + op.schema->text};
  key.device = description_of(layout.device).machine;
  // Libraries come and go with the driver's version.
  if (layout.device.device_type == kDLCUDA) key.device += fmt::format(", driver {}", driver_version());
  return key;
}

/// Memory for a tensor, no better aligned than its spec says.
struct Scratch {
  Scratch(const Spec& spec, const std::byte* original, bool is_written, const Queue& queue)
      : dtype(spec.dtype),
        range(range_of(spec)),
        lead(align_up(-range.begin) + spec.alignment % 16),
        memory(queue, lead + range.end),
        expected(queue, is_written ? range.size() : 0),
        original(original) {}

  [[nodiscard]] std::byte* first() const { return memory.data() + lead; }
  [[nodiscard]] std::byte* start() const { return first() + range.begin; }

  DType dtype;
  ByteRange range;
  std::size_t lead;
  QueueMemory memory;
  QueueMemory expected;       ///< Null unless it is written.
  const std::byte* original;  ///< Its first element. Null for an output.
};

/// A call's operands in memory of their own.
class Rehearsal {
 public:
  Rehearsal(const CallLayout& layout, Operands inputs, const Queue& queue)
      : queue_(queue), operands_(inputs, views_of(layout)) {
    const Invocation copy = call(nullptr);
    const auto move = [&](const DLTensor& tensor, const Spec& spec, bool is_written) {
      if (spec.by_value) return;
      operands_.point(tensor, scratches_.emplace_back(spec, first_element(tensor), is_written, queue).first());
      if (is_float(spec.dtype)) {
        const Tolerance own = tolerance_for(spec.dtype);
        tolerance_ = {std::max(tolerance_.relative_error, own.relative_error),
                      std::max(tolerance_.unequal_share, own.unequal_share)};
      }
    };
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      const OperandLayout& input = layout.inputs[at];
      const std::span<const Value> values = values_in(copy.inputs[at]);
      for (std::size_t item = 0; item < values.size(); ++item)
        if (values[item].tensor()) move(*values[item].tensor(), input.specs[item], input.is_updated);
    }
    for (std::size_t at = 0; at < layout.outputs.size(); ++at) move(copy.outputs[at], layout.outputs[at], true);
  }

  [[nodiscard]] Invocation call(void* workspace) const { return operands_.invocation(queue_.stream(), workspace); }

  void reset() const {
    for (const Scratch& scratch : scratches_) {
      if (scratch.original == nullptr) {
        queue_.fill(scratch.start(), unwritten_byte, scratch.range.size());
      } else {
        queue_.copy(scratch.start(), scratch.original + scratch.range.begin, scratch.range.size());
      }
    }
  }

  void keep_as_expected() const {
    for (const Scratch& scratch : scratches_)
      if (scratch.expected.data()) queue_.copy(scratch.expected.data(), scratch.start(), scratch.range.size());
  }

  /// Empty if all that was written is as expected.
  [[nodiscard]] std::string difference() const {
    for (const Scratch& scratch : scratches_) {
      if (scratch.expected.data() == nullptr) continue;
      const auto count = static_cast<std::int64_t>(scratch.range.size()) / bytes_of(scratch.dtype);
      std::string text =
          disagreement(scratch.start(), scratch.expected.data(), count, scratch.dtype, tolerance_, queue_);
      if (!text.empty()) return text;
    }
    return {};
  }

 private:
  static std::vector<DLTensor> views_of(const CallLayout& layout) {
    std::vector<DLTensor> views;
    for (const Spec& output : layout.outputs) views.push_back(view_of(output, nullptr, layout.device));
    return views;
  }

  const Queue& queue_;
  MovableOperands operands_;
  std::deque<Scratch> scratches_;
  Tolerance tolerance_;
};

struct Entrant {
  ImplementationTime time;
  std::shared_ptr<const Instance> instance = {};
  std::optional<QueueMemory> workspace = {};
  Samples samples{1};

  void run(const Rehearsal& rehearsal) const { instance->run(rehearsal.call(workspace->data())); }
};

/// Prepares an implementation and runs it once on fresh copies. Returns what went wrong.
std::string try_out(Entrant& entrant, const Implementation& implementation, const CallLayout& layout,
                    const Rehearsal& rehearsal, const Queue& queue, const TuneOptions& options) try {
  entrant.instance = instance_of(implementation, layout);
  rehearsal.reset();
  if (const auto* formula = entrant.instance->run.target<FormulaRun>(); formula && options.seconds > 0) {
    formula->tune_schedule(rehearsal.call(nullptr), options);
    entrant.instance = instance_of(implementation, layout);
  }
  entrant.workspace.emplace(queue, entrant.instance->workspace_bytes);
  entrant.run(rehearsal);
  queue.wait();
  return {};
} catch (const Declined& declined) {
  return fmt::format("declined: {}", declined.what());
} catch (const Error& error) {
  return fmt::format("failed: {}", error.what());
}

/// The entrants take turns, so that a change of clock speed or of load meets them all.
void race(std::deque<Entrant>& entrants, const Rehearsal& rehearsal, const Queue& queue) {
  constexpr int max_rounds = 5;
  constexpr int runs_in_a_turn = 3;
  constexpr double allowed_seconds = 0.5;
  Stopwatch stopwatch(queue);
  const Clock::time_point start = Clock::now();
  for (int round = 0; round == 0 || (round < max_rounds && seconds_since(start) < allowed_seconds); ++round) {
    for (Entrant& entrant : entrants) {
      if (!entrant.time.problem.empty()) continue;
      rehearsal.reset();
      stopwatch.sample(entrant.samples, runs_in_a_turn, [&](std::size_t) { entrant.run(rehearsal); });
      entrant.time.seconds = entrant.samples.total();
    }
  }
}

}  // namespace

std::vector<ImplementationTime> hold_contest(const Operator::State& op, const CallLayout& layout, Operands inputs,
                                             const TuneOptions& options) {
  const HostRange range(HostLayer::tune);
  const Queue queue(layout.device, options.stream);
  queue.refuse_capture("tune");
  const Rehearsal rehearsal(layout, inputs, queue);
  const Operator::State::Implementations all = op.implementations();
  std::deque<Entrant> entrants;
  const Entrant* reference = nullptr;
  for (const Implementation& implementation : *all) {
    if (!serves(implementation, layout.device)) continue;
    Entrant& entrant = entrants.emplace_back();
    entrant.time = {implementation.name, HUGE_VAL, try_out(entrant, implementation, layout, rehearsal, queue, options)};
    if (!entrant.time.problem.empty()) continue;
    if (reference == nullptr) {
      reference = &entrant;
      rehearsal.keep_as_expected();
    } else if (const std::string difference = rehearsal.difference(); !difference.empty()) {
      entrant.time.problem = fmt::format("disagrees with {}: its result {}", reference->time.name, difference);
      warn_once(
          fmt::format("{}: the implementation {} {}", op.schema->name, implementation.name, entrant.time.problem));
    }
  }
  race(entrants, rehearsal, queue);

  std::vector<ImplementationTime> times;
  for (const Entrant& entrant : entrants) times.push_back(entrant.time);
  if (reference == nullptr) return times;
  constexpr double noise_margin = 1.03;  // By which another must beat the default.
  std::ranges::stable_sort(times, {}, [&](const ImplementationTime& time) {
    return time.name == reference->time.name ? time.seconds : time.seconds * noise_margin;
  });
  StoredResult result = key_of(op, layout);
  result.choice = times[0].name;
  result.seconds = times[0].seconds;
  store_result(result);
  return times;
}

std::string winner_of(const std::vector<ImplementationTime>& times) {
  return times.empty() || !times[0].problem.empty() ? "" : times[0].name;
}

std::string stored_winner(const Operator::State& op, const CallLayout& layout) {
  const StoredResult key = key_of(op, layout);
  const std::vector<StoredResult> results = find_results(key.program, key.arguments);
  const auto found = std::ranges::find(results, key.device, &StoredResult::device);
  return found == results.end() ? "" : found->choice;
}

}  // namespace ricci
