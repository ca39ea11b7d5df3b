#pragma once
#include "lower/build/reduction_loops.h"

namespace ricci {

/// The terms that one thread holds of each 16-deep step of a matrix instruction.
constexpr size_t terms_per_step = 4;

/// Brings the operands of matrix instructions into the forms that they take: pairs of 16-bit values in a
/// register, loaded as they lie where that is possible, or views of shared memory.
class MatrixOperands {
 public:
  explicit MatrixOperands(Evaluator& evaluator)
      : evaluator_(evaluator), builder_(evaluator.builder), flow_(builder_.flow) {}

  /// The operand at the terms `at` and `at + 1`. Terms past the end, or outside the reduction, are 0.
  Value pair(const Expr& operand, std::span<const ReductionTerm> terms, size_t at, DType type);
  Value pack(std::span<const ReductionTerm> terms, size_t at, DType type,
             const std::function<Value(const StagePoint&)>& value_at);

  /// One step of an operand, if it is a read of a box in shared memory that a view might describe.
  /// `first` has the terms of this thread's first row, and `next` those of its row in the next group of eight.
  /// The view's rows are `groups` such groups, or those of four warps if `warp` is given.
  std::optional<std::pair<Tile*, Tile::View>> view(const Expr& operand, std::span<const ReductionTerm> first,
                                                   std::span<const ReductionTerm> next, int groups, const Digit* warp,
                                                   DType type);

 private:
  /// The points that a plain read of a stored operand has at these terms, if loads give zeros where they must.
  std::optional<std::vector<Point>> points_of(const Expr& operand, std::span<const ReductionTerm> terms, DType type);
  std::optional<Value> load_matrix(Tile& tile, const Point& first, const Point& second);
  std::optional<Value> load_pair(TensorId id, const Point& first, const Point& second);

  Evaluator& evaluator_;
  Builder& builder_;
  Dataflow& flow_;
};

}  // namespace ricci
