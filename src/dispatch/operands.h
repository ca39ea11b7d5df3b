#pragma once
#include <cstdint>
#include <span>

#include "dispatch/schema.h"
#include "engine/inline_array.h"

namespace ricci {

/// A call's operands, with a default in the place of each that is left out.
class FilledOperands : public InlineArray<Operand, 8> {
 public:
  FilledOperands(const Schema& schema, Operands given);

  [[nodiscard]] Operands all() const { return std::span<const Operand>(*this); }
};

/// All that decides which instance serves a call, as words that are quick to gather and compare.
class OperandKey {
 public:
  OperandKey(const Schema& schema, Operands inputs, const Outputs& outputs, std::string_view implementation);

  [[nodiscard]] std::span<const std::int64_t> words() const { return {words_.data(), end_}; }

 private:
  void add(const Operand& operand, const Formal& formal);
  void add(const Value& value, bool is_setting, const std::string& name);
  void add(std::string_view text);

  InlineArray<std::int64_t, 160> words_;
  std::int64_t* end_;
};

/// Text as the key of a `KeyCache`.
[[nodiscard]] std::vector<std::int64_t> words_of(std::string_view text);

/// Throws if a spec stands for one of the tensors.
void require_tensors(const Schema& schema, Operands inputs, Values outputs);

/// The operand itself, or the items of a list.
[[nodiscard]] inline std::span<const Value> values_in(const Operand& operand) {
  if (operand.list()) return *operand.list();
  return {operand.value(), operand.value() ? 1U : 0U};
}

/// A copy of a call's operands whose tensors can be pointed at other memory.
class MovableOperands {
 public:
  MovableOperands(Operands inputs, std::span<const DLTensor> outputs);

  /// `tensor` is one of the invocation's.
  void point(const DLTensor& tensor, void* first_element);
  [[nodiscard]] Invocation invocation(Stream stream, void* workspace) const;

 private:
  std::vector<DLTensor> tensors_;
  std::vector<Value> values_;
  std::vector<Operand> inputs_;
  std::size_t output_count_;
};

}  // namespace ricci
