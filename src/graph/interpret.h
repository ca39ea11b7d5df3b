#pragma once
#include <dlpack/dlpack.h>

#include <span>

#include "graph/graph.h"

namespace ricci {

enum class Arithmetic : std::uint8_t {
  as_typed,   ///< Each operation rounds to its type; sums and products of floats accumulate in double.
  in_double,  ///< All float arithmetic is carried in double, but for explicit casts to 16 bits.
};

/// The reference that defines what a graph computes. `arguments` are host tensors: the inputs, then the
/// results. A `by_value` input is a tensor of rank 0. Each is read or written in its own element type, so
/// a float result can be taken in double. Results may overlap inputs.
///
/// After a bad subscript it stores the results, then throws an `Error` that names the tensor.
void interpret(const Graph& graph, std::span<const DLTensor> arguments, Arithmetic arithmetic = Arithmetic::as_typed);

}  // namespace ricci
