#pragma once
#include "lower/plan.h"
#include "schedule/schedule.h"

namespace ricci {

/// The one lowering. Throws an `Error` with the reason if the schedule does not fit the graph or the target.
[[nodiscard]] Plan lower(const Graph& graph, const Schedule& schedule, const Target& target);

}  // namespace ricci
