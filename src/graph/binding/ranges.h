#pragma once
#include "graph/binding/binding.h"

namespace ricci {

/// An index of a statement, once its range is known.
struct Axis {
  Index variable;  ///< It starts at 0.
  Index low;

  [[nodiscard]] Index value() const { return low + variable; }
  [[nodiscard]] Range range() const { return {low, variable.extent()}; }
};

/// Finds the range of each of a statement's indices, by the rounds that docs/language.md describes.
/// `target` has what is already known of the box of the left side.
[[nodiscard]] std::vector<Axis> infer_ranges(BoundDef& binding, const Assignment& statement,
                                             std::span<const std::optional<Range>> target);

}  // namespace ricci
