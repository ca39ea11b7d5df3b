#pragma once
#include <cstdint>

namespace ricci {

enum class Precision : std::uint8_t {
  standard,  ///< The accuracy limits of the language hold.
  fast,      ///< Any hardware approximation may be used.
};

/// Choices that may change a program's results, so the search never makes them.
struct Options {
  Precision precision = Precision::standard;
  bool deterministic = false;  ///< Scatters too give the same bits on every run.

  bool operator==(const Options&) const = default;
};

}  // namespace ricci
