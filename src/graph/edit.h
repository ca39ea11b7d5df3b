#pragma once
#include <string>
#include <unordered_map>

#include "graph/graph.h"

namespace ricci {

/// Hands out identifiers that differ from one another and from the language's own.
class NamePool {
 public:
  NamePool() = default;
  /// Starts with every name in `graph` taken.
  explicit NamePool(const Graph& graph);

  void reserve(const std::string& name) { uses_.try_emplace(name, 1); }
  /// `wanted` if it is free; else `wanted_2`, `wanted_3` and so on.
  [[nodiscard]] std::string fresh(const std::string& wanted);

 private:
  std::unordered_map<std::string, int> uses_;
};

[[nodiscard]] std::vector<Index> extents_of(std::span<const Index> axes);

[[nodiscard]] std::vector<Index> dense_strides(std::span<const Index> shape);

/// The value of `size` at the sizes that the search plans for. A leaf that is no symbol of the graph counts as 0.
[[nodiscard]] std::int64_t typical(const Graph& graph, const Index& size);
[[nodiscard]] double typical_product(const Graph& graph, std::span<const Index> sizes);

[[nodiscard]] inline bool is_variable(const Atom& leaf) { return leaf.kind == Atom::Kind::variable; }

/// Appends a tensor. Its shape is that of the stage's axes, or for a scatter of its initial values.
TensorId add_stage(Graph& graph, std::string name, DType dtype, Stage stage, std::string label = {});

/// The stage's body, then the subscripts of its scatter.
[[nodiscard]] std::vector<Expr> expressions_of(const Stage& stage);

/// The tensors that a stage reads, its initial values included. They may repeat.
[[nodiscard]] std::vector<TensorId> producers_of(const Stage& stage);

/// Makes a stage read tensor `numbers[id]` where it read `id`.
void renumber(Stage& stage, const std::vector<TensorId>& numbers);

/// Applies `transform` to each of the stage's expressions.
void transform_expressions(Stage& stage, const std::function<Expr(const Expr&)>& transform);

/// Leaves only these tensors, in this order.
void keep_tensors(Graph& graph, std::span<const TensorId> order);

/// Removes the tensors on which no result depends, but for the inputs.
void drop_unused_tensors(Graph& graph);

}  // namespace ricci
