#include "dispatch/operands.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "engine/layout.h"

namespace ricci {
namespace {

/// A tensor's first word is not negative.
namespace tag {
enum : std::int8_t { none = -16, spec, real, integer, natural, list, dtype, pair, word, outputs };
}

std::size_t word_count(std::span<const Value> values) {
  std::size_t count = 0;
  for (const Value& value : values) count += 2 + (value.tensor() ? 2 * std::max(value.tensor()->ndim, 0) : 0);
  return count;
}

std::size_t word_count(Operands inputs) {
  std::size_t count = 0;
  for (const Operand& input : inputs) count += 3 + (input.word() ? input.word()->size() : word_count(values_in(input)));
  return count;
}

}  // namespace

FilledOperands::FilledOperands(const Schema& schema, Operands given) : InlineArray(schema.formals.size()) {
  if (given.size() > size()) fail("{} takes {} operands, but was given {}", schema.text, size(), given.size());
  for (std::size_t at = 0; at < size(); ++at)
    (*this)[at] = at < given.size() && given[at].is_given() ? given[at] : schema.formals[at].fallback;
}

OperandKey::OperandKey(const Schema& schema, Operands inputs, const Outputs& outputs, std::string_view implementation)
    : words_(word_count(inputs) + word_count(outputs.given()) + implementation.size() + 2), end_(words_.data()) {
  add(implementation);
  for (std::size_t at = 0; at < inputs.size(); ++at) add(inputs[at], schema.formals[at]);
  if (outputs.are_given()) *end_++ = tag::outputs;
  for (const Value& output : outputs.given()) add(output, false, schema.name);
}

void OperandKey::add(const Operand& operand, const Formal& formal) {
  if (const Value* value = operand.value()) {
    add(*value, formal.is_setting(), formal.name);
  } else if (const std::span<const Value>* list = operand.list()) {
    *end_++ = tag::list;
    *end_++ = std::ssize(*list);
    for (const Value& item : *list) add(item, false, formal.name);
  } else if (const DType* type = operand.dtype()) {
    *end_++ = tag::dtype;
    *end_++ = static_cast<std::int64_t>(*type);
  } else if (const Operand::Pair* pair = operand.pair()) {
    *end_++ = tag::pair;
    end_ = std::ranges::copy(*pair, end_).out;
  } else if (const std::string_view* word = operand.word()) {
    *end_++ = tag::word;
    add(*word);
  } else {
    *end_++ = tag::none;
  }
}

void OperandKey::add(const Value& value, bool is_setting, const std::string& name) {
  const auto add_number = [&](std::int64_t kind, auto number) {
    *end_++ = kind;
    if (is_setting) *end_++ = std::bit_cast<std::int64_t>(number);
  };
  if (const DLTensor* tensor = value.tensor()) {
    end_ = append_key(end_, *tensor, name);
  } else if (const double* real = value.real()) {
    add_number(tag::real, *real);
  } else if (const std::int64_t* integer = value.integer()) {
    add_number(tag::integer, *integer);
  } else if (const std::uint64_t* natural = value.natural()) {
    add_number(tag::natural, *natural);
  } else {
    *end_++ = tag::spec;
  }
}

void OperandKey::add(std::string_view text) {
  *end_++ = std::ssize(text);
  end_ = std::ranges::copy(text, end_).out;
}

std::vector<std::int64_t> words_of(std::string_view text) { return {std::from_range, text}; }

void require_tensors(const Schema& schema, Operands inputs, Values outputs) {
  const auto check = [&](std::span<const Value> values, std::string_view name) {
    if (std::ranges::any_of(values, &Value::spec))
      fail("{}: {} is a spec, which has no data to run on", schema.name, name);
  };
  for (std::size_t at = 0; at < inputs.size(); ++at) check(values_in(inputs[at]), schema.formals[at].name);
  check(outputs, "out");
}

MovableOperands::MovableOperands(Operands inputs, std::span<const DLTensor> outputs) : output_count_(outputs.size()) {
  for (const Operand& input : inputs) values_.append_range(values_in(input));
  tensors_.reserve(values_.size() + outputs.size());
  for (Value& value : values_)
    if (value.tensor()) value = tensors_.emplace_back(*value.tensor());
  tensors_.append_range(outputs);

  const Value* next = values_.data();
  for (const Operand& input : inputs) {
    const std::size_t count = values_in(input).size();
    inputs_.push_back(input);
    if (input.list()) inputs_.back() = std::span(next, count);
    if (input.value()) inputs_.back() = *next;
    next += count;
  }
}

void MovableOperands::point(const DLTensor& tensor, void* first_element) {
  DLTensor& own = tensors_.at(&tensor - tensors_.data());
  own.data = first_element;
  own.byte_offset = 0;
}

Invocation MovableOperands::invocation(Stream stream, void* workspace) const {
  return {inputs_, std::span(tensors_).last(output_count_), stream, workspace};
}

}  // namespace ricci
