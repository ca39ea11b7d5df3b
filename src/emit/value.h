#pragma once
#include <span>
#include <string>
#include <string_view>

#include "base/scalar.h"

namespace ricci::emitter {

/// A scalar, or a SIMD vector. A vector of booleans is a mask: int32 lanes that are 0 or -1.
struct Type {
  DType element;
  int lanes = 1;

  [[nodiscard]] bool is_vector() const { return lanes > 1; }
  [[nodiscard]] bool is_mask() const { return is_vector() && element == DType::boolean; }
  [[nodiscard]] Type of(DType other) const { return {other, lanes}; }
  /// The integers of the same width.
  [[nodiscard]] Type as_signed() const;
  [[nodiscard]] Type as_unsigned() const;
  /// The integers in which arithmetic wraps: C promises that only of unsigned types that are not promoted to int.
  [[nodiscard]] Type as_wrapping() const;
  /// As in "f32", "u8x16" and "b8".
  [[nodiscard]] std::string name() const;
  bool operator==(const Type&) const = default;
};

/// How elements lie in memory: 16-bit floats and booleans are held as their bits.
[[nodiscard]] DType held_as(DType stored);

/// An expression that means the same in C and in CUDA C++.
struct Value {
  std::string text;
  Type type;

  /// The text as an operand of any operator.
  [[nodiscard]] std::string grouped() const;
};

[[nodiscard]] Value literal(Scalar value);

/// Calls the helper `name` for `type`, as in `exp_f32x16(r1)`.
[[nodiscard]] Value call(std::string_view name, Type type, std::span<const Value> arguments);
[[nodiscard]] Value call(std::string_view name, Type type, std::initializer_list<Value> arguments);

/// Converts the elements, and repeats a scalar over the lanes.
[[nodiscard]] Value convert(const Value& value, Type type);

/// The result is a vector if any operand is.
[[nodiscard]] Value apply(Op op, DType result, std::span<const Value> operands);
[[nodiscard]] Value apply(Op op, DType result, std::initializer_list<Value> operands);

/// Between a computed value and what memory holds.
[[nodiscard]] Value from_memory(const Value& held, DType stored);
[[nodiscard]] Value to_memory(const Value& value, DType stored);

}  // namespace ricci::emitter
