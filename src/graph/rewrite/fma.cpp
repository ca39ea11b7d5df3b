#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

/// Whether `expr` may be a copy of one value that was picked from several.
bool is_picked(const Expr& expr, const std::vector<bool>& picked_tensors) {
  if (expr->is_read()) return picked_tensors[expr->tensor];
  if (expr->is(Op::negate)) return is_picked(expr->operands[0], picked_tensors);
  return expr->is(Op::min) || expr->is(Op::max) || expr->is(Op::fmin) || expr->is(Op::fmax) || expr->is(Op::select);
}

/// Whether the two are `x * s` and `top * s`, in any order, where `top` may be a copy of `x`.
bool scale_alike(const Expr& first, const Expr& second, const std::vector<bool>& picked_tensors) {
  if (!first->is(Op::multiply) || !second->is(Op::multiply)) return false;
  for (const int a : {0, 1}) {
    for (const int b : {0, 1}) {
      if (first->operands[a] != second->operands[b]) continue;
      if (is_picked(first->operands[1 - a], picked_tensors) || is_picked(second->operands[1 - b], picked_tensors))
        return true;
    }
  }
  return false;
}

Expr negated(const Expr& expr) { return Expr::apply(Op::negate, expr->type, {expr}); }

Expr fuse(const Graph& graph, const Expr& sum, const std::vector<bool>& picked_tensors) {
  const bool subtracts = sum->is(Op::subtract);
  if (!is_float(sum->type) || !(subtracts || sum->is(Op::add))) return sum;
  const Expr& left = sum->operands[0];
  const Expr& right = sum->operands[1];
  const auto defined = [&](const Expr& side) { return definition_of(graph, side).value_or(side); };
  if (subtracts && scale_alike(defined(left), defined(right), picked_tensors)) return sum;
  const auto fuses = [&](const Expr& product, const Expr& other) {
    const bool may_cancel =
        product == other || ((subtracts || other->is(Op::negate)) && is_picked(other, picked_tensors));
    return product->is(Op::multiply) && !may_cancel;
  };
  if (fuses(right, left)) {
    return Expr::apply(Op::fma, sum->type,
                       {subtracts ? negated(right->operands[0]) : right->operands[0], right->operands[1], left});
  }
  if (fuses(left, right))
    return Expr::apply(Op::fma, sum->type, {left->operands[0], left->operands[1], subtracts ? negated(right) : right});
  return sum;
}

}  // namespace

Graph place_fmas(Graph graph) {
  std::vector<bool> picked(graph.size());
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!graph[id].stage) continue;
    Stage& stage = *graph.tensors[id].stage;
    picked[id] = stage.reducer == Reducer::min || stage.reducer == Reducer::max ||
                 (stage.reducer == Reducer::none && is_picked(stage.body, picked));
    stage.body = rewrite(stage.body, [&](const Expr& expr) { return fuse(graph, expr, picked); });
  }
  return graph;
}

}  // namespace ricci
