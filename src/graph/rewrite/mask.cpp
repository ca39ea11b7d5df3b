#include "graph/rewrite/mask.h"

#include <algorithm>

#include "graph/rewrite/products.h"
#include "graph/rewrite/stages.h"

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

}  // namespace

std::vector<Index> mask_of(const Graph& graph, const Expr& term, Reducer reducer) {
  constexpr int deepest_condition = 6;
  std::vector<Index> tests;
  if (reducer != Reducer::sum && reducer != Reducer::min && reducer != Reducer::max) return tests;
  std::vector<Expr> factors{definition_of(graph, term).value_or(term)};
  if (reducer == Reducer::sum) factors = factors_of(graph, term, [](const Expr&) { return true; });
  for (const Expr& factor : factors) {
    for (int arm = 1; arm <= 2 && factor->is(Op::select); ++arm) {
      const Expr& other = factor->operands[3 - arm];
      if (other->is_constant() && other->value == identity_of(reducer, computed(other->type)))
        add_tests(graph, factor->operands[0], arm == 1, deepest_condition, tests);
    }
  }
  return tests;
}

}  // namespace ricci
