#include "emit/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "base/integer_type.h"

namespace ricci::emitter {
namespace {

Value cast(const Value& value, Type type) {
  return value.type.name() == type.name() ? Value{value.text, type}
                                          : Value{fmt::format("({}){}", type.name(), value.grouped()), type};
}

Value infix(const Value& left, std::string_view symbol, const Value& right) {
  return {fmt::format("{} {} {}", left.grouped(), symbol, right.grouped()), left.type};
}

Value convert_lanes(const Value& value, Type type) {
  if (value.type.name() == type.name()) return {value.text, type};
  return {fmt::format("__builtin_convertvector({}, {})", value.text, type.name()), type};
}

Value compare(const Value& left, std::string_view symbol, const Value& right) {
  const Value result{infix(left, symbol, right).text, left.type.as_signed()};
  const Type boolean = left.type.of(DType::boolean);
  return left.type.is_vector() ? convert_lanes(result, boolean) : Value{result.text, boolean};
}

Value arithmetic(const Value& left, std::string_view symbol, const Value& right) {
  const Type type = left.type;
  if (is_float(type.element)) return infix(left, symbol, right);
  const Type wrapping = type.as_wrapping();
  return cast(infix(cast(left, wrapping), symbol, cast(right, wrapping)), type);
}

Value select(const Value& condition, const Value& chosen, const Value& other) {
  const Type type = chosen.type;
  if (condition.type.is_vector()) {
    const Type mask = type.is_mask() ? type : type.as_signed();
    return call("pick", type, {convert_lanes(condition, mask), chosen, other});
  }
  return {fmt::format("{} ? {} : {}", condition.grouped(), chosen.grouped(), other.grouped()), type};
}

/// Rounding twice could land on the wrong side of a tie, so wide types round to odd on their way to float.
Value round_to(DType stored, const Value& value) {
  const Type single = value.type.of(DType::float32);
  const bool exact = value.type == single || bytes_of(value.type.element) < 4;
  const Type wide = value.type.of(DType::float64);
  const Value narrowed = exact ? convert(value, single) : Value{call("odd", wide, {convert(value, wide)}).text, single};
  return from_memory(to_memory(narrowed, stored), stored);
}

Value apply_to_like(Op op, std::span<const Value> operands) {
  const Value& first = operands.front();
  const Value& last = operands.back();
  const bool real = is_float(first.type.element);
  switch (op) {
    case Op::add: return arithmetic(first, "+", last);
    case Op::subtract: return arithmetic(first, "-", last);
    case Op::multiply: return arithmetic(first, "*", last);
    case Op::divide: return real ? infix(first, "/", last) : call("divide", first.type, operands);
    case Op::negate: return real ? Value{"-" + first.grouped(), first.type} : call("negate", first.type, operands);
    case Op::less: return compare(first, "<", last);
    case Op::less_equal: return compare(first, "<=", last);
    case Op::equal: return compare(first, "==", last);
    case Op::not_equal: return compare(first, "!=", last);
    case Op::logical_and: return infix(first, "&", last);
    case Op::logical_or: return infix(first, "|", last);
    case Op::logical_not: return {(first.type.is_vector() ? "~" : "!") + first.grouped(), first.type};
    case Op::round_to_half: return round_to(DType::float16, first);
    case Op::round_to_bfloat16: return round_to(DType::bfloat16, first);
    default: return call(name_of(op), first.type, operands);
  }
}

}  // namespace

Type Type::as_signed() const { return of(integer_type(bytes_of(element), false)); }

Type Type::as_unsigned() const { return of(integer_type(bytes_of(element), true)); }

Type Type::as_wrapping() const { return !is_vector() && bytes_of(element) < 4 ? Type{DType::uint32} : as_unsigned(); }

std::string Type::name() const {
  if (element == DType::boolean) return is_vector() ? of(DType::int32).name() : "b8";
  const char integer = is_signed_integer(element) ? 'i' : 'u';
  const std::string scalar = (is_float(element) ? 'f' : integer) + std::to_string(8 * bytes_of(element));
  return is_vector() ? scalar + 'x' + std::to_string(lanes) : scalar;
}

DType held_as(DType stored) {
  if (stored == DType::boolean) return DType::uint8;
  return is_16_bit_float(stored) ? DType::uint16 : stored;
}

std::string Value::grouped() const {
  int depth = 0;
  for (const char letter : text) {
    depth += static_cast<int>(letter == '(' || letter == '[') - static_cast<int>(letter == ')' || letter == ']');
    if (depth == 0 && (letter == ' ' || letter == '-')) return "(" + text + ")";
  }
  return text;
}

Value literal(Scalar value) {
  const Type type{value.type};
  if (is_float(value.type)) {
    const double real = value.as_real();
    const auto single = static_cast<float>(real);
    const bool is_single = value.type == DType::float32;
    if (std::isfinite(real)) return {is_single ? fmt::format("{:#}f", single) : fmt::format("{:#}", real), type};
    const std::uint64_t bits = is_single ? std::bit_cast<std::uint32_t>(single) : value.bits;
    return call("from_bits", type, {{fmt::format("{:#x}u", bits), type.as_unsigned()}});
  }
  const std::int64_t integer = value.as_integer();
  if (integer > std::numeric_limits<std::int32_t>::min() && integer <= std::numeric_limits<std::int32_t>::max()) {
    return cast({std::to_string(integer), {DType::int32}}, type);
  }
  return cast({fmt::format("{:#x}ull", value.bits), {DType::uint64}}, type);
}

Value call(std::string_view name, Type type, std::span<const Value> arguments) {
  std::string text = std::string(name) + '_' + type.name() + '(';
  for (const Value& argument : arguments) text += (&argument == arguments.data() ? "" : ", ") + argument.text;
  return {text + ')', type};
}

Value call(std::string_view name, Type type, std::initializer_list<Value> arguments) {
  return call(name, type, std::span(arguments));
}

Value convert(const Value& value, Type type) {
  if (value.type == type) return value;
  if (!value.type.is_vector()) {
    Value scalar = cast(value, {type.element});
    if (!type.is_vector()) return scalar;
    return call("splat", type, {type.is_mask() ? Value{"-" + scalar.grouped(), {DType::int32}} : scalar});
  }
  if (type.is_mask()) return compare(value, "!=", literal({}));
  return convert_lanes(value.type.is_mask() ? Value{"-" + value.grouped(), value.type} : value, type);
}

Value apply(Op op, DType result, std::span<const Value> operands) {
  const int lanes = std::ranges::max(operands, {}, [](const Value& operand) { return operand.type.lanes; }).type.lanes;
  const Type type{result, lanes};
  if (op == Op::convert) return convert(operands[0], type);
  if (op == Op::select) return select(operands[0], convert(operands[1], type), convert(operands[2], type));

  const bool logical = op == Op::logical_and || op == Op::logical_or || op == Op::logical_not;
  const bool counts_booleans = operands[0].type.element == DType::boolean && !logical;
  std::vector<Value> alike;
  for (const Value& operand : operands) {
    alike.push_back(convert(operand, type.of(counts_booleans ? DType::int32 : operand.type.element)));
  }
  return convert(apply_to_like(op, alike), type);
}

Value apply(Op op, DType result, std::initializer_list<Value> operands) {
  return emitter::apply(op, result, std::span(operands));
}

Value from_memory(const Value& held, DType stored) {
  const Type type = held.type.of(computed(stored));
  return is_16_bit_float(stored) ? call(fmt::format("from_{}", name_of(stored)), type, {held}) : convert(held, type);
}

Value to_memory(const Value& value, DType stored) {
  const Type held = value.type.of(held_as(stored));
  if (!is_16_bit_float(stored)) return convert(value, held);
  return {call(fmt::format("to_{}", name_of(stored)), value.type, {value}).text, held};
}

}  // namespace ricci::emitter
