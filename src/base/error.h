#pragma once
#include <fmt/core.h>

#include <utility>

#include "ricci/error.h"

namespace ricci {

/// Throws an `Error` with a formatted message.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ricci
