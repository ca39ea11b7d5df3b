#include "language/einsum.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/dtype.h"
#include "base/source.h"

namespace ricci {
namespace {

/// The subscripts of one operand or of the result.
struct Subscripts {
  Span span;
  std::vector<Span> letters = {};
  std::optional<size_t> dots = {};  ///< The number of letters before `...`.

  /// The index of each dimension. The dimensions under `...` are numbered from the last.
  [[nodiscard]] std::vector<std::string> indices(size_t under_dots) const {
    std::vector<std::string> names;
    for (const Span& letter : letters) names.emplace_back(letter.text());
    for (size_t at = 0; at < under_dots; ++at)
      names.insert(names.begin() + dots.value_or(0), fmt::format("dots{}", at));
    return names;
  }
};

struct Notation {
  std::vector<Subscripts> operands;
  std::optional<Subscripts> result;
};

Notation parse_notation(const Source& source) {
  const std::string_view text = source.text;
  Notation notation{{{{&source}}}};
  for (size_t at = 0; at < text.size();) {
    Subscripts& current = notation.result ? *notation.result : notation.operands.back();
    const char c = text[at];
    Span token{&source, at, at + std::max<size_t>(character_at(text, at).bytes, 1)};
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      current.letters.push_back(token);
      current.span.end = token.end;
    } else if (text.substr(at, 3) == "..." && !current.dots) {
      current.dots = current.letters.size();
      current.span.end = token.end = at + 3;
    } else if (c == ',' && !notation.result) {
      notation.operands.push_back({{&source, token.end, token.end}});
    } else if (text.substr(at, 2) == "->" && !notation.result) {
      token.end = at + 2;
      notation.result = Subscripts{{&source, token.end, token.end}};
    } else if (c != ' ') {
      SourceError(token, "unexpected character (U+{:04X})", static_cast<unsigned>(character_at(text, at).code))
          .help("write letters and at most one '...' for each operand and for the result, as in ...ij,...jk->...ik")
          .raise();
    }
    at = token.end;
  }
  return notation;
}

size_t dimensions_under_dots(const Subscripts& subscripts, const Spec& operand, size_t position) {
  const size_t rank = operand.shape.size();
  if (subscripts.dots ? rank >= subscripts.letters.size() : rank == subscripts.letters.size()) {
    return rank - subscripts.letters.size();
  }
  SourceError(subscripts.span, "operand {} has rank {} but {} subscript(s)", position, rank, subscripts.letters.size())
      .help("write a letter for each dimension, or '...' for any number of them")
      .raise();
}

std::vector<std::string> result_indices(const Notation& notation, size_t under_dots) {
  std::map<std::string_view, int> uses;
  for (const Subscripts& operand : notation.operands) {
    for (const Span& letter : operand.letters) ++uses[letter.text()];
  }
  if (!notation.result) {
    std::vector<std::string> names = Subscripts().indices(under_dots);
    for (const auto& [letter, count] : uses) {
      if (count == 1) names.emplace_back(letter);
    }
    return names;
  }
  for (const Span& letter : notation.result->letters) {
    if (uses.erase(letter.text()) > 0) continue;
    SourceError(letter, "subscript {} of the result is repeated, or is in no operand", letter.text())
        .help("each must be a different letter of the operands")
        .raise();
  }
  if (under_dots == 0 || notation.result->dots) return notation.result->indices(under_dots);
  SourceError(notation.result->span, "the result lacks the {} dimension(s) under '...'", under_dots)
      .help("add '...' to it; to sum over them, give them letters")
      .raise();
}

/// Whether this operand's dimensions with this index all have size 1.
bool has_size_one(const std::vector<std::string>& indices, const Spec& operand, const std::string& index) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (indices[axis] == index && operand.shape[axis] != 1) return false;
  }
  return true;
}

}  // namespace

std::string einsum_program(std::string_view notation, std::span<const Spec> operands) {
  const Source source{"<einsum>", std::string(notation)};
  const Notation parsed = parse_notation(source);
  if (parsed.operands.size() != operands.size()) {
    SourceError({&source, 0, notation.size()}, "these subscripts are for {} operand(s), but there are {}",
                parsed.operands.size(), operands.size())
        .help("separate the operands' subscripts with commas")
        .raise();
  }
  std::vector<std::vector<std::string>> indices;
  std::set<std::string> long_indices;
  size_t most_dots = 0;
  for (size_t at = 0; at < operands.size(); ++at) {
    const size_t under_dots = dimensions_under_dots(parsed.operands[at], operands[at], at);
    most_dots = std::max(most_dots, under_dots);
    for (const std::string& index : indices.emplace_back(parsed.operands[at].indices(under_dots))) {
      if (!has_size_one(indices[at], operands[at], index)) long_indices.insert(index);
    }
  }

  std::vector<std::string> inputs;
  std::vector<std::string> reads;
  for (size_t at = 0; at < operands.size(); ++at) {
    std::vector<std::string> sizes;
    std::vector<std::string> subscripts;
    for (const std::string& index : indices[at]) {
      const bool broadcasts = long_indices.contains(index) && has_size_one(indices[at], operands[at], index);
      sizes.push_back(broadcasts ? "1" : "Size_" + index);
      subscripts.push_back(broadcasts ? "0" : index);
    }
    inputs.push_back(fmt::format("{}({}) Operand{}", name_of(operands[at].dtype), fmt::join(sizes, ","), at));
    reads.push_back(fmt::format("Operand{}({})", at, fmt::join(subscripts, ",")));
  }
  const std::vector<std::string> left = result_indices(parsed, most_dots);
  std::vector<std::string> sizes;
  for (const std::string& index : left) sizes.push_back("Size_" + index);
  // Without the annotation, a sum of narrow integers would widen.
  const bool one_type = std::ranges::count(operands, operands[0].dtype, &Spec::dtype) == std::ssize(operands);
  const std::string type = one_type ? fmt::format("{}({}) ", name_of(operands[0].dtype), fmt::join(sizes, ",")) : "";
  return fmt::format("def einsum({}) -> ({}Result) {{\n  Result({}) +=! {}\n}}\n", fmt::join(inputs, ", "), type,
                     fmt::join(left, ","), fmt::join(reads, " * "));
}

}  // namespace ricci
