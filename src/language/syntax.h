#pragma once
#include "language/program.h"

namespace ricci {

/// An input or a result, as written.
struct ParameterSyntax {
  Span name;
  std::optional<Span> type = {};
  std::vector<NodeId> dimensions = {};
};

/// `name in first:second`, `name = first` or `exists first`. A `hint` is an argument of `<=>`.
struct ClauseSyntax {
  enum class Kind : std::uint8_t { range, let, exists, hint };
  Kind kind;
  Span name;
  NodeId first;
  NodeId second = -1;
};

struct StatementSyntax {
  Span span;
  NodeId target;
  Merge merge = Merge::assign;
  bool resets = false;
  NodeId value = -1;
  std::vector<ClauseSyntax> clauses = {};
};

/// A def whose names have no meaning yet.
struct DefSyntax {
  Span span;
  Span name;
  std::vector<Span> type_variables = {};
  std::vector<ParameterSyntax> inputs = {};
  std::vector<ParameterSyntax> results = {};
  std::vector<StatementSyntax> statements = {};
  std::vector<Node> nodes = {};
};

[[nodiscard]] std::vector<DefSyntax> parse_syntax(const Source& source);

/// Gives each name its meaning, and checks all that does not depend on types.
[[nodiscard]] Def resolve_names(const DefSyntax& syntax);

/// Appends a node whose operands are in `nodes`, and refuses it if it is too deep.
NodeId append(std::vector<Node>& nodes, Node node);

}  // namespace ricci
