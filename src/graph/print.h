#pragma once
#include <string>

#include "graph/graph.h"

namespace ricci {

/// The graph as a program that computes the same results.
[[nodiscard]] std::string to_string(const Graph& graph);

/// One expression, in the notation of the language.
[[nodiscard]] std::string to_string(const Graph& graph, const Expr& expr);

}  // namespace ricci
