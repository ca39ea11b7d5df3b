#pragma once
#include "graph/graph.h"

namespace ricci {

/// The terms of a sum as tensor cores take them: products whose factors may be rounded to one 16-bit type.
struct MatrixForm {
  DType type;
  std::vector<std::vector<Expr>> products;  ///< Added together; each is a list of factors.
};

/// Nothing unless every factor is 16-bit-typed.
[[nodiscard]] std::optional<MatrixForm> as_matrix_form(const Graph& graph, const Expr& term);

/// Whether a tensor is the sum of one product that has a matrix form.
[[nodiscard]] bool is_16_bit_product(const Graph& graph, TensorId id);

/// The factors of a product that depend on `axis`, or else those that do not, multiplied together.
[[nodiscard]] std::optional<Expr> factors_along(std::span<const Expr> factors, const Index& axis, bool along);

}  // namespace ricci
