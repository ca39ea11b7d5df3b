#include "graph/rewrite/signs.h"

#include <algorithm>

#include "graph/rewrite/one_pass.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

/// A sign is 1 for a value that is never negative, -1 for one that is never positive, and else 0.
class Signs {
 public:
  explicit Signs(const Graph& graph) : graph_(graph) {}

  int of(const Expr& written) {
    const Expr expr = look_through(graph_, written);
    if (--steps_left_ < 0 || !is_float(expr->type)) return 0;
    if (expr->is_constant()) return expr->value.as_real() < 0 ? -1 : 1;
    if (expr->is(Op::abs) || expr->is(Op::sqrt) || expr->is(Op::exp)) return 1;
    if (expr->is(Op::negate) || expr->is(Op::multiply)) return of_product({expr});
    const std::vector<Expr>& operands = expr->operands;
    if (expr->is(Op::add)) return of_sum(of(operands[0]), of(operands[1]));
    if (expr->is(Op::fma)) return of_sum(of_product({operands[0], operands[1]}), of(operands[2]));
    if (expr->is(Op::subtract)) return is_below_its_maximum(graph_, expr) ? -1 : 0;
    if (!expr->is_read() || expr->outside != Outside::never) return 0;
    const auto& stage = graph_[expr->tensor].stage;
    return stage && !stage->scatter && stage->reducer == Reducer::sum ? of(stage->body) : 0;
  }

 private:
  static int of_sum(int left, int right) { return left == right ? left : 0; }

  /// Equal factors cancel, whatever their signs.
  int of_product(std::vector<Expr> pending) {
    int sign = 1;
    std::vector<Expr> unpaired;
    while (!pending.empty()) {
      if (--steps_left_ < 0) return 0;
      const Expr factor = look_through(graph_, pending.back());
      pending.pop_back();
      if (factor->is(Op::negate)) sign = -sign;
      if (factor->is(Op::negate) || factor->is(Op::multiply))
        pending.append_range(factor->operands);
      else if (std::erase(unpaired, factor) == 0)
        unpaired.push_back(factor);
    }
    for (const Expr& factor : unpaired) sign *= of(factor);
    return sign;
  }

  const Graph& graph_;
  int steps_left_ = 64;  // Shared subexpressions could double the walk at every level.
};

}  // namespace

bool is_never_positive(const Graph& graph, const Expr& expr) { return Signs(graph).of(expr) < 0; }

}  // namespace ricci
