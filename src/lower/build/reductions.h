#pragma once
#include "lower/build/matrix_products.h"
#include "lower/build/team.h"

namespace ricci {

/// Evaluates reduction stages. A reduction is a state with a merge: each thread folds its terms into one,
/// and its team merges them. A state may refer to a running extreme, and is repaired when that moves:
/// a sum of shifted exponentials is rescaled, and the index of an extreme that was beaten is dropped.
class Reductions {
 public:
  explicit Reductions(Evaluator& evaluator)
      : evaluator_(evaluator),
        builder_(evaluator.builder),
        flow_(builder_.flow),
        team_(evaluator),
        matrices_(evaluator) {}

  Value reduce(TensorId id, const Point& point);

 private:
  struct State {
    Value value;
    Value extreme = -1;  ///< What `value` is relative to.
  };
  /// An extreme at the start of a step, at its end, and after the loops.
  struct Running {
    std::optional<Value> before;
    Value after;
    Value last;
  };

  [[nodiscard]] const Stage& stage_of(TensorId id) const { return *builder_.graph[id].stage; }
  [[nodiscard]] bool is_in_one_pass(TensorId id) const;
  [[nodiscard]] bool is_shifted(TensorId id) const { return is_in_one_pass(id) && builder_.facts(id).shifted; }
  [[nodiscard]] std::uint64_t loops_key(TensorId id) const;
  ReductionLoops& loops_for(TensorId id, const Point& point);

  State fold(TensorId id, const Point& point, bool on_tensor_cores);
  State fold_plain(TensorId id, const Point& point);
  State fold_shifted(TensorId id, const Point& point);
  State fold_centred(TensorId id, const Point& point);
  State fold_indexed(TensorId id, const Point& point);
  void fold_fragment(const Fragment& fragment);
  [[nodiscard]] const std::optional<MatrixForm>& form_of(TensorId id) const;
  [[nodiscard]] std::optional<Fragment> fragment_at(TensorId id, const Point& point) const;
  /// The running maximum of a shifted sum's scores at one point.
  Running run_top(TensorId id, ReductionLoops& loops, std::span<const ReductionTerm> terms);
  State add_shifted_runs(TensorId id, const Point& point, const ReductionLoops& loops, Value run, Value top);

  /// Repeats `step` over the loops, starting from `first`. With no loops, it runs once and is given nothing.
  Value over(std::span<const ScopeId> loops, std::uint64_t name, Scalar first,
             const std::function<Value(std::optional<Value>)>& step);
  Running run_extreme(std::span<const ScopeId> loops, Reducer reducer, Value extreme);
  Value extreme_of(Reducer reducer, const Expr& formula, std::span<const ReductionTerm> terms);
  Value first_index_of(Value extreme, const Expr& formula, std::span<const ReductionTerm> terms);
  Value add_product(std::optional<Value> sum, Value left, std::optional<Value> right, const Guard& counts);
  Value add_runs(const ReductionLoops& loops, std::uint64_t name, Value run, std::optional<Value> rescale);
  /// `exp(scale * (x - extreme))`, or 0 if both are minus infinity.
  Value shifted_exp(Value x, Value extreme, double scale);
  Value matches(Value value, Value extreme);

  Evaluator& evaluator_;
  Builder& builder_;
  Dataflow& flow_;
  Team team_;
  MatrixProducts matrices_;
  std::unordered_map<std::uint64_t, ReductionLoops> loops_;
  std::unordered_map<std::uint64_t, State> folded_;
};

}  // namespace ricci
