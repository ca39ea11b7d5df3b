#pragma once
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "base/target.h"
#include "random/programs.h"

namespace ricci::random_tests {

enum class Runner : std::uint8_t { simulator, hardware, compiler_only };

/// How many kernels used each unit.
struct TensorCoverage {
  std::atomic<int> mma = 0;
  std::atomic<int> wgmma = 0;
  std::atomic<int> tma = 0;
};

/// One random program, laid out at random, under one random schedule. Every fifth seed takes its gradient.
struct Trial {
  std::uint64_t seed;
  Target target;
  Runner runner;
  TensorCoverage* products = nullptr;  ///< If set, the program is one for tensor cores.
  Limits limits = {};
  bool plain_layout = false;
  int attempt = 0;  ///< Picks the schedule.
};

/// What went wrong, with the program, its specs and its schedule; nothing, if the interpreter's results came out.
[[nodiscard]] std::optional<std::string> failure_of(const Trial& trial);

/// The report of the smallest failing variant that a short search finds.
[[nodiscard]] std::string shrunk_failure(Trial trial, std::string failure);

}  // namespace ricci::random_tests
