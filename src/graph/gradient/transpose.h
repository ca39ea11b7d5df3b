#pragma once
#include "graph/gradient/chain.h"
#include "graph/gradient/writer.h"

namespace ricci {

/// A read's adjoint, on its way to the tensor that was read.
struct Flow {
  std::string name;  ///< For the stages that it needs.
  DType type;
  std::vector<Index> variables;  ///< Of the stage that reads.
  ReadAdjoint at_read;
};

/// For each element `axes` of the tensor, the sum of the adjoints at the points that read it:
///
///     Y(t) +=! X(t + k) * W(k)   =>   dX(i) +=! pad(dY(i - k), 0) * W(k)
///
/// Nothing, if the subscripts cannot be solved for those points.
[[nodiscard]] std::optional<Product> as_gather(StageWriter& writer, const Flow& flow, std::span<const Index> axes);

/// The same sum as a scatter, which can do any subscripts. Its initial values are still to be set.
[[nodiscard]] Stage as_scatter(StageWriter& writer, const Flow& flow);

}  // namespace ricci
