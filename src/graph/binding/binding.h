#pragma once
#include "graph/edit.h"
#include "graph/sizes.h"
#include "language/types.h"
#include "ricci/spec.h"

namespace ricci {

/// The values `low : low + extent`.
struct Range {
  Index low;
  Index extent;

  [[nodiscard]] Index last() const { return low + extent - 1; }
};

/// What a tensor's name stands for at some point of a def.
struct Version {
  TensorId id = -1;
  std::vector<Range> box = {};             ///< The subscripts that programs use; the graph's start at 0.
  std::optional<std::int64_t> value = {};  ///< Of a scalar that shapes a range.
};

/// A def on its way to a graph. A question about symbolic sizes is answered for the typical ones,
/// and the answer becomes an assumption of the graph.
struct BoundDef {
  const Def& def;
  Typing typing = {};
  std::vector<std::optional<Index>> sizes = {};  ///< As `Def::sizes`.
  std::vector<Version> versions = {};            ///< As `Def::tensors`.
  NamePool names = {};
  Graph graph = {};

  [[nodiscard]] std::int64_t typical(const Index& index) const { return ricci::typical(graph, index); }
  [[nodiscard]] std::string describe(const Range& range) const;
  /// Decides `left <= right`.
  bool at_most(const Index& left, const Index& right);
  bool equal(const Index& left, const Index& right) { return at_most(left, right) && at_most(right, left); }
  /// Whether `test >= 0` for all values of its variables. If that is not shown, nothing is assumed.
  bool proves(const Index& test);
};

/// Checks the inputs against the signature, and binds its type variables and sizes.
void bind_inputs(BoundDef& binding, std::span<const Spec> inputs, const SizeLimits& limits);

/// Appends the results' arguments, once every statement is in the graph.
void bind_results(BoundDef& binding, std::span<const Spec> outputs);

}  // namespace ricci
