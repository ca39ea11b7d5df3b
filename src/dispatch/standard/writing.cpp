#include "dispatch/standard/writing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/dtype.h"
#include "base/error.h"
#include "dispatch/operands.h"
#include "engine/key_cache.h"
#include "engine/layout.h"

namespace ricci {
namespace {

Function function_from(const std::string& source, const std::string& name) {
  static auto& known = *new KeyCache<Function>(512);  // Never destroyed, like the operators that use it.
  const std::vector<std::int64_t> key = words_of(source);
  if (const std::shared_ptr<const Function> function = known.find(key)) return *function;
  const Function function = define(source, {}, fmt::format("<ricci.ops.{}>", name))[name];
  known.insert(key, std::make_shared<Function>(function));
  return function;
}

}  // namespace

Words numbered(std::string_view stem, std::size_t count) {
  Words words;
  while (words.size() < count) words.push_back(fmt::format("{}{}", stem, words.size()));
  return words;
}

Words operator+(Words left, const Words& right) {
  left.append_range(right);
  return left;
}

Words without(Words words, std::size_t position) {
  words.erase(words.begin() + position);
  return words;
}

Broadcast::Broadcast(const std::vector<std::vector<std::int64_t>>& shapes) {
  for (const std::vector<std::int64_t>& shape : shapes) {
    if (shape.size() > shape_.size()) shape_.insert(shape_.begin(), shape.size() - shape_.size(), 1);
    for (std::size_t back = 0; back < shape.size(); ++back)
      if (shape_.rbegin()[back] == 1) shape_.rbegin()[back] = shape.rbegin()[back];
  }
}

Subscripted Broadcast::of(const std::vector<std::int64_t>& shape) const {
  Subscripted access;
  for (const std::int64_t size : shape) {
    const std::size_t axis = shape_.size() - shape.size() + access.sizes.size();
    const bool is_stretched = size == 1 && shape_[axis] != 1;
    access.sizes.push_back(is_stretched ? "1" : fmt::format("D{}", axis));
    access.subscripts.push_back(is_stretched ? "0" : fmt::format("i{}", axis));
  }
  return access;
}

DefWriter::DefWriter(std::string_view name, const CallLayout& layout) : name_(name), layout_(layout) {
  const std::vector<Spec>& first = layout.inputs[0].specs;
  if (first.empty()) refuse(layout.inputs[0].name + " is empty");
  texts_["real"] = name_of(computed(first[0].dtype));
}

const std::vector<std::int64_t>& DefWriter::shape(std::string_view operand, std::size_t least) const {
  const Spec& spec = layout_[operand].spec();
  if (spec.shape.size() < least)
    refuse(fmt::format("{} is {}, but needs at least {} axes", operand, to_string(spec), least));
  return spec.shape;
}

std::size_t DefWriter::axis(std::size_t rank) const {
  const std::int64_t dim = layout_["dim"].integer();
  const auto count = static_cast<std::int64_t>(rank);
  if (dim < -count || dim >= count) refuse(fmt::format("dim is {}, but the tensor has {} axes", dim, rank));
  return dim < 0 ? dim + count : dim;
}

void DefWriter::require_floats(std::string_view operand) const {
  const DType type = layout_[operand].spec().dtype;
  if (!is_float(type)) refuse(fmt::format("{} must hold floats, not {}", operand, name_of(type)));
}

void DefWriter::require_integers(std::string_view operand) const {
  const DType type = layout_[operand].spec().dtype;
  if (is_float(type) || type == DType::boolean)
    refuse(fmt::format("{} must hold integers, not {}", operand, name_of(type)));
}

void DefWriter::refuse(std::string_view problem) const { fail("{}: {}", name_, problem); }

void DefWriter::let(const std::string& name, const Words& words) {
  texts_[name] = fmt::format("{}", fmt::join(words, ","));
}

void DefWriter::let_leading(std::size_t count) {
  let("I", numbered("i", count));
  let("D", numbered("D", count));
}

std::size_t DefWriter::position_of(std::string_view declaration) const {
  std::string name(declaration.substr(declaration.rfind(' ') + 1));
  name.resize(name.find_last_not_of("0123456789") + 1);
  name[0] = static_cast<char>(std::tolower(name[0]));
  return std::ranges::find(layout_.inputs, name, &OperandLayout::name) - layout_.inputs.begin();
}

void DefWriter::input(std::string_view declaration, std::optional<AxisSplit> split, std::size_t item) {
  const std::size_t operand = position_of(declaration);
  if (!layout_.inputs.at(operand).is_given()) return;
  input_texts_.push_back(expanded(declaration));
  inputs_.push_back({operand, item, split});
}

void DefWriter::result(std::string_view declaration, std::optional<AxisSplit> split) {
  const std::size_t operand = position_of(declaration);
  result_texts_.push_back(expanded(declaration));
  results_.push_back({operand, operand < layout_.inputs.size() ? 0 : results_.size(), split});
}

std::string DefWriter::expanded(std::string_view text) const {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    if (text[at] != '$') {
      result += text[at++];
      continue;
    }
    const std::size_t start = ++at;
    while (at < text.size() && std::isalpha(static_cast<unsigned char>(text[at]))) ++at;
    const std::string& replacement = texts_.at(std::string(text.substr(start, at - start)));
    result += replacement;
    if (replacement.empty() && text.substr(at).starts_with(',')) {
      ++at;
    } else if (replacement.empty() && result.ends_with(',')) {
      result.pop_back();
    }
  }
  return result;
}

Formula DefWriter::finish(std::string_view statements) const {
  Words variables;
  for (const char* variable : {"T", "Id"}) {
    const auto declares = [&](const std::string& text) { return text.starts_with(variable + std::string("(")); };
    if (std::ranges::any_of(input_texts_, declares)) variables.emplace_back(variable);
  }
  const std::string source =
      fmt::format("def {}{}({}) -> ({}) {{{}\n}}\n", name_,
                  variables.empty() ? "" : fmt::format("<{}>", fmt::join(variables, ", ")),
                  fmt::join(input_texts_, ", "), fmt::join(result_texts_, ", "), expanded(statements));
  return {function_from(source, name_), inputs_, results_};
}

}  // namespace ricci
