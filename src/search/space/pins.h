#pragma once
#include "schedule/schedule.h"

namespace ricci {

/// Overwrites the choices in `schedule` that `pins` names: each axis that it splits, each tensor that it stages,
/// and each setting that it does not leave at its default.
void apply_pins(const KernelSchedule& pins, KernelSchedule& schedule);

}  // namespace ricci
