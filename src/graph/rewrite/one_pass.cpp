#include "graph/rewrite/one_pass.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/rewrite/products.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

bool depends_on(const Graph& graph, const Expr& expr, TensorId source) {
  std::set<TensorId> pending;
  for (const Expr& read : reads_in(expr)) pending.insert(read->tensor);
  while (!pending.empty() && *pending.rbegin() > source) {
    for (const TensorId producer : producers_of(graph[pending.extract(*pending.rbegin()).value()]))
      pending.insert(producer);
  }
  return pending.contains(source);
}

/// If `difference` takes a maximum off one of its own terms, that term as the maximum has it.
std::optional<Expr> term_below_maximum(const Graph& graph, const Expr& difference) {
  const Expr& shift = difference->operands[1];
  const auto subscripts = shift->is_read() && shift->outside == Outside::never ? index_subscripts(shift) : std::nullopt;
  if (!subscripts || !graph[shift->tensor].stage) return std::nullopt;
  const Stage& top = *graph[shift->tensor].stage;
  if (top.reducer != Reducer::max || top.scatter) return std::nullopt;
  const Expr term = substitute(top.body, top.axes, *subscripts);
  return look_through(graph, term) == look_through(graph, difference->operands[0]) ? std::optional(term) : std::nullopt;
}

}  // namespace

Expr look_through(const Graph& graph, Expr expr) {
  while (const auto definition = definition_of(graph, expr)) expr = *definition;
  return expr;
}

bool is_below_its_maximum(const Graph& graph, const Expr& difference) {
  const std::optional<Expr> term = term_below_maximum(graph, difference);
  if (!term) return false;
  // Over an axis that the term ignores, the maximum might have no terms at all.
  const std::vector<Index>& axes = graph[difference->operands[1]->tensor].stage->reduce_axes;
  return mentioned(*term, axes).size() == axes.size();
}

Scaled without_scale(const Graph& graph, const Expr& expr) {
  const Expr defined = look_through(graph, expr);
  if (defined->is(Op::multiply) && is_float(defined->type)) {
    for (const int side : {0, 1}) {
      const Expr& factor = defined->operands[side];
      const double scale = factor->is_constant() ? factor->value.as_real() : 0;
      if (scale > 1e-6 && scale < 1e6) return {scale, defined->operands[1 - side]};
    }
  }
  if (defined->is(Op::select) && is_float(defined->type)) {  // Scaling leaves a mask of infinities as it is.
    for (const int arm : {1, 2}) {
      const Expr& mask = defined->operands[3 - arm];
      if (!mask->is_constant() || !std::isinf(mask->value.as_real())) continue;
      std::vector<Expr> operands = defined->operands;
      const Scaled chosen = without_scale(graph, operands[arm]);
      operands[arm] = chosen.rest;
      if (chosen.scale != 1) return {chosen.scale, with_operands(defined, operands)};
    }
  }
  return {1, expr};
}

std::optional<CentredSum> as_centred_sum(const Graph& graph, TensorId id) {
  const auto& sum = graph[id].stage;
  if (!sum || sum->scatter || sum->reducer != Reducer::sum || !is_float(graph[id].dtype)) return std::nullopt;
  const Expr square = look_through(graph, sum->body);
  if (!square->is(Op::multiply) || square->operands[0] != square->operands[1]) return std::nullopt;
  const Expr distance = look_through(graph, square->operands[0]);
  if (!distance->is(Op::subtract) || mentions_any(distance->operands[1], sum->reduce_axes)) return std::nullopt;
  const Expr& value = distance->operands[0];
  for (const Expr& read : reads_in(look_through(graph, distance->operands[1]))) {
    const auto& total = graph[read->tensor].stage;
    const auto subscripts = index_subscripts(read);
    if (!total || !subscripts || total->reducer != Reducer::sum || total->reduce_axes != sum->reduce_axes) continue;
    if (look_through(graph, substitute(total->body, total->axes, *subscripts)) == look_through(graph, value))
      return CentredSum{read->tensor, value, distance->operands[1]};
  }
  return std::nullopt;
}

std::optional<ShiftedSum> as_shifted_sum(const Graph& graph, TensorId id) {
  const auto& sum = graph[id].stage;
  if (!sum || sum->scatter || sum->reducer != Reducer::sum || !is_float(graph[id].dtype)) return std::nullopt;
  const auto hides_exp = [&](const Expr& definition) {
    return std::ranges::any_of(factors_of(graph, definition, [](const Expr&) { return true; }),
                               [](const Expr& factor) { return factor->is(Op::exp); });
  };
  std::vector<Expr> factors = factors_of(graph, sum->body, hides_exp);
  for (size_t at = 0; at < factors.size(); ++at) {
    if (!factors[at]->is(Op::exp)) continue;
    const Expr shifted = look_through(graph, factors[at]->operands[0]);
    if (!shifted->is(Op::subtract)) continue;
    const Expr shift = shifted->operands[1];
    const std::optional<Expr> score = term_below_maximum(graph, shifted);
    if (!score || mentions_any(shift, sum->reduce_axes) || graph[shift->tensor].stage->reduce_axes != sum->reduce_axes)
      continue;

    factors.erase(factors.begin() + at);
    const auto weight = factors.empty() ? std::nullopt : std::optional(product_of(factors));
    if (weight && depends_on(graph, *weight, shift->tensor)) return std::nullopt;
    const Scaled scaled = without_scale(graph, *score);
    return ShiftedSum{shift->tensor, scaled.rest, scaled.scale, weight};
  }
  return std::nullopt;
}

}  // namespace ricci
