#pragma once
#include <gmock/gmock.h>

#include <string>

#include "base/source.h"

namespace ricci {

/// The `SourceError` that `action` throws, as "highlighted text: message".
template <typename Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const SourceError& error) {
    return error.highlighted_text() + ": " + error.message();
  }
  return "accepted";
}

/// The whole text of the `Error` that `action` throws.
template <typename Action>
std::string report_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace ricci
