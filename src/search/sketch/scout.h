#pragma once
#include <functional>

#include "search/sketch/pruning.h"

namespace ricci {

/// Draws schedules that are worth lowering, and judges them by their sketches alone. One serves one thread.
class Scout {
 public:
  struct Find {
    KernelSchedule schedule;
    double seconds;  ///< By its sketch.
  };
  using IsKnown = std::function<bool(const KernelSchedule&)>;

  Scout(const KernelSpace& space, const Outline& outline, double most_operations, std::uint64_t seed)
      : dice(seed), space_(space), outline_(outline), limits_{space.target, most_operations} {}

  /// The best of a few samples, after so many tries at improving it.
  [[nodiscard]] std::optional<Find> climb(int steps);
  /// A new neighbour whose sketch is at most about `allowance` times as slow as its parent's.
  [[nodiscard]] std::optional<Find> step_from(const KernelSchedule& parent, double allowance, const IsKnown& is_known);

  Dice dice;
  Census census;

 private:
  [[nodiscard]] Sketch sketch(const KernelSchedule& schedule) const {
    return sketch_of(outline_, schedule, space_.target);
  }

  const KernelSpace& space_;
  const Outline& outline_;
  Limits limits_;
};

}  // namespace ricci
