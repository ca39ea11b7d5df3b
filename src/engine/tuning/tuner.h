#pragma once
#include "engine/problem.h"
#include "ricci/function.h"

namespace ricci {

/// Measures schedules for a problem on copies of these arguments, stores the winner and returns it.
/// If the budget ends before anything could be compared, it returns what an untuned call would use.
[[nodiscard]] Executor tune_problem(Problem problem, DLDevice device, Values inputs, Values outputs,
                                    const TuneOptions& options);

}  // namespace ricci
