#pragma once
#include "language/program.h"

namespace ricci {

struct Type {
  DType dtype = DType::int32;
  bool literal = false;  ///< Made of literals alone. Such a float takes the type of the float that it meets.
  bool known = true;     ///< False where it depends on a type variable that is not bound yet.

  [[nodiscard]] bool adapts() const { return literal && is_float(dtype); }
};

/// The types in a def, for one binding of its type variables.
struct Typing {
  std::vector<Type> nodes;
  std::vector<Type> tensors;
  /// For each statement, the type in which it reduces and merges, before conversion to its target's.
  std::vector<Type> statements;

  /// The type to which these nodes are promoted when they meet.
  [[nodiscard]] Type common(std::span<const NodeId> operands) const;
};

/// With no `bindings`, it checks what does not depend on the type variables. Throws a `SourceError`.
[[nodiscard]] Typing check_types(const Def& def, std::span<const DType> bindings = {});

}  // namespace ricci
