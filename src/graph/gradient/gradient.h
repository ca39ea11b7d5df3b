#pragma once
#include "graph/graph.h"

namespace ricci {

/// Which gradients a backward graph gives, and from what. Both are positions in a def's signature.
struct GradientRequest {
  std::vector<int> inputs;   ///< Those whose gradients are wanted.
  std::vector<int> results;  ///< Those that have a cotangent.
};

/// The reverse-mode derivative of a graph that does not read its results' old contents.
///
///     def f(X, W) -> (Y)   =>   def f_backward(X, W, dY) -> (dX, dW)
///
/// It recomputes what it needs of `forward`, and can itself be differentiated. The new arguments are dense.
/// Throws an `Error` if an input or a result is not a float, or something between them has no derivative.
[[nodiscard]] Graph gradient(const Graph& forward, const GradientRequest& request);

}  // namespace ricci
