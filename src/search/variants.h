#pragma once
#include "base/target.h"
#include "lower/prepared.h"

namespace ricci {

/// The rewrites that never do harm.
constexpr Rewrites usual_rewrites{.flatten = true, .factor = true, .separate = true};

/// The other sets of rewrites that may pay for a graph. `usual` is that graph after the usual ones.
[[nodiscard]] std::vector<Rewrites> promising_rewrites(const Graph& graph, const Graph& usual, const Target& target);

}  // namespace ricci
