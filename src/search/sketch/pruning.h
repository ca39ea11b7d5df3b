#pragma once
#include <array>

#include "search/sketch/sketch.h"

namespace ricci {

struct Limits {
  const Target& target;
  double operations;  ///< That lowering may make.
};

/// A reason to pass a schedule over without lowering it.
struct Rule {
  std::string_view name;
  bool is_hard;  ///< A soft rule gives way where nothing keeps it.
  /// What the schedule asks for, over what is allowed.
  double (*strain)(const Sketch&, const Limits&);
};

extern const std::array<Rule, 7> rules;

/// What became of the schedules that a search drew.
struct Census {
  std::array<std::int64_t, rules.size()> pruned = {};
  std::int64_t unpromising = 0;  ///< By their sketches.
  std::int64_t repeated = 0;
  std::int64_t illegal = 0;
  std::int64_t weighed = 0;

  Census& operator+=(const Census& more);
};

[[nodiscard]] std::string to_string(const Census& census);

/// Counts the first rule that the sketch breaks, if any.
[[nodiscard]] bool is_pruned(const Sketch& sketch, const Limits& limits, bool only_hard, Census& census);

/// 1 within the rules, and more the further it is outside them, so that a search can find its way in.
[[nodiscard]] double penalty_for(const Sketch& sketch, const Limits& limits);

}  // namespace ricci
