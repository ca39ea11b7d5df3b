#pragma once
#include <string_view>

namespace ricci {

/// Each fuzzer defines this. It may refuse the text with an `Error`; any other end is a fault.
void try_text(std::string_view text);

/// Runs what must work for any text that was accepted. An `Error` from it ends the program.
void must_accept(const auto& action) noexcept { action(); }  // NOLINT(bugprone-exception-escape)

}  // namespace ricci
