#pragma once
#include <mutex>
#include <string>
#include <vector>

#include "engine/binding.h"
#include "engine/key_cache.h"
#include "ricci/executor.h"
#include "schedule/schedule.h"

namespace ricci {

struct Executor::State {
  State(Problem problem, Schedule schedule, Routine routine);

  Problem problem;
  Schedule schedule;
  std::string schedule_text;
  Routine routine;
  Steps typical_steps;
  std::vector<KernelInfo> kernels;

  mutable KeyCache<Binding> bindings{256};
  mutable std::once_flag source_is_made;
  mutable std::string source;

  /// Lowers the schedule again: a plan is too large to keep.
  [[nodiscard]] Plan plan() const;
};

/// Lowers and compiles. Throws if the schedule does not fit.
[[nodiscard]] Executor make_executor(Problem problem, Schedule schedule);

/// Likewise, for a schedule that the user did not give. If NVRTC refuses it, the search's next best takes its place.
[[nodiscard]] Executor make_default_executor(Problem problem, Schedule schedule);

/// The signature of a call that is to run on the host, whatever it was compiled for.
[[nodiscard]] Signature host_signature(const Def& def, Values inputs, const Outputs& outputs);

}  // namespace ricci
