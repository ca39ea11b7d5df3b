#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/steps.h"
#include "engine/tuning/compare.h"
#include "engine/tuning/stopwatch.h"

namespace ricci {

/// The place of one argument in a block of trial data.
struct Region {
  enum class Role : std::uint8_t {
    number,
    input,
    result,
    updated,  ///< A result whose old contents are read.
  };
  Role role = Role::input;
  std::string name;
  DType dtype = DType::float32;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t first = 0;  ///< Where its first element is.

  [[nodiscard]] bool has_data() const { return role != Role::result; }
  [[nodiscard]] bool is_written() const { return role >= Role::result; }
};

/// What candidates run on. The results come after the inputs.
struct TrialLayout {
  std::vector<Region> regions;
  std::int64_t bytes = 0;
  Tolerance tolerance = {};
};

/// How one candidate did.
struct Trial {
  std::string rejection = {};  ///< Empty if it ran and was right.
  std::vector<double> kernel_seconds = {};

  [[nodiscard]] double seconds() const;
};

/// How often a candidate that takes `seconds` runs before it is another's turn.
[[nodiscard]] int runs_in_a_turn(double seconds);

/// Checks and times candidates, on its own copy of the trial data. An error means that the device is of no more use.
class Bench {
 public:
  /// `data` is on the host, and must outlive this.
  Bench(DLDevice device, TrialLayout layout, const std::byte* data);

  /// The first candidate that runs gives the results that the others must match.
  /// One that is clearly slower than `best_seconds` is timed less often.
  [[nodiscard]] Trial try_out(const Steps& steps, double best_seconds);

  /// Times candidates in turns of `runs` each, so that all meet the same conditions, for at most about `seconds`.
  [[nodiscard]] std::vector<Trial> race(std::span<const Steps> finalists, int runs, double seconds);

 private:
  /// A fast candidate, and what it took when it was tried.
  struct Pacer {
    Steps steps;
    double seconds;
  };

  [[nodiscard]] Trial check_and_time(const Steps& steps, double best_seconds);
  /// A CPU's speed drifts by more than good candidates differ, so times are scaled by the pacer's at that moment.
  [[nodiscard]] Trial time_beside_pacer(const Steps& steps, const QueueMemory& workspace, const Samples& first,
                                        double best_seconds);
  [[nodiscard]] Addresses addresses(const QueueMemory& workspace) const;
  [[nodiscard]] std::byte* expected(const Region& region) const;
  void reset_results();
  [[nodiscard]] std::string check_results();

  Queue queue_;
  TrialLayout layout_;
  const std::byte* data_;
  std::int64_t results_begin_;
  QueueMemory memory_;
  QueueMemory expected_;
  QueueMemory status_;
  std::vector<void*> arguments_;
  Stopwatch stopwatch_;
  std::optional<Pacer> pacer_;
  bool has_expectation_ = false;
  bool expects_fault_ = false;
};

}  // namespace ricci
