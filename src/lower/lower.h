#pragma once
#include "lower/plan.h"
#include "lower/prepared.h"

namespace ricci {

/// The one lowering. Throws an `Error` with the reason if the schedule does not fit the graph or the target.
[[nodiscard]] Plan lower(const Graph& graph, const Schedule& schedule, const Target& target);

/// One kernel of it, as the search weighs it. `in_memory` says, by tensor, which are in global memory when it
/// starts. It gives up on a kernel of more than `most_operations`.
[[nodiscard]] Kernel lower_kernel(const Prepared& prepared, const KernelSchedule& schedule,
                                  const std::vector<bool>& in_memory, const Target& target, size_t most_operations);

/// The same with a far higher limit, and with ordinary copies where the tensors' layout rules `tma` out.
[[nodiscard]] Kernel lower_as_layouts_allow(const Prepared& prepared, KernelSchedule schedule,
                                            const std::vector<bool>& in_memory, const Target& target);

}  // namespace ricci
