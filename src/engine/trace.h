#pragma once
#include <span>
#include <string_view>

#include "ricci/operand.h"

namespace ricci {

/// Whether an environment variable is set to something other than 0, false or off.
[[nodiscard]] bool is_switched_on(const char* variable);

/// `RICCI_TRACE`, as it was when Ricci was loaded.
extern const bool is_tracing;

/// Writes a call to standard error, as one line of JSON.
void trace_call(std::string_view name, std::string_view implementation, DLDevice device,
                std::span<const Operand> inputs, bool cache_hit);
void trace_call(std::string_view name, std::string_view implementation, DLDevice device, Values inputs, bool cache_hit);

}  // namespace ricci
