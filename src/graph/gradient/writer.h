#pragma once
#include "graph/edit.h"
#include "graph/gradient/product.h"

namespace ricci {

/// Adds stages to a graph, and finds again one that it has added before.
class StageWriter {
 public:
  StageWriter(Graph& graph, NamePool names) : graph_(graph), names_(std::move(names)) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] std::string fresh(const std::string& name) { return names_.fresh(name); }
  [[nodiscard]] Index fresh_variable(const std::string& name, const Index& extent) {
    return Index::variable(fresh(name), extent);
  }

  /// A tensor that nothing else shares.
  TensorId add(const std::string& name, DType type, Stage stage, std::string label = {});
  /// A read, at the stage's axes, of a tensor with its values.
  Expr define(const std::string& name, DType type, Stage stage);

  /// The sum of `term` over `summed`, as a product over `kept`. What does not vary within the sum stays outside it:
  ///
  ///     sum over j of 2 * A(i) * B(i,j) * C(j)   =>   2 * A(i) * S(i), where S(i) +=! B(i,j) * C(j)
  Product sum(const std::string& name, DType type, const Product& term, std::span<const Index> kept,
              std::span<const Index> summed);

 private:
  Graph& graph_;
  NamePool names_;
  std::unordered_map<std::uint64_t, TensorId> defined_;
};

}  // namespace ricci
