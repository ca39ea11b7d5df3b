#pragma once
#include <optional>
#include <vector>

#include "engine/problem.h"
#include "schedule/schedule.h"

namespace ricci {

/// The tuning database's winner, if it has one. A stale one is passed over with a warning.
[[nodiscard]] std::optional<Schedule> tuned_schedule(const Problem& problem);

/// The layouts with dynamic sizes that have been tuned for the same program and device, the nearest in size first.
[[nodiscard]] std::vector<Signature> tuned_dynamic_layouts(const Problem& problem);

/// The winner for the same program and device whose sizes are nearest, among those that fit this problem.
[[nodiscard]] std::optional<Schedule> neighbouring_schedule(const Problem& problem);

void store_tuned_schedule(const Problem& problem, const Schedule& schedule, double seconds, bool keep_faster);

/// The cost model's choice, through the disk cache.
[[nodiscard]] Schedule modelled_schedule(const Problem& problem);

/// The schedule in `text`; without one, the tuned schedule or else the cost model's.
[[nodiscard]] Schedule schedule_for(const Problem& problem, const std::string& text = {});

}  // namespace ricci
