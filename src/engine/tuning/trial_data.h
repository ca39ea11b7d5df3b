#pragma once
#include <cstddef>

#include "engine/problem.h"
#include "engine/tuning/bench.h"

namespace ricci {

/// Each argument keeps its strides, and is no better aligned than its spec says.
[[nodiscard]] TrialLayout trial_layout(const Problem& problem);

/// Copies the user's data into host memory with that layout. Where a spec stands for a tensor, it makes data up:
/// floats between -1 and 1, and integers that are 0 or 1.
void fill_trial_data(std::byte* data, const TrialLayout& layout, const Problem& problem, Values inputs, Values outputs,
                     const Queue& queue);

}  // namespace ricci
