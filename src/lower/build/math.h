#pragma once
#include "base/target.h"
#include "lower/build/dataflow.h"
#include "ricci/options.h"

namespace ricci {

/// The language's operations in a target's own. On a GPU, float functions are spelled out in
/// special-function instructions, so that their constants fold and their invariant parts are hoisted.
class Math {
 public:
  Math(Dataflow& flow, const Target& target, Precision precision)
      : flow_(flow), is_gpu_(target.is_gpu()), is_fast_(precision == Precision::fast) {}

  /// `type` is the language's, which may be a 16-bit one.
  Value apply(Op op, DType type, std::vector<Value> operands);
  /// For a divisor that is neither subnormal nor near overflow.
  Value divide_by_moderate(Value dividend, Value divisor);
  /// `exp(scale * x)`.
  Value exp(Value x, double scale = 1);
  /// The same, where `scale * x` is not positive.
  Value decay(Value x, double scale = 1);
  /// `Op::min` or `Op::max`, as a link in a chain of them.
  Value extreme(Op op, Value left, Value right);

 private:
  /// A value and a constant, whose product is `scale * x` in powers of two.
  [[nodiscard]] std::pair<Value, double> as_doublings(Value x, double scale) const;
  Value times(Value x, double factor);
  Value divide(Value dividend, Value divisor);
  /// `pow(x, halves / 2)` for an odd number of halves.
  Value root_power(Value x, int halves, DType type);
  Value tanh(Value x, DType type);
  /// `op(x)` for an instruction that would flush a subnormal `x`: that is scaled by 2^24, and the result repaired.
  Value with_subnormals(Op op, Value x, Op repair, double amount);
  Value is_below(Value x, double limit);

  Dataflow& flow_;
  bool is_gpu_;
  bool is_fast_;
};

}  // namespace ricci
