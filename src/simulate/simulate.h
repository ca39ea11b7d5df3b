#pragma once
#include <dlpack/dlpack.h>

#include <optional>
#include <span>
#include <string>

#include "lower/plan.h"

namespace ricci {

/// Runs a plan for any target on host memory, with one tensor for each argument; a number is a tensor of rank 0.
/// Returns the message of a bad subscript, if a kernel reported one.
///
/// Throws an `Error` that names the kernel, thread and statement where the plan does something undefined:
/// an access that is out of range or misaligned, a race, a divergent barrier or shuffle, a copy that is read before
/// it is awaited, an index outside its bounds, or an undefined value that reaches global memory or the address of
/// a store. An undefined value that is never used, or that a `select` discards, is legal; so is a load at an
/// undefined index that is kept within its bounds, whose result is undefined in turn.
std::optional<std::string> simulate(const Plan& plan, std::span<const DLTensor> arguments);

}  // namespace ricci
