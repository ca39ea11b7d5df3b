#pragma once
#include "graph/gradient/writer.h"

namespace ricci {

/// Values that a stage merges into its tensor, and their adjoint.
struct Seed {
  Expr value;
  std::vector<Index> variables;
  Product adjoint = {};
};

/// Carries the adjoint of a tensor through its reducer: to its body, and for a scatter to the body of its
/// element-wise initial stage.
/// `adjoint` is a read at `axes`, which run over the whole tensor.
[[nodiscard]] std::vector<Seed> seeds_of(StageWriter& writer, TensorId tensor, const Expr& adjoint,
                                         std::span<const Index> axes);

}  // namespace ricci
