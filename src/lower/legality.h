#pragma once
#include "base/target.h"
#include "lower/kernel.h"
#include "lower/prepared.h"

namespace ricci {

/// Throws, with the reason, if a kernel's schedule cannot mean anything for this graph and target.
/// Limits that depend on the code, such as that on shared memory, are checked as it is built.
void check_legal(const Prepared& prepared, const KernelSchedule& schedule, const std::vector<bool>& in_memory,
                 const Target& target);

/// The registers that a thread must start with, for its widest instruction. Anything else can spill.
[[nodiscard]] int least_registers(const Kernel& kernel);

/// Throws if a kernel could hang, or lacks those registers.
void check_built(const Kernel& kernel);

/// The tensors that a kernel writes to global memory; the leader is first.
[[nodiscard]] std::vector<TensorId> written_by(const Prepared& prepared, const KernelSchedule& schedule);

/// The tensors that a kernel computes or loads to write `written`, in order.
[[nodiscard]] std::vector<TensorId> needed_by(const Prepared& prepared, std::span<const TensorId> written,
                                              const std::vector<bool>& in_memory);

}  // namespace ricci
