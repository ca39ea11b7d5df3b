#pragma once
#include "graph/graph.h"
#include "schedule/schedule.h"

namespace ricci {

/// A schedule with positions in place of names, which fits every renaming of the program; and the way back.
[[nodiscard]] Schedule without_names(Schedule schedule, const Graph& graph);
[[nodiscard]] Schedule with_names(Schedule schedule, const Graph& graph);

}  // namespace ricci
