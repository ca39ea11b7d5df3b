#pragma once
#include "graph/graph.h"

namespace ricci {

/// Tests on indices, such that `term` is the reducer's identity wherever one of them is negative.
///
///     j <= i ? Dot(i,j) : -inf, under a maximum   =>   i - j
[[nodiscard]] std::vector<Index> mask_of(const Graph& graph, const Expr& term, Reducer reducer);

}  // namespace ricci
