#include <algorithm>
#include <bit>
#include <utility>

#include "language/limits.h"
#include "language/names.h"
#include "language/scope.h"
#include "language/syntax.h"

namespace ricci {
namespace {

using Kind = Node::Kind;
using Role = Meaning::Role;

Span name_span(const Node& node) { return {node.span.source, node.span.begin, node.span.begin + node.name.size()}; }

void check_rank(const Span& name, size_t rank) {
  if (rank <= limits::rank) return;
  SourceError(name, "{} has {} dimensions, but the limit is {}", name.text(), rank, limits::rank)
      .help("merge some of its dimensions")
      .raise();
}

class Resolver {
 public:
  explicit Resolver(const DefSyntax& syntax) : syntax_(syntax) {}

  Def run() {
    def_.name = syntax_.name.text();
    def_.span = syntax_.span;
    signature();
    for (const StatementSyntax& statement : syntax_.statements) declare_target(syntax_.nodes[statement.target]);
    for (const StatementSyntax& statement : syntax_.statements) resolve(statement);
    for (int id = def_.input_count; id < def_.input_count + def_.result_count; ++id) {
      if (written_[id]) continue;
      SourceError(def_.tensors[id].span, "result {} is never written", def_.tensors[id].name)
          .help("write it in a statement, or take it out of the results")
          .raise();
    }
    return std::move(def_);
  }

 private:
  void declare_tensor(const Span& name, size_t rank, bool written) {
    check_rank(name, rank);
    scope_.declare(name, Role::tensor, def_.tensors.size());
    def_.tensors.push_back({std::string(name.text()), name, static_cast<int>(rank)});
    written_.push_back(written);
  }

  int declare_index(const Span& name) {
    if (statement_ == nullptr) {
      SourceError(name, "unknown size {}", name.text()).help("a new size name must be a dimension by itself").raise();
    }
    if (statement_->indices.size() == limits::indices) {
      SourceError(name, "a statement may have at most {} indices", limits::indices).help("split it").raise();
    }
    statement_->indices.push_back({std::string(name.text()), name});
    return scope_.declare(name, Role::index, statement_->indices.size() - 1);
  }

  void signature() {
    for (const Span& name : syntax_.type_variables) {
      scope_.declare(name, Role::type_variable, def_.type_variables.size());
      def_.type_variables.emplace_back(name.text());
    }
    for (const ParameterSyntax& input : syntax_.inputs) parameter(input, true);
    def_.input_count = static_cast<int>(syntax_.inputs.size());
    for (const ParameterSyntax& result : syntax_.results) parameter(result, false);
    def_.result_count = static_cast<int>(syntax_.results.size());
    for (int id = 0; const Span& name : syntax_.type_variables) {
      const auto binds = [wanted = id++](const TensorDeclaration& input) { return input.type->variable == wanted; };
      if (std::ranges::any_of(def_.inputs(), binds)) continue;
      SourceError(name, "no input has the type {}", name.text()).help("give an input this type, or remove it").raise();
    }
  }

  void parameter(const ParameterSyntax& syntax, bool is_input) {
    if (is_input && !syntax.type) {
      SourceError(syntax.name, "input {} has no type", syntax.name.text())
          .help("declare it as in float(M,N) {}", syntax.name.text())
          .raise();
    }
    std::vector<NodeId> dimensions;
    for (const NodeId id : syntax.dimensions) dimensions.push_back(dimension(id, is_input));
    declare_tensor(syntax.name, dimensions.size(), is_input);
    def_.tensors.back().dimensions = std::move(dimensions);
    if (!syntax.type) return;
    def_.tensors.back().type = declared_type(syntax.type->text());
    if (def_.tensors.back().type) return;
    SourceError(*syntax.type, "unknown type {}", syntax.type->text())
        .help(
            "the types are bool, int8 to int64, uint8 to uint64, half, bfloat16, float and double; "
            "a type variable is declared as in def f<T>(...)")
        .raise();
  }

  NodeId dimension(NodeId id, bool of_input) {
    const Node& node = syntax_.nodes[id];
    const Meaning* known = node.kind == Kind::name ? scope_.find(node.name) : nullptr;
    if (node.kind == Kind::name && (known == nullptr || (of_input && known->role != Role::size))) {
      scope_.declare(node.span, Role::size, def_.sizes.size());
      def_.sizes.emplace_back(node.name);
    } else if (of_input && node.kind != Kind::name && node.kind != Kind::literal) {
      SourceError(node.span, "an input's dimension must be a name or a number").help("give it a new name").raise();
    }
    return size_expression(id);
  }

  [[nodiscard]] std::optional<DeclaredType> declared_type(std::string_view name) const {
    const Meaning* meaning = scope_.find(name);
    if (meaning != nullptr && meaning->role == Role::type_variable) return DeclaredType{.variable = meaning->id};
    const auto type = type_named(name);
    return type ? std::optional(DeclaredType{*type}) : std::nullopt;
  }

  NodeId size_expression(NodeId syntax) {
    const NodeId id = resolve(syntax);
    if (def_[id].indices == 0 && !def_[id].reads_data) return id;
    SourceError(syntax_.nodes[syntax].span, "a range or a shape cannot depend on {}",
                def_[id].reads_data ? "a tensor's values" : "an index")
        .help("use sizes, numbers and integer scalar inputs; to leave out points, write condition ? value : 0")
        .raise();
  }

  void declare_target(const Node& target) {
    check_rank(name_span(target), target.operands.size());
    const Meaning* known = scope_.find(target.name);
    if (known == nullptr || known->role != Role::tensor) declare_tensor(name_span(target), 0, false);
    if (scope_.find(target.name)->id >= def_.input_count) return;
    SourceError(name_span(target), "{} is an input, so it cannot be written", target.name)
        .help("write to a result or a temporary with another name")
        .raise();
  }

  void resolve(const StatementSyntax& syntax) {
    statement_ = &def_.statements.emplace_back(Assignment{syntax.span, -1, syntax.merge, syntax.resets});
    statement_->first_node = static_cast<NodeId>(def_.nodes.size());
    const Node& target = syntax_.nodes[syntax.target];
    for (const NodeId subscript : target.operands) declare_left_index(syntax_.nodes[subscript], syntax);
    for (const ClauseSyntax& clause : syntax.clauses) {
      if (clause.kind != ClauseSyntax::Kind::hint) resolve(clause);
    }
    statement_->value = resolve(syntax.value);
    resolve_target(target);
    check_indices();
    for (const ClauseSyntax& clause : syntax.clauses) {
      if (clause.kind == ClauseSyntax::Kind::hint) resolve(clause);
    }
    statement_->end_node = static_cast<NodeId>(def_.nodes.size());
    scope_.end_statement();
  }

  void declare_left_index(const Node& subscript, const StatementSyntax& statement) {
    const auto defines_it = [&](const ClauseSyntax& clause) {
      return clause.kind == ClauseSyntax::Kind::let && clause.name.text() == subscript.name;
    };
    if (subscript.kind != Kind::name || std::ranges::any_of(statement.clauses, defines_it)) return;
    const Meaning* known = scope_.find(subscript.name);
    if (known == nullptr || known->role == Role::size) declare_index(subscript.span);
  }

  void resolve(const ClauseSyntax& clause) {
    if (clause.kind == ClauseSyntax::Kind::range) {
      const Meaning* known = scope_.find(clause.name.text());
      const int index = known != nullptr && known->role == Role::index ? known->id : declare_index(clause.name);
      const NodeId low = size_expression(clause.first);
      const NodeId high = size_expression(clause.second);
      statement_->indices[index].range = {low, high};
      return;
    }
    const NodeId value = resolve(clause.first);
    if (clause.kind == ClauseSyntax::Kind::let) scope_.declare(clause.name, Role::let, value);
    if (clause.kind == ClauseSyntax::Kind::exists) statement_->exists.push_back(value);
  }

  void resolve_target(const Node& target) {
    const int id = scope_.find(target.name)->id;
    TensorDeclaration& tensor = def_.tensors[id];
    std::vector<NodeId> subscripts = resolve_operands(target);
    std::uint32_t seen = 0;
    for (const NodeId subscript : subscripts) {
      statement_->scatters |= def_[subscript].kind != Kind::index || (seen & def_[subscript].indices) != 0;
      seen |= def_[subscript].indices;
    }
    if (statement_->scatters && statement_->merge >= Merge::argmin) {
      SourceError(target.span, "this reduction cannot scatter").help("put distinct indices on the left").raise();
    }
    statement_->is_first = !written_[id];
    if (statement_->is_first) {
      const bool is_result = id < def_.input_count + def_.result_count;
      tensor.reads_old_contents =
          is_result && !statement_->resets && (statement_->merge != Merge::assign || statement_->scatters);
      if (statement_->scatters && !tensor.type) {
        SourceError(target.span, "the shape of {} is unknown, since its subscripts are not distinct indices",
                    tensor.name)
            .help("declare it among the results, as in -> (float(N) {}), or fill it in an earlier statement",
                  tensor.name)
            .raise();
      }
      if (!tensor.type) tensor.rank = static_cast<int>(subscripts.size());
      written_[id] = true;
    }
    statement_->target = read(target, id, std::move(subscripts));
  }

  void check_indices() {
    const std::uint32_t left = def_[statement_->target].indices;
    std::uint32_t used = left | def_[statement_->value].indices;
    for (const NodeId node : statement_->exists) used |= def_[node].indices;
    for (size_t id = 0; id < statement_->indices.size(); ++id) used |= statement_->indices[id].range ? 1U << id : 0;
    statement_->left_indices = left;
    statement_->reduced_indices = used & ~left;
    const int count = std::popcount(statement_->reduced_indices);
    if (statement_->merge == Merge::assign && count > 0) {
      const IndexDeclaration& index = statement_->indices[std::countr_zero(statement_->reduced_indices)];
      SourceError error(index.span, "index {} is not on the left, and '=' does not reduce", index.name);
      suggest_name(error, index.name, def_);
      error.help("write +=! to sum over {0}, or put {0} on the left", index.name).raise();
    }
    if ((statement_->merge == Merge::argmin || statement_->merge == Merge::argmax) && count != 1) {
      SourceError(statement_->span, "argmin and argmax need one reduction index, but this statement has {}", count)
          .help("to search two dimensions, run one index over both, as in X(k / N, k % N)")
          .raise();
    }
  }

  NodeId add(Node node) { return append(def_.nodes, std::move(node)); }

  std::vector<NodeId> resolve_operands(const Node& node) {
    std::vector<NodeId> operands;
    for (const NodeId operand : node.operands) operands.push_back(resolve(operand));
    return operands;
  }

  NodeId resolve(NodeId id) {
    const Node& node = syntax_.nodes[id];
    switch (node.kind) {
      case Kind::name: return name(node);
      case Kind::call: return call(node);
      case Kind::extent: return extent(node);
      default: return add({node.kind, node.span, resolve_operands(node), {}, -1, node.op, node.value});
    }
  }

  NodeId name(const Node& node) {
    if (scope_.find(node.name) == nullptr) {
      if (const auto value = constant_named(node.name)) {
        return add({.kind = Kind::literal, .span = node.span, .value = *value});
      }
      declare_index(node.span);
    }
    const Meaning& meaning = *scope_.find(node.name);
    switch (meaning.role) {
      case Role::let: return meaning.id;
      case Role::tensor: return read(node, meaning.id, {});
      case Role::size: return add({Kind::size, node.span, {}, node.name, meaning.id});
      case Role::index:
        return add({.kind = Kind::index, .span = node.span, .id = meaning.id, .indices = 1U << meaning.id});
      default: SourceError(node.span, "{} is a type", node.name).help("a cast is written {}(x)", node.name).raise();
    }
  }

  void check_written(const Node& use, int id) const {
    if (written_[id]) return;
    SourceError(name_span(use), "{} is read before it is written", use.name)
        .help("write it in an earlier statement")
        .raise();
  }

  NodeId read(const Node& use, int id, std::vector<NodeId> subscripts) {
    const TensorDeclaration& tensor = def_.tensors[id];
    check_written(use, id);
    if (std::cmp_not_equal(subscripts.size(), tensor.rank)) {
      SourceError(use.span, "{} has rank {} but is given {} subscript(s)", use.name, tensor.rank, subscripts.size())
          .note(tensor.span, "it is declared here")
          .help("give one subscript for each dimension")
          .raise();
    }
    const bool integer_scalar = id < def_.input_count && tensor.rank == 0 && !is_float(tensor.type->dtype);
    return add({.kind = Kind::read,
                .span = use.span,
                .operands = std::move(subscripts),
                .id = id,
                .reads_data = !integer_scalar});
  }

  NodeId extent(const Node& node) {
    const Meaning* meaning = scope_.find(node.name);
    if (meaning == nullptr || meaning->role != Role::tensor) {
      SourceError(node.span, "{} is not a tensor", node.name).help("X.0 is the first size of the tensor X").raise();
    }
    check_written(node, meaning->id);
    const int rank = def_.tensors[meaning->id].rank;
    if (is_float(node.value.type) || node.value.as_integer() >= rank) {
      SourceError(node.span, "{} has rank {}, so it has no such dimension", node.name, rank)
          .help("dimensions are counted from 0")
          .raise();
    }
    return add({.kind = Kind::extent, .span = node.span, .id = meaning->id, .value = node.value});
  }

  NodeId call(const Node& node) {
    const Meaning* meaning = scope_.find(node.name);
    if (meaning == nullptr || meaning->role == Role::type_variable) return function(node);
    if (meaning->role == Role::tensor) {
      for (const NodeId operand : node.operands) {
        const Node& subscript = syntax_.nodes[operand];
        const bool names_a_bool =
            subscript.kind == Kind::name && (subscript.name == "true" || subscript.name == "false");
        if (names_a_bool && scope_.find(subscript.name) == nullptr) declare_index(subscript.span);
      }
      return read(node, meaning->id, resolve_operands(node));
    }
    SourceError(name_span(node), "{} is {}, so it takes no subscripts", node.name, meaning->description())
        .note(meaning->declared, "it is declared here")
        .help("a product needs '*'")
        .raise();
  }

  std::vector<NodeId> arguments(const Node& call, int count) {
    if (std::cmp_equal(call.operands.size(), count)) return resolve_operands(call);
    SourceError(call.span, "{} takes {} argument(s), not {}", call.name, count, call.operands.size()).raise();
  }

  NodeId apply(Kind kind, Op op, const Span& span, std::vector<NodeId> operands) {
    return add({.kind = kind, .span = span, .operands = std::move(operands), .op = op});
  }

  NodeId function(const Node& node) {
    if (const auto type = declared_type(node.name)) {
      return add({Kind::cast, node.span, arguments(node, 1), {}, type->variable, Op::convert, {type->dtype}});
    }
    if (const auto op = builtin_named(node.name))
      return apply(Kind::builtin, *op, node.span, arguments(node, arity_of(*op)));
    for (const Op op : {Op::min, Op::max, Op::abs}) {
      if (node.name == name_of(op)) return apply(Kind::apply, op, node.span, arguments(node, arity_of(op)));
    }
    if (node.name == "clamp") {
      const std::vector<NodeId> operands = arguments(node, 3);
      const NodeId raised = apply(Kind::clamp, Op::max, node.span, {operands[0], operands[1]});
      return apply(Kind::clamp, Op::min, node.span, {raised, operands[2]});
    }
    if (node.name == "pad") {
      std::vector<NodeId> operands = arguments(node, 2);
      if (def_[operands[0]].kind == Kind::read) return add({Kind::pad, node.span, std::move(operands)});
      SourceError(syntax_.nodes[node.operands[0]].span, "the first argument of pad must be a read")
          .help("write it as in pad(X(i - 1), 0)")
          .raise();
    }
    SourceError error(name_span(node), "unknown tensor or function {}", node.name);
    suggest_name(error, node.name, def_);
    error.help("declare it as an input, or write it in an earlier statement").raise();
  }

  const DefSyntax& syntax_;
  Def def_;
  NameScope scope_;
  std::vector<bool> written_;  // For each tensor.
  Assignment* statement_ = nullptr;
};

}  // namespace

Def resolve_names(const DefSyntax& syntax) { return Resolver(syntax).run(); }

}  // namespace ricci
