#pragma once
#include <string>
#include <vector>

#include "dispatch/operator.h"

namespace ricci {

/// Runs each implementation on scratch copies, rejects those that disagree with the first that runs, and times the
/// rest. The winner comes first, and goes into the tuning database.
[[nodiscard]] std::vector<ImplementationTime> hold_contest(const Operator::State& op, const CallLayout& layout,
                                                           Operands inputs, const TuneOptions& options);

/// These two are empty if there is none.
[[nodiscard]] std::string winner_of(const std::vector<ImplementationTime>& times);
[[nodiscard]] std::string stored_winner(const Operator::State& op, const CallLayout& layout);

}  // namespace ricci
