#include "graph/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "graph/edit.h"
#include "graph/fold.h"
#include "index/analysis.h"
#include "language/names.h"

namespace ricci {
namespace {

enum class Precedence : std::uint8_t { choice, either, both, comparison, sum, product, unary, atom };

struct Text {
  std::string text;
  Precedence precedence = Precedence::atom;

  [[nodiscard]] std::string within(Precedence place) const { return precedence < place ? "(" + text + ")" : text; }
};

struct Infix {
  std::string_view mark;
  Op op;
  Precedence precedence;
};

constexpr Infix infixes[] = {{"+", Op::add, Precedence::sum},
                             {"-", Op::subtract, Precedence::sum},
                             {"*", Op::multiply, Precedence::product},
                             {"/", Op::divide, Precedence::product},
                             {"%", Op::modulo, Precedence::product},
                             {"<", Op::less, Precedence::comparison},
                             {"<=", Op::less_equal, Precedence::comparison},
                             {"==", Op::equal, Precedence::comparison},
                             {"!=", Op::not_equal, Precedence::comparison},
                             {"&&", Op::logical_and, Precedence::both},
                             {"||", Op::logical_or, Precedence::either}};

constexpr std::string_view assignments[] = {"=", "+=", "*=", "min=", "max=", "argmin=", "argmax="};

Text cast(DType type, const std::string& operand) { return {fmt::format("{}({})", name_of(type), operand)}; }

Text constant_text(Scalar value) {
  if (value.type == DType::boolean) return {value.bits != 0 ? "true" : "false"};
  std::string text = std::to_string(value.as_integer());
  if (value.type == DType::float32) text = fmt::format("{}", static_cast<float>(value.as_real()));
  if (value.type == DType::float64) text = fmt::format("{}", value.as_real());
  if (is_float(value.type) && text.find_first_of(".en") == std::string::npos) text += ".0";
  if (text == std::to_string(std::numeric_limits<std::int64_t>::min())) text = "-9223372036854775807 - 1";
  const bool plain =
      value.type == DType::float32 || (value.type == DType::int32 && value != identity_of(Reducer::max, DType::int32));
  return plain ? Text{text, text.starts_with('-') ? Precedence::unary : Precedence::atom} : cast(value.type, text);
}

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph), names_(graph) {
    for (const Tensor& tensor : graph.tensors) tensor_names_.push_back(tensor.name);
    for (const Argument& argument : graph.arguments) {
      if (argument.result) tensor_names_[*argument.result] = argument.name;
    }
  }

  std::string program() {
    std::vector<std::string> inputs;
    std::vector<std::string> results;
    for (const Argument& argument : graph_.arguments)
      (argument.result ? results : inputs).push_back(parameter(argument));
    std::string text =
        fmt::format("def {}({}) -> ({}) {{\n", graph_.name, fmt::join(inputs, ", "), fmt::join(results, ", "));
    for (TensorId id = 0; id < graph_.size(); ++id) text += statements(id);
    return text + "}\n";
  }

 private:
  /// Names the subexpressions that `roots` use more than once, and returns their `where` clauses.
  std::vector<std::string> share(std::span<const Expr> roots) {
    lets_.clear();
    std::unordered_map<std::uint64_t, int> uses;
    std::vector<Expr> parts;
    for (const Expr& root : roots) {
      visit(root, [&](const Expr& part) {
        if (!uses.try_emplace(part->hash, 0).second) return;
        parts.push_back(part);
        for (const Expr& operand : part->operands) ++uses[operand->hash];
      });
    }
    std::vector<std::string> clauses;
    for (const Expr& part : parts) {
      const bool is_short =
          std::ranges::all_of(part->operands, [](const Expr& e) { return e->is_index() || e->is_constant(); });
      if (uses[part->hash] < 2 || is_short) continue;
      if (let_names_.size() == clauses.size()) let_names_.push_back(names_.fresh(fmt::format("v{}", clauses.size())));
      const std::string& name = let_names_[clauses.size()];
      clauses.push_back(name + " = " + text(part).text);
      lets_.emplace(part->hash, name);
    }
    return clauses;
  }

  Text text(const Expr& expr) {
    if (const auto let = lets_.find(expr->hash); let != lets_.end()) return {let->second};
    if (expr->is_constant()) return constant_text(expr->value);
    if (expr->is_read()) return read(expr);
    if (!expr->is_index()) return operation(expr);
    const Precedence precedence =
        expr->index.atom() != nullptr || expr->index.constant() ? Precedence::unary : Precedence::sum;
    if (expr->type == DType::int32) return {text(expr->index), precedence};
    return cast(expr->type, text(expr->index, !fits(expr->index, DType::int32)));
  }

  /// A declared name hides one of the language's, which the text may need.
  std::string spelled(const std::string& name) {
    if (!is_predefined(name)) return name;
    const auto found = respellings_.find(name);
    return found != respellings_.end() ? found->second : respellings_[name] = names_.fresh(name);
  }

  std::string text(const Index& index, bool widened = false) {
    std::vector<Index> leaves;
    std::vector<Index> stand_ins;
    for_each_leaf(index, [&](const Atom& leaf) {
      if (!widened && !is_predefined(leaf.name)) return;
      leaves.push_back(Index::sum({{1, std::make_shared<const Atom>(leaf)}}));
      const std::string name = spelled(leaf.name);
      stand_ins.push_back(Index::symbol(widened ? cast(DType::int64, name).text : name, leaf.bounds));
    });
    return to_string(leaves.empty() ? index : substitute(index, leaves, stand_ins));
  }

  std::string parameter(const Argument& argument) {
    std::vector<std::string> sizes;
    for (const Index& size : argument.shape) {
      const bool is_name = size.atom() != nullptr && size.atom()->is_leaf();
      sizes.push_back(argument.result || size.constant() || is_name ? text(size) : names_.fresh("Size"));
    }
    const std::string shape = sizes.empty() ? "" : fmt::format("({})", fmt::join(sizes, ","));
    return fmt::format("{}{} {}", name_of(argument.dtype), shape, spelled(argument.name));
  }

  std::string access(const std::string& tensor, std::span<const Expr> subscripts) {
    std::vector<std::string> texts;
    for (const Expr& subscript : subscripts) {
      const bool only_widens =
          subscript->is(Op::convert) && subscript->operands[0]->is_read() && !is_float(subscript->operands[0]->type);
      texts.push_back(subscript->is_index() ? text(subscript->index)
                                            : text(only_widens ? subscript->operands[0] : subscript).text);
    }
    return fmt::format("{}({})", spelled(tensor), fmt::join(texts, ","));
  }

  Text read(const Expr& expr) {
    const Tensor& tensor = graph_[expr->tensor];
    std::string value = access(tensor_names_[expr->tensor], expr->subscripts());
    if (expr->outside == Outside::padded) value = fmt::format("pad({}, {})", value, text(expr->operands.back()).text);
    // The language widens a sum of narrow integers.
    const bool was_widened = tensor.stage && !is_float(tensor.dtype) && bytes_of(tensor.dtype) < 4 &&
                             (tensor.stage->reducer == Reducer::sum || tensor.stage->reducer == Reducer::product);
    return was_widened ? cast(tensor.dtype, value) : Text{value};
  }

  Text operation(const Expr& expr) {
    std::vector<Text> operands;
    for (const Expr& operand : expr->operands) operands.push_back(text(operand));
    const auto* infix = std::ranges::find(infixes, expr->op, &Infix::op);
    if (infix != std::end(infixes)) {
      const auto tighter = static_cast<Precedence>(static_cast<int>(infix->precedence) + 1);
      return {fmt::format("{} {} {}", operands[0].within(infix->precedence), infix->mark, operands[1].within(tighter)),
              infix->precedence};
    }
    switch (expr->op) {
      case Op::negate: return {"-" + operands[0].within(Precedence::atom), Precedence::unary};
      case Op::logical_not: return {"!" + operands[0].within(Precedence::unary), Precedence::unary};
      case Op::convert: return cast(computed(expr->type), operands[0].text);
      case Op::round_to_half: return cast(DType::float16, operands[0].text);
      case Op::round_to_bfloat16: return cast(DType::bfloat16, operands[0].text);
      case Op::select:
        return {fmt::format("{} ? {} : {}", operands[0].within(Precedence::either),
                            operands[1].within(Precedence::either), operands[2].text),
                Precedence::choice};
      default: break;
    }
    std::vector<std::string> arguments;
    for (Text& operand : operands) arguments.push_back(std::move(operand.text));
    return {fmt::format("{}({})", name_of(expr->op), fmt::join(arguments, ", "))};
  }

  std::string statement(const std::string& target, const Stage& stage) {
    std::vector<std::string> clauses;
    std::vector<Expr> positions;
    for (const Index& axis : stage.axes) positions.push_back(Expr::index(axis));
    for (const auto* axes : {&stage.axes, &stage.reduce_axes}) {
      for (const Index& axis : *axes) clauses.push_back(fmt::format("{} in 0:{}", text(axis), text(axis.extent())));
    }
    for (std::string& let : share(expressions_of(stage))) clauses.push_back(std::move(let));
    return fmt::format("  {} {}{} {}{}{}\n", access(target, stage.scatter ? stage.scatter->subscripts : positions),
                       assignments[static_cast<size_t>(stage.reducer)], stage.reduce_axes.empty() ? "" : "!",
                       text(stage.body).text, clauses.empty() ? "" : " where ", fmt::join(clauses, ", "));
  }

  std::vector<Index> axes_over(std::span<const Index> shape) {
    std::vector<Index> axes;
    for (const Index& extent : shape) axes.push_back(Index::variable(names_.fresh("i"), extent));
    return axes;
  }

  std::string statements(TensorId id) {
    const Tensor& tensor = graph_[id];
    const std::string& name = tensor_names_[id];
    if (tensor.stage && !tensor.stage->scatter) return statement(name, *tensor.stage);
    if (!tensor.stage && !graph_.arguments[tensor.argument].result) return "";
    const std::vector<Index> axes = axes_over(tensor.shape);
    const auto copy_of = [&](TensorId from) {
      return Stage{axes, {}, Reducer::none, Expr::read(from, tensor.dtype, axes)};
    };
    if (tensor.stage) return statement(name, copy_of(tensor.stage->scatter->initial)) + statement(name, *tensor.stage);
    // A result's old contents can be read once a first statement has folded into them.
    const Argument& result = graph_.arguments[tensor.argument];
    return statement(result.name, {axes, {}, Reducer::product, number(1, tensor.dtype)}) +
           statement(name, copy_of(*result.result));
  }

  const Graph& graph_;
  NamePool names_;
  std::vector<std::string> tensor_names_;
  std::vector<std::string> let_names_;
  std::unordered_map<std::uint64_t, std::string> lets_;
  std::unordered_map<std::string, std::string> respellings_;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer(graph).program(); }

}  // namespace ricci
