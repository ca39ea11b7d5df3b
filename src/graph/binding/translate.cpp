#include "graph/binding/translate.h"

#include <algorithm>
#include <cmath>

#include "graph/fold.h"

namespace ricci {
namespace {

using Kind = Node::Kind;

bool is_integer(DType type) { return !is_float(type) && type != DType::boolean; }

/// An index is a tree, so lets could double it at every step. One that is too large stays an expression.
constexpr size_t most_atoms = 128;

bool is_small(const Index& index, int& budget) {
  return std::ranges::all_of(index.terms(), [&](const Term& term) {
    if (--budget < 0) return false;
    return term.atom->is_leaf() || (is_small(term.atom->left, budget) && is_small(term.atom->right, budget));
  });
}

/// `min` or `max`, but a float that ties with its limit keeps the whole of its gradient, as in PyTorch's `clamp`.
Expr limited(const Expr& value, Op op, const Expr& limit, DType type) {
  if (!is_float(type)) return folded(op, type, {value, limit});
  const auto ordered = [&](const Expr& first, const Expr& second) {
    return op == Op::max ? std::vector{first, second} : std::vector{second, first};
  };
  if (limit->is_constant() && !std::isnan(limit->value.as_real())) {
    return folded(Op::select, type, {folded(Op::less, DType::boolean, ordered(value, limit)), limit, value});
  }
  const Expr is_inside = folded(Op::less_equal, DType::boolean, ordered(limit, value));
  return folded(Op::select, type, {is_inside, value, folded(op, type, {value, limit})});
}

std::optional<Index> apply(Op op, const Index& first, const Index& last) {
  switch (op) {
    case Op::add: return first + last;
    case Op::subtract: return first - last;
    case Op::multiply:
      return first.terms().size() * last.terms().size() > most_atoms ? std::nullopt : std::optional(first * last);
    case Op::divide: return first / last;
    case Op::modulo: return first % last;
    case Op::negate: return -first;
    case Op::min: return min(first, last);
    case Op::max: return max(first, last);
    case Op::abs: return max(first, -first);
    case Op::convert: return first;
    default: return std::nullopt;
  }
}

}  // namespace

Index Translator::size(NodeId id) {
  constexpr std::int64_t largest = std::int64_t{1} << 60;
  const auto size = index(id);
  if (size && binding_.typical(*size) >= -largest && binding_.typical(*size) <= largest) return *size;
  SourceError(binding_.def[id].span, "a size must be an integer between -2^60 and 2^60").raise();
}

std::vector<Expr> Translator::subscripts(const Node& read, std::span<const Range> box) {
  std::vector<Expr> positions;
  for (const NodeId subscript : read.operands) {
    const Index& low = box[positions.size()].low;
    if (const auto exact = index(subscript)) {
      positions.push_back(Expr::index(*exact - low));
      continue;
    }
    Expr position = value(subscript, DType::int64, Width::wide);
    if (low != 0) position = folded(Op::subtract, DType::int64, {position, value_of(low, DType::int64)});
    positions.push_back(position->is_constant() ? Expr::index(position->value.as_integer()) : position);
  }
  return positions;
}

Expr Translator::value(NodeId id, DType type, Width width) {
  const auto exact = index(id, width);
  return exact ? value_of(*exact, type) : converted(value(id, width), type);
}

Expr Translator::value(NodeId id, Width width) {
  if (!is_integer(binding_.typing.nodes[id].dtype)) width = Width::typed;
  if (const auto found = values_.find({id, width}); found != values_.end()) return found->second;
  return values_.emplace(std::pair(id, width), translate(id, width)).first->second;
}

Expr Translator::translate(NodeId id, Width width) {
  const Node& node = binding_.def[id];
  // Literals are worked out in double, and rounded when they meet a type.
  const DType type = binding_.typing.nodes[id].adapts() ? DType::float64 : binding_.typing.nodes[id].dtype;
  switch (node.kind) {
    case Kind::literal: return Expr::constant(node.value, type);
    case Kind::read: return read(node, std::nullopt);
    case Kind::pad: return pad(node, type);
    case Kind::cast: return cast(node, type);
    default: return operation(node, width == Width::wide && type != DType::uint64 ? DType::int64 : type, width);
  }
}

Expr Translator::pad(const Node& node, DType type) {
  const Node& inside = binding_.def[node.operands[0]];
  const DType stored = binding_.typing.tensors[inside.id].dtype;
  if (binding_.versions[inside.id].value) return value(node.operands[0], type);
  const Expr fill = value(node.operands[1], type);
  if (computed(stored) == computed(type)) return read(inside, fill);
  if (fill->is_constant() && converted(converted(fill, stored), type) == fill && bytes_of(stored) < bytes_of(type)) {
    return converted(read(inside, converted(fill, stored)), type);
  }
  // The fill does not fit in the tensor's type.
  const Expr padded = read(inside, number(0, stored));
  Expr choice = converted(padded, type);
  for (size_t axis = 0; const Expr& position : padded->subscripts()) {
    const Expr within = is_within(position, binding_.versions[inside.id].box[axis++].extent);
    choice = folded(Op::select, type, {within, choice, fill});
  }
  return choice;
}

Expr Translator::cast(const Node& node, DType type) {
  if (!is_16_bit_float(type)) return value(node.operands[0], type);
  const Type from = binding_.typing.nodes[node.operands[0]];
  const DType carrier = is_integer(from.dtype) && index(node.operands[0], Width::typed) ? DType::int64 : from.dtype;
  const Expr operand = value(node.operands[0], from.adapts() ? DType::float64 : carrier);
  return folded(rounding_to(type), type, {operand});
}

Expr Translator::operation(const Node& node, DType type, Width width) {
  DType operand_type = type;
  if (node.op >= Op::less && node.op <= Op::not_equal) {
    operand_type = binding_.typing.common(node.operands).dtype;
    const auto left = index(node.operands[0], Width::typed);
    const auto right = index(node.operands[1], Width::typed);
    if (left && right) return compared(node.op, *left, *right);
  }
  std::vector<Expr> operands;
  for (const NodeId operand : node.operands) {
    const bool is_condition = node.op == Op::select && operands.empty();
    operands.push_back(value(operand, is_condition ? DType::boolean : operand_type, width));
  }
  if (node.kind == Kind::clamp) return limited(operands[0], node.op, operands[1], type);
  return folded(node.op, type, std::move(operands));
}

Expr Translator::read(const Node& node, std::optional<Expr> fill) {
  const Version& version = binding_.versions[node.id];
  const DType type = binding_.typing.tensors[node.id].dtype;
  if (version.value) return value_of(*version.value, type);
  const Outside outside = fill ? Outside::padded : Outside::checked;
  const Expr expr = Expr::read(version.id, type, subscripts(node, version.box), outside, std::move(fill));
  origins_.emplace(expr->hash, &node);
  return expr;
}

std::optional<Index> Translator::index(NodeId id, Width width) {
  const auto found = exact(id, width);
  return found ? std::optional(found->index) : std::nullopt;
}

std::optional<Translator::Exact> Translator::exact(NodeId id, Width width) {
  const Node& node = binding_.def[id];
  const DType type = binding_.typing.nodes[id].dtype;
  if (!is_integer(type) || node.reads_data) return std::nullopt;
  if (node.operands.empty()) return exact_leaf(node);
  if (const auto found = exacts_.find({id, width}); found != exacts_.end()) return found->second;
  std::optional<Exact> result = node.kind == Kind::pad ? std::nullopt : exact_operation(node, type, width);
  if (!result && node.indices == 0) result = worked_out(id, width);
  return exacts_[{id, width}] = result;
}

std::optional<Translator::Exact> Translator::exact_leaf(const Node& node) {
  switch (node.kind) {
    case Kind::literal: return Exact{node.value.as_integer()};
    case Kind::index: return Exact{indices_[node.id]};
    case Kind::extent: return Exact{binding_.versions[node.id].box[node.value.as_integer()].extent, true};
    case Kind::read: {
      const std::optional<std::int64_t> value = binding_.versions[node.id].value;
      return value ? std::optional(Exact{*value}) : std::nullopt;
    }
    default:
      if (binding_.sizes[node.id]) return Exact{*binding_.sizes[node.id], true};
      SourceError(node.span, "size {} has no value yet", node.name)
          .help("it takes its value from the first statement that writes its result; or use it in an input")
          .raise();
  }
}

std::optional<Translator::Exact> Translator::exact_operation(const Node& node, DType type, Width width) {
  if (node.op == Op::select) return std::nullopt;
  const auto first = exact_operand(node.operands.front(), width);
  const auto last = exact_operand(node.operands.back(), width);
  const auto result = first && last ? apply(node.op, first->index, last->index) : std::nullopt;
  int budget = most_atoms;
  if (!result || !is_small(*result, budget)) return std::nullopt;
  Exact exact{*result, first->has_size || last->has_size};
  const bool is_cast = node.kind == Kind::cast;
  if (width == Width::wide && (!is_cast || type == DType::int32 || type == DType::int64)) return exact;
  if (type == DType::int32 && !is_cast && node.indices == 0 && exact.has_size) return exact;
  if (stays_within(*result, type)) return exact;
  // An axis that is too long for int32 does not wrap either.
  const bool long_axis = !stays_within(first->index, type) || !stays_within(last->index, type);
  return type == DType::int32 && !is_cast && long_axis ? std::optional(exact) : std::nullopt;
}

/// In a size or a subscript, a `bool` that is known when the graph is built counts as 0 or 1.
std::optional<Translator::Exact> Translator::exact_operand(NodeId id, Width width) {
  const bool is_flag = binding_.typing.nodes[id].dtype == DType::boolean && binding_.def[id].indices == 0;
  return is_flag && width == Width::wide ? worked_out(id, width) : exact(id, width);
}

/// For a size that the index algebra cannot express, such as `int(N * 0.5)`. It fixes the symbols in it.
std::optional<Translator::Exact> Translator::worked_out(NodeId id, Width width) {
  const Expr written = value(id, width);
  if (!reads_in(written).empty()) return std::nullopt;  // It depends on a run-time scalar, so its sizes stay free.
  const Expr expr = rewrite(written, [&](const Expr& part) {
    if (part->is_index() && width == Width::wide) {
      const std::int64_t fixed = binding_.typical(part->index);
      binding_.equal(part->index, fixed);
      return value_of(fixed, part->type);
    }
    return part->kind == ExprNode::Kind::apply ? folded(part->op, part->type, part->operands) : part;
  });
  if (!expr->is_constant() || (expr->type == DType::uint64 && expr->value.as_integer() < 0)) return std::nullopt;
  return Exact{expr->value.as_integer()};
}

bool Translator::stays_within(const Index& index, DType type) {
  if (fits(index, type)) return true;
  return type == DType::int32 && binding_.proves(index - identity_of(Reducer::max, type).as_integer()) &&
         binding_.proves(identity_of(Reducer::min, type).as_integer() - index);
}

}  // namespace ricci
