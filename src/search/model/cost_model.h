#pragma once
#include "search/model/features.h"

namespace ricci {

/// The time that each resource alone would take, in seconds, and the prediction that they add up to.
struct Estimate {
  double arithmetic = 0;
  double on_chip = 0;  ///< Shared memory and the first-level cache.
  double cache = 0;
  double memory = 0;
  double latency = 0;
  double analytic_seconds = 0;
  double seconds = 0;    ///< On a GPU, with the learned correction.
  double registers = 0;  ///< For each thread, within the cap.
  double spilled = 0;
  double resident_blocks = 0;  ///< On one multiprocessor.
};

[[nodiscard]] Estimate analytic_estimate(const Features& features, const Target& target);
[[nodiscard]] Estimate estimate(const Features& features, const Target& target);

/// The numbers above, by name.
[[nodiscard]] std::vector<std::pair<std::string_view, double>> named_numbers(const Features& features,
                                                                             const Estimate& estimate);

/// What any kernel costs, and what it takes at best to do this much.
[[nodiscard]] double least_seconds(double bytes, double operations, const Target& target);

}  // namespace ricci
