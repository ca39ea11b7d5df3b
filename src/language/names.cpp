#include "language/names.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

namespace ricci {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::contains(names, name);
}

std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::ranges::iota(row, 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      diagonal = std::exchange(row[at], std::min({row[at] + 1, row[at - 1] + 1, diagonal + (c == to[at - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<DType> type_named(std::string_view name) {
  constexpr std::pair<std::string_view, DType> aliases[] = {{"float16", DType::float16},
                                                            {"float32", DType::float32},
                                                            {"float64", DType::float64},
                                                            {"int", DType::int32},
                                                            {"byte", DType::uint8}};
  for (const auto& [alias, type] : aliases) {
    if (alias == name) return type;
  }
  for (int number = 0; number <= static_cast<int>(DType::float64); ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

std::optional<Scalar> constant_named(std::string_view name) {
  using Limits = std::numeric_limits<double>;
  if (name == "true" || name == "false") return Scalar::integer(name == "true", DType::boolean);
  const std::string lower = lower_case(name);
  if (lower == "inf" || lower == "infinity") return Scalar::real(Limits::infinity(), DType::float64);
  if (lower == "nan") return Scalar::real(Limits::quiet_NaN(), DType::float64);
  return std::nullopt;
}

bool is_keyword(std::string_view name) { return is_among(name, {"def", "where", "in", "exists"}); }

bool is_reserved(std::string_view name) {
  if (is_among(name, {"bfloat16", "half", "int", "byte", "sigmoid", "polygamma"})) return false;
  return is_keyword(name) || name == "min" || name == "max" || type_named(name) || builtin_named(name);
}

bool is_predefined(std::string_view name) {
  return is_reserved(name) || type_named(name) || builtin_named(name) || constant_named(name) ||
         is_among(name, {"pad", "abs", "clamp"});
}

void suggest_name(SourceError& error, std::string_view name, const Def& def) {
  std::vector<std::string_view> candidates(std::from_range, def.sizes);
  for (const TensorDeclaration& tensor : def.tensors) candidates.emplace_back(tensor.name);
  for (int op = static_cast<int>(Op::acos); op <= static_cast<int>(Op::rnorm4d); ++op)
    candidates.push_back(name_of(static_cast<Op>(op)));
  constexpr size_t shortest = 3;  // Shorter names are all near one another.
  constexpr size_t longest = 64;
  std::string_view nearest;
  size_t least = (name.size() + 1) / 3 + 1;
  for (const std::string_view candidate : candidates) {
    if (name.size() < shortest || std::max(name.size(), candidate.size()) > longest) continue;
    const size_t distance = edit_distance(lower_case(name), lower_case(candidate));
    if (distance < least) std::tie(nearest, least) = std::pair(candidate, distance);
  }
  if (!nearest.empty()) error.help("did you mean {}?", nearest);
}

}  // namespace ricci
