#pragma once
#include <span>

#include "graph/graph.h"
#include "graph/sizes.h"
#include "language/program.h"
#include "ricci/spec.h"

namespace ricci {

/// Binds a def to its arguments and infers every range and shape. With no `outputs` the results are
/// dense, and their old contents are never read. Throws an `Error` that points into the source.
///
/// A `by_value` input takes the signature's type, which its `Argument` then gives.
/// A graph with symbols serves a call whose shapes and strides equal its arguments' (the stride of an
/// axis of size 1 means nothing) and that meets its assumptions. For any other call, build again with
/// that call's sizes: this gives either another graph or the right error.
[[nodiscard]] Graph build_graph(const Def& def, std::span<const Spec> inputs, std::span<const Spec> outputs = {},
                                const Options& options = {}, const SizeLimits& limits = {});

/// Gives a layout to an argument that a rewrite has added. Throws an `Error` if `spec` has another type or shape.
void bind_argument(Graph& graph, int position, const Spec& spec);

}  // namespace ricci
