#pragma once
#include <string>

#include "lower/plan.h"

namespace ricci {

/// One statement on one line, without the blocks that it holds.
[[nodiscard]] std::string heading_of(const Statement& statement, const Kernel& kernel);

[[nodiscard]] std::string to_string(const Kernel& kernel);
[[nodiscard]] std::string to_string(const Plan& plan);

}  // namespace ricci
