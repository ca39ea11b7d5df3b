#include <algorithm>

#include "graph/fold.h"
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

/// A value with its minus signs taken off, wherever they were written.
struct Magnitude {
  Expr value;
  bool had_minus = false;
};

Magnitude magnitude_of(const Graph& graph, const Expr& expr) {
  if (expr->is(Op::negate)) return {magnitude_of(graph, expr->operands[0]).value, true};
  if (expr->is_constant() && expr->value.as_real() < 0) return {number(-expr->value.as_real(), expr->type), true};
  const auto definition = definition_of(graph, expr);
  return definition ? magnitude_of(graph, *definition) : Magnitude{expr};
}

/// Whether the product has a minus sign on one of its factors.
bool has_minus(const Graph& graph, const Expr& product) {
  return std::ranges::any_of(product->operands,
                             [&](const Expr& factor) { return magnitude_of(graph, factor).had_minus; });
}

/// Whether `sum` is `x * s - top * s`, in any order and with the minus anywhere, where `top` may be a copy of `x`.
bool scales_alike(const Graph& graph, const Expr& sum, const std::vector<bool>& picked_tensors) {
  const Magnitude first = magnitude_of(graph, sum->operands[0]);
  const Magnitude second = magnitude_of(graph, sum->operands[1]);
  if (!first.value->is(Op::multiply) || !second.value->is(Op::multiply)) return false;
  const bool subtracts = sum->is(Op::subtract) || first.had_minus || second.had_minus ||
                         has_minus(graph, first.value) || has_minus(graph, second.value);
  if (!subtracts) return false;
  const std::vector<Expr>& left = first.value->operands;
  const std::vector<Expr>& right = second.value->operands;
  for (const int a : {0, 1}) {
    for (const int b : {0, 1}) {
      if (!is_picked(left[1 - a], picked_tensors) && !is_picked(right[1 - b], picked_tensors)) continue;
      if (magnitude_of(graph, left[a]).value == magnitude_of(graph, right[b]).value) return true;
    }
  }
  return false;
}

bool is_extreme(Reducer reducer) { return reducer == Reducer::min || reducer == Reducer::max; }

/// Whether `sum` is `product - top`, with the minus anywhere, where `top` may be a copy of the product.
bool takes_off_pick(const Graph& graph, const Expr& sum, const Expr& product, const Expr& top,
                    const std::vector<bool>& picked_tensors) {
  if (!is_picked(top, picked_tensors)) return false;
  if (sum->is(Op::subtract) || magnitude_of(graph, top).had_minus) return true;
  return top->is_read() && is_extreme(graph[top->tensor].stage->reducer) && has_minus(graph, product);
}

Expr negated(const Expr& expr) { return Expr::apply(Op::negate, expr->type, {expr}); }

Expr fuse(const Graph& graph, const Expr& sum, const std::vector<bool>& picked_tensors) {
  const bool subtracts = sum->is(Op::subtract);
  if (!is_float(sum->type) || !(subtracts || sum->is(Op::add))) return sum;
  const Expr& left = sum->operands[0];
  const Expr& right = sum->operands[1];
  const auto fuses = [&](const Expr& product, const Expr& other) {
    return product->is(Op::multiply) && product != other && !scales_alike(graph, sum, picked_tensors) &&
           !takes_off_pick(graph, sum, product, other, picked_tensors);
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
    picked[id] = is_extreme(stage.reducer) || (stage.reducer == Reducer::none && is_picked(stage.body, picked));
    stage.body = rewrite(stage.body, [&](const Expr& expr) { return fuse(graph, expr, picked); });
  }
  return graph;
}

}  // namespace ricci
