#include "language/types.h"

#include <algorithm>
#include <array>

namespace ricci {
namespace {

using Kind = Node::Kind;

DType promote(DType left, DType right) {
  const auto [low, high] = std::minmax(left, right);
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  if (is_float(high) || !is_signed_integer(high) || bytes_of(low) <= bytes_of(high)) return high;
  constexpr int to_signed = static_cast<int>(DType::int8) - static_cast<int>(DType::uint8);
  return static_cast<DType>(static_cast<int>(low) + to_signed);
}

Type promote(std::span<const Type> types) {
  Type result{DType::boolean, true};
  for (const Type& type : types) {
    result = {type.adapts() ? result.dtype : promote(result.dtype, type.dtype), result.literal && type.literal,
              result.known && type.known};
  }
  if (!is_float(result.dtype) && std::ranges::any_of(types, &Type::adapts)) result.dtype = DType::float32;
  return result;
}

Type as_float(Type type) { return {is_float(type.dtype) ? type.dtype : DType::float32, type.literal, type.known}; }

Type as_number(Type type) {
  return {type.dtype == DType::boolean ? DType::int32 : type.dtype, type.literal, type.known};
}

bool is_surely_float(Type type) { return type.known && is_float(type.dtype); }

class Checker {
 public:
  Checker(const Def& def, std::span<const DType> bindings) : def_(def), bindings_(bindings) {}

  Typing run() {
    typing_.tensors.resize(def_.tensors.size());
    for (size_t id = 0; id < def_.tensors.size(); ++id) {
      if (def_.tensors[id].type) typing_.tensors[id] = type_of(*def_.tensors[id].type);
    }
    check_through(def_.statements.empty() ? static_cast<NodeId>(def_.nodes.size()) : def_.statements[0].first_node);
    for (const TensorDeclaration& tensor : def_.tensors) {
      for (const NodeId dimension : tensor.dimensions) require_integer(dimension, "a dimension");
    }
    for (const Assignment& statement : def_.statements) {
      check_through(statement.target);
      typing_.statements.push_back(check(statement));
      check_through(statement.end_node);
    }
    return std::move(typing_);
  }

 private:
  [[nodiscard]] Type type_of(DeclaredType type) const {
    if (type.variable < 0) return {type.dtype};
    return bindings_.empty() ? Type{.known = false} : Type{bindings_[type.variable]};
  }

  void check_through(NodeId end) {
    for (auto id = static_cast<NodeId>(typing_.nodes.size()); id < end; ++id) typing_.nodes.push_back(check(def_[id]));
  }

  void require_integer(NodeId id, std::string_view role) const {
    if (!is_surely_float(typing_.nodes[id])) return;
    SourceError(def_[id].span, "{} must be an integer, not {}", role, name_of(typing_.nodes[id].dtype))
        .help("cast it with int32(...)")
        .raise();
  }

  void require_bool(NodeId id) const {
    const Type type = typing_.nodes[id];
    if (!type.known || type.dtype == DType::boolean) return;
    SourceError(def_[id].span, "a condition must be bool, not {}", name_of(type.dtype))
        .help("compare it, as in x != 0")
        .raise();
  }

  Type check(const Node& node) {
    switch (node.kind) {
      case Kind::literal: return {is_float(node.value.type) ? DType::float32 : node.value.type, true};
      case Kind::read:
        for (const NodeId subscript : node.operands) require_integer(subscript, "a subscript");
        return typing_.tensors[node.id];
      case Kind::clamp:
      case Kind::pad: return typing_.common(node.operands);
      case Kind::cast: return type_of({node.value.type, node.id});
      case Kind::builtin: return as_float(typing_.common(node.operands));
      case Kind::apply: return check_operator(node);
      default: return {DType::int32};
    }
  }

  Type check_operator(const Node& node) {
    const Type common = typing_.common(node.operands);
    switch (node.op) {
      case Op::logical_and:
      case Op::logical_or:
      case Op::logical_not: std::ranges::for_each(node.operands, [&](NodeId id) { require_bool(id); }); [[fallthrough]];
      case Op::less:
      case Op::less_equal:
      case Op::equal:
      case Op::not_equal: return {DType::boolean, common.literal};
      case Op::select: require_bool(node.operands[0]); [[fallthrough]];
      case Op::min:
      case Op::max:
      case Op::abs: return common;
      default:
        if (node.op != Op::modulo || !is_surely_float(common)) return as_number(common);
        SourceError(node.span, "'%' needs integers, not {}", name_of(common.dtype)).help("use fmod(x, y)").raise();
    }
  }

  Type check(const Assignment& statement) {
    for (const IndexDeclaration& index : statement.indices) {
      if (!index.range) continue;
      require_integer(index.range->first, "a bound");
      require_integer(index.range->second, "a bound");
    }
    const Merge merge = statement.merge;
    const bool sums = merge == Merge::sum || merge == Merge::product;
    const bool finds = merge == Merge::argmin || merge == Merge::argmax;
    Type value = typing_.nodes[statement.value];
    if (merge == Merge::logsumexp) value = as_float(value);
    Type alone{value.dtype, false, value.known};
    if (sums && !is_float(alone.dtype) && bytes_of(alone.dtype) < 4) alone.dtype = DType::int32;

    const TensorDeclaration& tensor = def_.tensors[def_[statement.target].id];
    Type& target = typing_.tensors[def_[statement.target].id];
    if (statement.is_first && !tensor.type) target = finds ? Type{DType::int64} : alone;
    if (finds) return alone;
    if (merge == Merge::assign && tensor.type) return target;
    const Type both = promote(std::array{target, value});
    if (tensor.type && statement.resets && !value.adapts()) return alone;
    if (tensor.type) return sums ? as_number(both) : both;
    if (is_surely_float(value) && target.known && !is_float(target.dtype)) {
      SourceError(def_[statement.value].span, "{} holds {}, but this value is {}", tensor.name, name_of(target.dtype),
                  name_of(value.dtype))
          .help("cast the value with {}(...), or make the first value of {} a float, as in 0.0", name_of(target.dtype),
                tensor.name)
          .raise();
    }
    if (is_float(target.dtype) && merge != Merge::assign) return both;
    return sums ? as_number(target) : target;
  }

  const Def& def_;
  std::span<const DType> bindings_;
  Typing typing_;
};

}  // namespace

Type Typing::common(std::span<const NodeId> operands) const {
  std::vector<Type> types;
  for (const NodeId operand : operands) types.push_back(nodes[operand]);
  return promote(types);
}

Typing check_types(const Def& def, std::span<const DType> bindings) { return Checker(def, bindings).run(); }

}  // namespace ricci
