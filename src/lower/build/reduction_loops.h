#pragma once
#include "lower/build/evaluator.h"

namespace ricci {

/// One unrolled term of a reduction.
struct ReductionTerm {
  StagePoint frame;
  Guard is_inside;  ///< Of the reduction's range.
};

/// The loops of a reduction. Every reduction in a nest that has the same axes, wave and enclosing scope
/// runs in the same loops, whatever its stage or point: that is both register tiling and sibling fusion.
class ReductionLoops {
 public:
  ReductionLoops(Evaluator& evaluator, TensorId id, ScopeId parent);

  /// The terms of one step of the loops, for one point of a stage.
  /// The loops skip only the steps that the `live` tests of all their points rule out.
  std::vector<ReductionTerm> terms(TensorId id, const Point& point, std::span<const Index> live);
  /// The terms of the step that starts at `first`.
  std::vector<ReductionTerm> terms_at(TensorId id, const Point& point, const Point& first);

  [[nodiscard]] const Point& first() const { return first_; }
  [[nodiscard]] std::span<const ScopeId> all() const { return loops_; }
  /// A long float sum is accurate only in runs: each run of the inner loops starts afresh, and the outer add them up.
  [[nodiscard]] std::span<const ScopeId> outer() const { return all().first(outer_count_); }
  [[nodiscard]] std::span<const ScopeId> inner() const { return all().subspan(outer_count_); }
  [[nodiscard]] bool has_many_runs() const { return has_many_runs_; }

 private:
  void cut_into_runs(TensorId id);
  void include_steps(std::span<const ReductionTerm> terms, std::span<const Index> live);

  Evaluator& evaluator_;
  Dataflow& flow_;
  std::vector<ScopeId> loops_;
  size_t outer_count_ = 0;
  bool has_many_runs_ = false;
  bool has_terms_ = false;
  Point first_;
  std::vector<Split> splits_;
  std::vector<std::vector<std::int64_t>> offsets_;
};

}  // namespace ricci
