#pragma once
#include "search/model/features.h"
#include "search/space/space.h"

namespace ricci::cpu {

/// For one block, `latency` has the cycles of its core with all data in the first-level cache. `work.issued` and
/// `work.cached` have the cycles that its arithmetic and its accesses alone would take.
[[nodiscard]] Features features_of(const Kernel& kernel, const Graph& graph, const Target& target);

/// From the counts of a sketch, which knows nothing of the code.
[[nodiscard]] double rough_seconds(const Features& sketched, const Target& target);

/// SIMD lanes along one axis, a tile of registers, packed operands and the loops that reuse them.
[[nodiscard]] KernelSchedule sample(const KernelSpace& space, Dice& dice);

/// A tile of registers for a box that is computed, whose lanes lie along its innermost dimension.
void sample_dealt(const KernelSpace& space, const KernelSchedule& schedule, Nest& nest, Dice& dice);

/// The dimension of a tensor that the leader's lanes run along, as `Staging::innermost` takes it.
[[nodiscard]] int dimension_of_lanes(const KernelSchedule& schedule, const KernelSpace::Stageable& tensor);

}  // namespace ricci::cpu
