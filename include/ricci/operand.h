#pragma once
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "ricci/value.h"

namespace ricci {

/// One argument of an operator or a raw kernel. It refers to tensors, lists and text, which must outlive it.
class Operand {
 public:
  using Pair = std::array<std::int64_t, 2>;

  /// One that is left out. It stands for an operator's default, and for a kernel's null pointer.
  Operand() = default;
  Operand(std::nullopt_t /*none*/) {}
  Operand(Value value) : held_(value) {}
  Operand(const DLTensor& tensor) : held_(Value(tensor)) {}
  Operand(const Spec& spec) : held_(Value(spec)) {}
  Operand(std::floating_point auto number) : held_(Value(number)) {}
  Operand(std::integral auto number) : held_(Value(number)) {}
  Operand(std::span<const Value> tensors) : held_(tensors) {}
  Operand(const std::vector<Value>& tensors) : held_(std::span(tensors)) {}
  Operand(DType type) : held_(type) {}
  Operand(Pair pair) : held_(pair) {}
  Operand(std::string_view word) : held_(word) {}
  Operand(const char* word) : held_(std::string_view(word)) {}

  [[nodiscard]] bool is_given() const { return held_.index() != 0; }

  /// Each is null if the operand is of another kind.
  [[nodiscard]] const Value* value() const { return std::get_if<Value>(&held_); }
  [[nodiscard]] const DLTensor* tensor() const { return value() ? value()->tensor() : nullptr; }
  [[nodiscard]] const std::span<const Value>* list() const { return std::get_if<std::span<const Value>>(&held_); }
  [[nodiscard]] const DType* dtype() const { return std::get_if<DType>(&held_); }
  [[nodiscard]] const Pair* pair() const { return std::get_if<Pair>(&held_); }
  [[nodiscard]] const std::string_view* word() const { return std::get_if<std::string_view>(&held_); }

  /// A plain number of any kind. Throws for anything else.
  [[nodiscard]] double number() const;

 private:
  std::variant<std::monostate, Value, std::span<const Value>, DType, Pair, std::string_view> held_;
};

/// A view of a call's operands, as in `{x, std::nullopt, 1e-5}`. For use as a parameter only.
class Operands : public std::span<const Operand> {
 public:
  Operands() = default;
  Operands(std::initializer_list<Operand> operands) : span(operands.begin(), operands.size()) {}
  Operands(std::span<const Operand> operands) : span(operands) {}
  Operands(const std::vector<Operand>& operands) : span(operands) {}
};

}  // namespace ricci
