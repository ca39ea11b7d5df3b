#pragma once
#include "language/program.h"

namespace ricci {

/// One subscript that can bound an index.
struct Constraint {
  NodeId read;
  int axis;
  NodeId subscript;
};

/// The subscripts that take part in a statement's range inference.
[[nodiscard]] std::vector<Constraint> constraints_of(const Def& def, const Assignment& statement);

/// Sets `shapes_a_range` on the inputs.
void find_scalars_in_ranges(Def& def);

}  // namespace ricci
