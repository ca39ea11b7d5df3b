#pragma once
#include "base/target.h"
#include "lower/kernel.h"
#include "lower/prepared.h"

namespace ricci {

/// A kernel's loops and values, with every access scalar and guarded, and no barriers.
/// `in_memory` says, by tensor, which are in global memory when it starts.
[[nodiscard]] Kernel build_kernel(const Prepared& prepared, const KernelSchedule& schedule,
                                  const std::vector<bool>& in_memory, const Target& target, size_t node_limit);

/// Whether a tensor can be stored at its leader's points: all its axes are the leader's.
[[nodiscard]] bool follows_pointwise(const Stage& follower, const Stage& leader);

/// Whether two points of a scatter that differ only in `axis` can write one element.
[[nodiscard]] bool may_collide(const Stage& scatter, const Index& axis);

}  // namespace ricci
