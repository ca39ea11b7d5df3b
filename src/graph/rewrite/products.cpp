#include "graph/rewrite/products.h"

#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

/// A 16-bit factor may use tensor cores, which the float parts of its definition may not.
bool keeps_type(const Expr& read, const Expr& definition) {
  return !is_16_bit_float(read->type) || definition->type == read->type;
}

}  // namespace

std::vector<Expr> factors_of(const Graph& graph, const Expr& product,
                             const std::function<bool(const Expr&)>& look_into) {
  constexpr size_t most_steps = 64;  // Repeated squaring would double the list at every step.
  std::vector<Expr> factors{product};
  size_t steps = 0;
  for (size_t at = 0; at < factors.size() && steps < most_steps;) {
    const Expr factor = factors[at];
    if (factor->is(Op::multiply)) {
      factors[at] = factor->operands[0];
      factors.insert(factors.begin() + at + 1, factor->operands[1]);
      ++steps;
    } else if (const auto definition = definition_of(graph, factor);
               definition && keeps_type(factor, *definition) && look_into(*definition)) {
      factors[at] = *definition;
      ++steps;
    } else {
      ++at;
    }
  }
  return factors;
}

Expr product_of(std::span<const Expr> factors) {
  Expr product = factors.front();
  for (const Expr& factor : factors.subspan(1)) {
    const DType type = product->type == factor->type ? factor->type : computed(factor->type);
    product = Expr::apply(Op::multiply, type, {product, factor});
  }
  return product;
}

}  // namespace ricci
