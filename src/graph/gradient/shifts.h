#pragma once
#include "graph/graph.h"

namespace ricci {

/// Whether `results` would stay the same if any numbers were added to the elements of `tensor`, as with the maximum
/// that a softmax subtracts. The gradient of such a tensor is 0, and leaving it out saves two reductions.
/// False means unknown.
[[nodiscard]] bool cancels_out(const Graph& graph, TensorId tensor, std::span<const TensorId> results);

}  // namespace ricci
