#pragma once
#include <span>
#include <vector>

#include "lower/kernel.h"

namespace ricci {

/// A statement's own registers, without those of the blocks that it holds.
[[nodiscard]] std::span<const Register> registers_read(const Statement& statement);
[[nodiscard]] std::span<const Register> registers_written(const Statement& statement);

[[nodiscard]] std::vector<const Block*> blocks_in(const Statement& statement);

}  // namespace ricci
