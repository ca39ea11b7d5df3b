#pragma once
#include "base/target.h"
#include "lower/kernel.h"

namespace ricci::simulator {

/// Each throws an `Error` for what breaks the rules of lower/kernel.h whatever the data are.
void verify(const Kernel& kernel, const Target& target);
void verify(const Statement& statement, const Kernel& kernel, const Target& target);

}  // namespace ricci::simulator
