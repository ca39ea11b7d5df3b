#pragma once
#include "graph/graph.h"

namespace ricci {

/// `expr`, or the definition of the element-wise stage that it reads, and so on.
[[nodiscard]] Expr look_through(const Graph& graph, Expr expr);

/// For a subtraction: whether it takes a maximum off one of that maximum's own terms.
[[nodiscard]] bool is_below_its_maximum(const Graph& graph, const Expr& difference);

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

/// A sum of the form
///
///     Total(i) +=! value(i,j)
///     S(i)     +=! (value(i,j) - mean(i)) * (value(i,j) - mean(i))
///
/// where `mean` depends on `Total`. It can gather moments about a running mean, and move them to `mean` at the end.
struct CentredSum {
  TensorId total;
  Expr value;
  Expr mean;
};

[[nodiscard]] std::optional<CentredSum> as_centred_sum(const Graph& graph, TensorId id);

/// `expr` as `scale * rest`, for a positive constant scale that may be 1.
struct Scaled {
  double scale;
  Expr rest;
};

[[nodiscard]] Scaled without_scale(const Graph& graph, const Expr& expr);

}  // namespace ricci
