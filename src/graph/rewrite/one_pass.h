#pragma once
#include "graph/graph.h"

namespace ricci {

/// A sum of the form
///
///     Top(i)  max=! scale * score(i,j)
///     S(i,d)    +=! exp(scale * score(i,j) - Top(i)) * weight(i,j,d)
///
/// It need not wait for `Top`: it can subtract the largest score so far, and be rescaled when that grows.
struct ShiftedSum {
  TensorId top;
  Expr score;  ///< Over the sum's axes.
  double scale;
  std::optional<Expr> weight;
};

[[nodiscard]] std::optional<ShiftedSum> as_shifted_sum(const Graph& graph, TensorId id);

/// `expr` as `scale * rest`, for a positive constant scale that may be 1.
struct Scaled {
  double scale;
  Expr rest;
};

[[nodiscard]] Scaled without_scale(const Graph& graph, const Expr& expr);

}  // namespace ricci
