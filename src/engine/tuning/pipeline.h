#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/problem.h"
#include "engine/routine.h"
#include "engine/tuning/stopwatch.h"
#include "schedule/schedule.h"

namespace ricci {

/// A schedule on its way through the tuner.
struct Candidate {
  enum class Origin : std::uint8_t {
    plain,     ///< It is there for its results, which the others must match.
    database,  ///< The winner of an earlier run.
    model,     ///< What an untuned call would use.
    search,
  };
  Schedule schedule;
  Origin origin = Origin::search;
  int round = 0;               ///< Of the search's proposals.
  double propose_seconds = 0;  ///< For the whole round.

  std::string failure = {};  ///< Why it could not be lowered or compiled; if empty, the rest is filled in.
  std::shared_ptr<Draft> draft = {};
  Steps steps = {};
  std::uint64_t code_hash = 0;
  double lower_seconds = 0;
  double compile_seconds = 0;
};

/// Proposes, lowers and compiles candidates on all the cores, ahead of their being measured. The search proposes its
/// next round while the last is still compiling, with whatever times have come back by then.
class Pipeline {
 public:
  /// `first` go ahead of the search's proposals. No work is begun that is unlikely to end within `seconds`.
  Pipeline(const Problem& problem, std::vector<Candidate> first, double seconds);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  /// Cancels what is under way, and does not wait for it.
  ~Pipeline();

  /// Waits briefly for a candidate: the first to be ready or, if `in_order`, the first to have been proposed.
  /// On a CPU, all else stands still from then until the next call, so that the candidate can be timed.
  [[nodiscard]] std::optional<Candidate> next(bool in_order);
  /// No more will come.
  [[nodiscard]] bool is_finished() const;

  /// Tells the search how a candidate did; with no times, that it failed.
  void observe(const Schedule& schedule, std::vector<double> kernel_seconds);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ricci
