#pragma once
#include "graph/graph.h"

namespace ricci {

/// The operands of nested float multiplications, left to right. Element-wise stages for which
/// `look_into` holds are replaced by their definitions.
[[nodiscard]] std::vector<Expr> factors_of(const Graph& graph, const Expr& product,
                                           const std::function<bool(const Expr& definition)>& look_into);

/// The product of one or more floats. It is 16-bit-typed only if they all are.
[[nodiscard]] Expr product_of(std::span<const Expr> factors);

}  // namespace ricci
