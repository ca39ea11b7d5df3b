#pragma once
#include <map>

#include "graph/binding/binding.h"

namespace ricci {

/// Turns the nodes of one statement into indices and expressions. Every read starts out checked.
class Translator {
 public:
  /// `indices` has the value of each of the statement's indices.
  explicit Translator(BoundDef& binding, std::vector<Index> indices = {})
      : binding_(binding), indices_(std::move(indices)) {}

  [[nodiscard]] Expr value(NodeId id, DType type) { return value(id, type, Width::typed); }
  /// A subscript as the program writes it, if it is one index.
  [[nodiscard]] std::optional<Index> index(NodeId id) { return index(id, Width::wide); }
  /// A bound or a dimension.
  [[nodiscard]] Index size(NodeId id);
  /// A read's subscripts, counted from the start of `box`.
  [[nodiscard]] std::vector<Expr> subscripts(const Node& read, std::span<const Range> box);

  /// The node that a read came from.
  [[nodiscard]] const Node& origin(const Expr& read) const { return *origins_.at(read->hash); }

 private:
  /// Integer arithmetic wraps in its type, except in sizes and subscripts.
  enum class Width : std::uint8_t { typed, wide };

  struct Exact {
    Index index;
    bool has_size = false;
  };

  Expr value(NodeId id, DType type, Width width);
  Expr value(NodeId id, Width width);
  Expr translate(NodeId id, Width width);
  Expr pad(const Node& node, DType type);
  Expr cast(const Node& node, DType type);
  Expr operation(const Node& node, DType type, Width width);
  Expr read(const Node& node, std::optional<Expr> fill);

  std::optional<Index> index(NodeId id, Width width);
  std::optional<Exact> exact(NodeId id, Width width);
  std::optional<Exact> exact_leaf(const Node& node);
  std::optional<Exact> exact_operation(const Node& node, DType type, Width width);
  std::optional<Exact> exact_operand(NodeId id, Width width);
  std::optional<Exact> worked_out(NodeId id, Width width);
  bool stays_within(const Index& index, DType type);

  BoundDef& binding_;
  std::vector<Index> indices_;
  std::map<std::pair<NodeId, Width>, Expr> values_;
  std::map<std::pair<NodeId, Width>, std::optional<Exact>> exacts_;
  std::map<std::uint64_t, const Node*> origins_;
};

}  // namespace ricci
