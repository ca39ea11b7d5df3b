#pragma once
#include <map>
#include <tuple>

#include "graph/gradient/product.h"

namespace ricci {

/// The derivatives of the float operations, with ties broken as PyTorch breaks them.
class Derivatives {
 public:
  /// The share of `adjoint` that passes to one operand of `operation`, whose value is `result`.
  /// Nothing, where the derivative is 0 everywhere. Throws an `Error` if there is no derivative.
  [[nodiscard]] std::optional<Product> pass_back(const Product& adjoint, const Expr& operation, size_t operand,
                                                 const Expr& result);

 private:
  const Expr& formula(Op op, DType type, size_t operand);

  std::map<std::tuple<Op, DType, size_t>, Expr> formulas_;
};

}  // namespace ricci
