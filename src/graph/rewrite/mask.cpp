#include "graph/rewrite/mask.h"

#include <algorithm>
#include <iterator>

#include "graph/rewrite/products.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// Adds what must hold for `condition` to have the value `wanted`.
void add_tests(const Graph& graph, const Expr& condition, bool wanted, int depth, std::vector<Index>& tests) {
  if (depth == 0) return;
  if (const auto definition = definition_of(graph, condition)) {
    add_tests(graph, *definition, wanted, depth - 1, tests);
  } else if (condition->is(Op::logical_not)) {
    add_tests(graph, condition->operands[0], !wanted, depth - 1, tests);
  } else if (condition->is(wanted ? Op::logical_and : Op::logical_or)) {
    for (const Expr& side : condition->operands) add_tests(graph, side, wanted, depth - 1, tests);
  } else if (const auto own = index_tests(condition)) {
    if (wanted)
      tests.insert(tests.end(), own->begin(), own->end());
    else if (own->size() == 1)
      tests.push_back(-own->front() - 1);
  }
}

/// The mask of a softmax's weight, `exp(score - Top)`. None if it may hide a whole row, whose weights are then NaN.
std::vector<Index> mask_of_weight(const Graph& graph, const Expr& weight) {
  if (!weight->is(Op::exp) || !weight->operands[0]->is(Op::subtract)) return {};
  const Expr& top = weight->operands[0]->operands[1];
  if (!top->is_read() || top->outside != Outside::never) return {};
  const std::optional<Stage>& row = graph[top->tensor].stage;
  if (!row || row->scatter || row->reducer != Reducer::max || row->reduce_axes.size() != 1) return {};

  const Index& length = row->reduce_axes[0].extent();
  const std::vector<Index> tests = mask_of(graph, row->body, Reducer::max);
  const auto always_shows = [&](const Index& column) {
    return std::ranges::all_of(tests, [&](const Index& test) {
      return substitute(test, row->reduce_axes, std::span(&column, 1)).bounds().low >= 0;
    });
  };
  const auto diagonal_shows = [&](const Index& axis) { return axis.extent() == length && always_shows(axis); };
  if (!always_shows(0) && std::ranges::none_of(row->axes, diagonal_shows)) return {};
  return mask_of(graph, weight->operands[0]->operands[0], Reducer::max);
}

}  // namespace

std::vector<Index> mask_of(const Graph& graph, const Expr& term, Reducer reducer) {
  constexpr int deepest_condition = 6;
  std::vector<Index> tests;
  if (reducer != Reducer::sum && reducer != Reducer::min && reducer != Reducer::max) return tests;
  std::vector<Expr> factors{definition_of(graph, term).value_or(term)};
  if (reducer == Reducer::sum) factors = factors_of(graph, term, [](const Expr&) { return true; });
  for (const Expr& factor : factors) {
    if (reducer == Reducer::sum) std::ranges::copy(mask_of_weight(graph, factor), std::back_inserter(tests));
    for (int arm = 1; arm <= 2 && factor->is(Op::select); ++arm) {
      const Expr& other = factor->operands[3 - arm];
      if (other->is_constant() && other->value == identity_of(reducer, computed(other->type)))
        add_tests(graph, factor->operands[0], arm == 1, deepest_condition, tests);
    }
  }
  return tests;
}

}  // namespace ricci
