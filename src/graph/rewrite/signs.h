#pragma once
#include "graph/graph.h"

namespace ricci {

/// Whether a float is surely not above 0, as are `-d * d` and a term less the maximum of its kind. It may be NaN.
[[nodiscard]] bool is_never_positive(const Graph& graph, const Expr& expr);

}  // namespace ricci
