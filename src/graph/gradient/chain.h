#pragma once
#include "graph/gradient/derivatives.h"
#include "graph/graph.h"

namespace ricci {

/// What one read receives at each point of its stage.
struct ReadAdjoint {
  Expr read;
  Product adjoint;
};

/// The chain rule within one expression.
class ChainRule {
 public:
  /// `active` says which tensors of `graph` vary with an input whose gradient is wanted.
  ChainRule(const Graph& graph, const std::vector<bool>& active) : graph_(graph), active_(active) {}

  [[nodiscard]] bool is_active(const Expr& root) const;

  /// Carries `seed` from `root` to its reads of active tensors. `value` is the cheapest way to get `root`.
  [[nodiscard]] std::vector<ReadAdjoint> pass_back(const Expr& root, const Expr& value, const Product& seed);

 private:
  std::optional<Product> pass_to(const Expr& user, size_t operand, const Expr& value, const Product& adjoint);

  const Graph& graph_;
  const std::vector<bool>& active_;
  Derivatives derivatives_;
};

/// Whether a read's subscripts lie within its tensor.
[[nodiscard]] Expr is_inside(const Graph& graph, const Expr& read);

}  // namespace ricci
