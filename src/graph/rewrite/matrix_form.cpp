#include "graph/rewrite/matrix_form.h"

#include <algorithm>

#include "graph/rewrite/products.h"

namespace ricci {

std::optional<MatrixForm> as_matrix_form(const Graph& graph, const Expr& term) {
  constexpr size_t most_products = 8;
  MatrixForm form{term->type};
  std::vector<Expr> pending{term};
  while (!pending.empty() && form.products.size() < most_products) {
    const Expr next = pending.back();
    pending.pop_back();
    if (next->is(Op::add)) {
      pending.insert(pending.end(), next->operands.rbegin(), next->operands.rend());
    } else if (next->is(Op::fma)) {
      pending.insert(pending.end(), {product_of(std::span(next->operands).first(2)), next->operands[2]});
    } else {
      form.products.push_back(factors_of(graph, next, [](const Expr&) { return false; }));
    }
  }
  if (!pending.empty()) return std::nullopt;
  form.type = form.products.front().front()->type;
  const auto has_the_type = [&](const std::vector<Expr>& factors) {
    return std::ranges::all_of(factors, [&](const Expr& factor) { return factor->type == form.type; });
  };
  return is_16_bit_float(form.type) && std::ranges::all_of(form.products, has_the_type) ? std::optional(form)
                                                                                        : std::nullopt;
}

bool is_16_bit_product(const Graph& graph, TensorId id) {
  const std::optional<Stage>& stage = graph[id].stage;
  return stage && !stage->scatter && stage->reducer == Reducer::sum && stage->body->is(Op::multiply) &&
         as_matrix_form(graph, stage->body).has_value();
}

std::optional<Expr> factors_along(std::span<const Expr> factors, const Index& axis, bool along) {
  std::vector<Expr> chosen;
  std::ranges::copy_if(factors, std::back_inserter(chosen),
                       [&](const Expr& factor) { return mentions(factor, axis) == along; });
  return chosen.empty() ? std::nullopt : std::optional(product_of(chosen));
}

}  // namespace ricci
