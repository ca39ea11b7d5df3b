#pragma once
#include <string>

namespace ricci {

/// Writes a warning to standard error, unless this process has given the same one before.
void warn_once(const std::string& message);

}  // namespace ricci
