#pragma once
#include <string>

#include "graph/graph.h"

namespace ricci {

/// The graph as a program that computes the same results.
[[nodiscard]] std::string to_string(const Graph& graph);

}  // namespace ricci
