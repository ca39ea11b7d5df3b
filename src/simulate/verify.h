#pragma once
#include <string_view>

#include "base/target.h"
#include "lower/kernel.h"

namespace ricci::simulator {

/// Each throws an `Error` for what breaks the rules of lower/kernel.h whatever the data are.
void verify(const Kernel& kernel, const Target& target);
void verify(const Statement& statement, const Kernel& kernel, const Target& target);

/// The parts of those checks that concern tensor cores and the copy engine.
void verify_tensor_parts(const Kernel& kernel, const Target& target);
void verify_tensor_parts(const Statement& statement, const Kernel& kernel, const Target& target);

void require(bool holds, std::string_view complaint);

}  // namespace ricci::simulator
