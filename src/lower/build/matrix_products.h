#pragma once
#include "graph/rewrite/matrix_form.h"
#include "lower/build/matrix_operands.h"

namespace ricci {

/// The points of a sum that one thread gets from one matrix instruction: two rows of some columns.
/// They are in the instruction's order: by pair of columns, then by row, then by column.
struct Fragment {
  TensorId id;
  size_t row_dim;
  size_t column_dim;
  std::vector<Point> points;

  [[nodiscard]] static size_t row_of(size_t at) { return at / 2 % 2; }
  /// One of the two rows, in no column.
  [[nodiscard]] Point row(size_t which) const;
};

/// Sums of products on tensor cores. An instruction is a pattern of factors: rows over `lane 8`, and columns
/// and depth over `lane 4, vector 2`. Its left operand has the layout of its result, so products chain in registers.
class MatrixProducts {
 public:
  explicit MatrixProducts(Evaluator& evaluator)
      : evaluator_(evaluator), builder_(evaluator.builder), flow_(builder_.flow), operands_(evaluator) {}

  /// The fragment that holds a point, if the stage and the splits have the pattern.
  [[nodiscard]] std::optional<Fragment> fragment_at(TensorId id, const MatrixForm& form, const Point& point) const;

  /// A further factor for each row and term.
  using Weight = std::function<Value(size_t row, const StagePoint&)>;

  /// Adds one step of the loops to `sums`, which may be empty for zeros.
  std::vector<Value> accumulate(const Fragment& fragment, const MatrixForm& form, ReductionLoops& loops,
                                std::vector<Value> sums, const Weight& weight);

 private:
  const std::vector<ReductionTerm>& terms_at(const Fragment& fragment, ReductionLoops& loops, const Point& point);
  [[nodiscard]] Point column(const Fragment& fragment, size_t pair) const;
  const std::vector<Value>& left_registers(const Fragment& fragment, const std::optional<Expr>& left, DType type,
                                           ReductionLoops& loops, const Weight& weight);
  std::vector<Value> by_warp(const Fragment& fragment, const MatrixForm& form, ReductionLoops& loops,
                             std::vector<Value> sums, const Weight& weight);
  std::vector<Value> by_group(const Fragment& fragment, const MatrixForm& form, ReductionLoops& loops,
                              const std::vector<Value>& sums, const Weight& weight);
  std::vector<Value> results_of(Value statement, size_t count);

  Evaluator& evaluator_;
  Builder& builder_;
  Dataflow& flow_;
  MatrixOperands operands_;
  std::unordered_map<std::uint64_t, std::vector<ReductionTerm>> terms_;
  std::unordered_map<std::uint64_t, std::vector<Value>> left_registers_;
};

}  // namespace ricci
