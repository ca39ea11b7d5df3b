#pragma once
#include "search/sketch/outline.h"

namespace ricci {

/// What a schedule's factors say of its kernel. It is rough, but takes a hundredth of the time that lowering does.
struct Sketch {
  Features features;
  double busy_lanes = 1;     ///< The share of the threads' points that lie inside their tensors.
  double recomputation = 1;  ///< How many times the least arithmetic it does.
  double seconds = 0;        ///< By the analytic cost model.
};

[[nodiscard]] Sketch sketch_of(const Outline& outline, const KernelSchedule& schedule, const Target& target);

}  // namespace ricci
