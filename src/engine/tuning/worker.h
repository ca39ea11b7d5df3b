#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/tuning/bench.h"

namespace ricci {

/// A `Bench` in a process of its own, since a kernel that faults ruins its process and one that hangs never returns.
/// The process starts at once, is replaced when it dies, and stays for a few seconds to serve the next tuning run.
/// Where it cannot start, the bench runs in this process, with a warning.
class Worker {
 public:
  /// Is called many times a second during a wait. If it returns false, the wait ends and the process is killed.
  using Patience = std::function<bool()>;

  Worker(DLDevice device, TrialLayout layout, Patience patience);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Host memory for the trial data, which is to be filled before the first trial.
  [[nodiscard]] std::byte* data() const;

  /// As on a `Bench`. A candidate that ends the process, or takes longer than `limit_seconds`, is rejected.
  /// Nothing, if patience ran out.
  [[nodiscard]] std::optional<Trial> try_out(const Steps& steps, double best_seconds, double limit_seconds);
  /// None, if the race did not finish.
  [[nodiscard]] std::vector<Trial> race(std::span<const Steps> finalists, int runs, double seconds);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ricci
