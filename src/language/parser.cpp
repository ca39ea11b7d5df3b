#include <algorithm>
#include <utility>

#include "language/lexer.h"
#include "language/limits.h"
#include "language/names.h"
#include "language/syntax.h"

namespace ricci {
namespace {

using Kind = Node::Kind;

struct BinaryOperator {
  std::string_view mark;
  int precedence;
  Op op;
  bool swapped = false;
};

constexpr BinaryOperator binary_operators[] = {
    {"||", 1, Op::logical_or}, {"&&", 2, Op::logical_and},      {"<", 3, Op::less},     {"<=", 3, Op::less_equal},
    {">", 3, Op::less, true},  {">=", 3, Op::less_equal, true}, {"==", 3, Op::equal},   {"!=", 3, Op::not_equal},
    {"+", 4, Op::add},         {"-", 4, Op::subtract},          {"*", 5, Op::multiply}, {"/", 5, Op::divide},
    {"%", 5, Op::modulo}};

constexpr std::pair<std::string_view, Merge> merges[] = {{"+=", Merge::sum},
                                                         {"*=", Merge::product},
                                                         {"min", Merge::min},
                                                         {"max", Merge::max},
                                                         {"argmin", Merge::argmin},
                                                         {"argmax", Merge::argmax},
                                                         {"logsumexp", Merge::logsumexp}};

class Parser {
 public:
  explicit Parser(const Source& source) : tokens_(tokenize(source)) {}

  std::vector<DefSyntax> file() {
    std::vector<DefSyntax> defs;
    while (peek().kind != Token::Kind::end) defs.push_back(def());
    return defs;
  }

 private:
  [[nodiscard]] const Token& peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  [[nodiscard]] const Span& previous() const { return tokens_[at_ - 1].span; }
  [[nodiscard]] bool sees(std::string_view text, size_t ahead = 0) const { return peek(ahead).span.text() == text; }
  [[nodiscard]] bool sees_name(size_t ahead = 0) const {
    return peek(ahead).kind == Token::Kind::word && !is_keyword(peek(ahead).span.text());
  }
  const Token& next() { return tokens_[at_++]; }

  bool accept(std::string_view text) {
    const bool found = sees(text);
    if (found) next();
    return found;
  }

  /// With no space before it.
  bool accept_joined(std::string_view text) { return peek().span.begin == previous().end && accept(text); }

  [[nodiscard]] SourceError expected(std::string_view what) const {
    if (peek().kind != Token::Kind::end) return {peek().span, "expected {}, not '{}'", what, peek().span.text()};
    return {previous(), "expected {} after this, but the text ends", what};
  }

  void expect(std::string_view text, std::string_view advice) {
    if (!accept(text)) expected(fmt::format("'{}'", text)).help("{}", advice).raise();
  }

  Span name(std::string_view what, std::string_view advice) {
    if (!sees_name()) expected(what).help("{}", advice).raise();
    return next().span;
  }

  /// The items between the bracket just taken and `close`.
  template <typename Item>
  auto list(std::string_view close, const Item& item) -> std::vector<decltype(item())> {
    const Span open = previous();
    std::vector<decltype(item())> items;
    while (!accept(close)) {
      items.push_back(item());
      if (sees(close) || accept(",")) continue;
      expected(fmt::format("',' or '{}'", close)).note(open, "the list starts here").raise();
    }
    return items;
  }

  DefSyntax def() {
    constexpr std::string_view form = "a def looks like: def name(float(N) X) -> (Y) { Y(i) = X(i) }";
    DefSyntax def{.span = peek().span};
    expect("def", form);
    def.name = name("the def's name", form);
    if (accept("<")) def.type_variables = list(">", [&] { return name("a type variable", "as in def f<T>(T(N) X)"); });
    expect("(", form);
    def.inputs = list(")", [&] { return parameter(); });
    expect("->", form);
    def.results = accept("(") ? list(")", [&] { return parameter(); }) : std::vector{parameter()};
    if (def.inputs.size() + def.results.size() > limits::arguments) {
      SourceError(def.name, "a def may have at most {} inputs and results", limits::arguments).help("split it").raise();
    }
    expect("{", form);
    while (!accept("}")) {
      if (def.statements.size() == limits::statements) {
        SourceError(peek().span, "a def may have at most {} statements", limits::statements).help("split it").raise();
      }
      def.statements.push_back(statement());
      accept(";");
    }
    def.span = def.span.through(previous());
    def.nodes = std::exchange(nodes_, {});
    return def;
  }

  ParameterSyntax parameter() {
    constexpr std::string_view form = "a tensor is declared as in float(M,N) X, and a scalar as in float scale";
    const Span first = name("a type or a name", form);
    if (!sees("(") && peek().kind != Token::Kind::word) return {.name = first};
    std::vector<NodeId> dimensions;
    if (accept("(")) dimensions = expressions();
    return {name("a name", form), first, std::move(dimensions)};
  }

  StatementSyntax statement() {
    const Span target = name("a statement or '}'", "a statement looks like: Y(i) = X(i)");
    std::vector<NodeId> subscripts;
    if (accept("(")) subscripts = expressions();
    StatementSyntax statement{target, add({Kind::call, target.through(previous()), subscripts, target.text()})};
    assignment_operator(statement);
    statement.value = expression();
    std::vector<NodeId> hints;
    if (accept("<=>")) {
      constexpr std::string_view form = "a hint looks like: <=> name(arguments)";
      name("a name", form);
      expect("(", form);
      hints = expressions();
    }
    if (accept("where")) {
      do statement.clauses.push_back(clause());
      while (accept(",") && (sees("exists") || sees("in", 1) || sees("=", 1)));
    }
    for (const NodeId hint : hints) statement.clauses.push_back({ClauseSyntax::Kind::hint, target, hint});
    statement.span = target.through(previous());
    return statement;
  }

  void assignment_operator(StatementSyntax& statement) {
    if (accept("=")) return;
    const auto* found = std::ranges::find_if(merges, [&](const auto& merge) { return sees(merge.first); });
    if (found == std::end(merges)) {
      expected("an assignment")
          .help("use =, +=, *=, min= or max=, with ! to start afresh; or argmin=!, argmax=! or logsumexp=!")
          .raise();
    }
    const Token& word = next();
    const bool whole = word.kind != Token::Kind::word || accept_joined("=");
    statement.merge = found->second;
    statement.resets = accept_joined("!");
    if (!whole || (statement.merge >= Merge::argmin && !statement.resets)) {
      SourceError(word.span, "incomplete assignment").help("write {}=! with no spaces", found->first).raise();
    }
  }

  ClauseSyntax clause() {
    constexpr std::string_view form = "a clause is one of: k in 0:4, v = expression, exists X(i)";
    if (accept("exists")) return {ClauseSyntax::Kind::exists, previous(), expression()};
    const Span subject = name("a clause", form);
    if (accept("=")) return {ClauseSyntax::Kind::let, subject, expression()};
    expect("in", form);
    const NodeId low = expression();
    expect(":", form);
    return {ClauseSyntax::Kind::range, subject, low, expression()};
  }

  NodeId add(Node node) { return append(nodes_, std::move(node)); }

  NodeId apply(Op op, const Span& start, std::vector<NodeId> operands) {
    return add({.kind = Kind::apply, .span = start.through(previous()), .operands = std::move(operands), .op = op});
  }

  std::vector<NodeId> expressions() {
    return list(")", [&] { return expression(); });
  }

  NodeId nested(NodeId (Parser::*rule)()) {
    if (++nesting_ > limits::nesting) {
      SourceError(peek().span, "an expression may be nested at most {} deep", limits::nesting)
          .help("give parts of it names, with 'where' or as temporaries")
          .raise();
    }
    const NodeId node = (this->*rule)();
    --nesting_;
    return node;
  }

  NodeId expression() { return nested(&Parser::conditional); }

  NodeId conditional() {
    const Span start = peek().span;
    const NodeId condition = binary(1);
    if (!accept("?")) return condition;
    const NodeId chosen = expression();
    expect(":", "a choice looks like: condition ? a : b");
    return apply(Op::select, start, {condition, chosen, expression()});
  }

  NodeId binary(int least_precedence) {
    const Span start = peek().span;
    NodeId left = unary();
    while (true) {
      const auto* found = std::ranges::find(binary_operators, peek().span.text(), &BinaryOperator::mark);
      if (found == std::end(binary_operators) || found->precedence < least_precedence) return left;
      next();
      if (found->op == Op::multiply && accept_joined("*")) {
        SourceError(previous(), "there is no '**' operator").help("a power is written pow(x, y)").raise();
      }
      NodeId right = binary(found->precedence + 1);
      if (found->swapped) std::swap(left, right);
      left = apply(found->op, start, {left, right});
    }
  }

  NodeId unary() {
    const Span start = peek().span;
    if (accept("+")) return nested(&Parser::unary);
    if (accept("-")) return apply(Op::negate, start, {nested(&Parser::unary)});
    if (accept("!")) return apply(Op::logical_not, start, {nested(&Parser::unary)});
    return atom();
  }

  NodeId atom() {
    const Span start = peek().span;
    if (peek().kind == Token::Kind::number) return add({.kind = Kind::literal, .span = start, .value = next().value});
    if (accept("(")) {
      const NodeId inner = expression();
      if (!accept(")")) expected("')'").note(start, "to close this").raise();
      return inner;
    }
    name("an expression", "a value is a number, a name, a read such as X(i) or a call such as exp(x)");
    if (accept(".")) {
      const Token& axis = next();
      return add({.kind = Kind::extent, .span = start.through(axis.span), .name = start.text(), .value = axis.value});
    }
    if (!accept("(")) return add({.kind = Kind::name, .span = start, .name = start.text()});
    std::vector<NodeId> operands = expressions();
    return add({Kind::call, start.through(previous()), std::move(operands), start.text()});
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace

NodeId append(std::vector<Node>& nodes, Node node) {
  for (const NodeId operand : node.operands) {
    node.depth = std::max(node.depth, nodes[operand].depth + 1);
    node.indices |= nodes[operand].indices;
    node.reads_data |= nodes[operand].reads_data;
  }
  if (node.depth > limits::depth) {
    SourceError(node.span, "an expression may be at most {} operations deep", limits::depth)
        .help("compute parts of it in statements of their own")
        .raise();
  }
  nodes.push_back(std::move(node));
  return static_cast<NodeId>(nodes.size()) - 1;
}

std::vector<DefSyntax> parse_syntax(const Source& source) { return Parser(source).file(); }

}  // namespace ricci
