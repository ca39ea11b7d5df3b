#pragma once
#include "lower/build/evaluator.h"

namespace ricci {

/// On a CPU, a copy that is refilled at each step of a reduced axis can serve all of a block's serial loops.
/// The steps then run outside those loops, and the partial results wait in scratch space.
///
///     for m: for k: copy; sum   =>   for k: copy; for m: partial[m] += sum
class BlockedSums {
 public:
  /// Finds whether the schedule asks for that, and the graph allows it.
  BlockedSums(Builder& builder, TensorId leader);

  /// Opens the loop over the steps, if there is one.
  void open_loop(std::vector<ScopeId>& loops, BoundNest& nest);
  /// Gives the reductions their values so far at `points`, inside `loops`. Returns the guard of the last step.
  [[nodiscard]] Guard accumulate(Evaluator& evaluator, std::span<const Point> points, std::span<const ScopeId> loops);

 private:
  [[nodiscard]] std::vector<TensorId> sums_over(const Index& axis, std::span<const TensorId> needed) const;
  [[nodiscard]] Index steps_along(const Index& axis) const;
  [[nodiscard]] bool is_pointwise(TensorId id) const;

  Builder& builder_;
  const Stage& leader_;
  Index axis_;
  std::vector<TensorId> sums_;
};

}  // namespace ricci
