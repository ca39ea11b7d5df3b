#pragma once
#include <span>
#include <string>
#include <string_view>

#include "ricci/spec.h"

namespace ricci {

/// The def named `einsum` that NumPy's notation stands for. It depends on the operands' types and ranks and on
/// which of their sizes are 1, since those broadcast, but on nothing else. Throws a `SourceError`.
///
///     "ij,jk"   =>   Result(i,k) +=! Operand0(i,j) * Operand1(j,k)
[[nodiscard]] std::string einsum_program(std::string_view notation, std::span<const Spec> operands);

}  // namespace ricci
