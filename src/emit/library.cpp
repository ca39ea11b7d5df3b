#include "emit/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "emit/value.h"

namespace ricci::emitter {
namespace {

using Definitions = std::multimap<std::string_view, Helper>;

const Definitions& definitions() {
  static const Definitions all = [] {
    Definitions by_name;
    for (const auto table : {cuda_helpers(), signal_helpers(), simd_helpers(), math_helpers(), trigonometry_helpers(),
                             special_helpers(), common_helpers()}) {
      for (const Helper& helper : table) {
        for (size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
          end = helper.names.find(' ', begin);
          by_name.emplace(helper.names.substr(begin, end - begin), helper);
        }
      }
    }
    return by_name;
  }();
  return all;
}

std::optional<Type> type_named(std::string_view name) {
  static const auto types = [] {
    std::map<std::string, Type, std::less<>> by_name{{"b8", {DType::boolean}}};
    for (auto element = static_cast<int>(DType::uint8); element <= static_cast<int>(DType::float64); ++element) {
      for (Type type{computed(static_cast<DType>(element))}; type.lanes <= 16; type.lanes *= 2) {
        by_name.emplace(type.name(), type);
      }
    }
    return by_name;
  }();
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

unsigned needs_met(Type type, const Target& target) {
  const int bytes = bytes_of(type.element) * type.lanes;
  const bool one_register = !target.is_gpu() && bytes >= 16 && bytes <= 4 * target.lanes;
  const bool is_avx512 = one_register && target.name == "cpu:avx512";
  const bool is_avx2 = one_register && target.name == "cpu:avx2";
  const std::pair<bool, Needs> facts[] = {
      {true, type.is_vector() ? simd : scalar},
      {true, target.is_gpu() ? cuda : cpu},
      {true, is_float(type.element) ? real : integer},
      {type.lanes == 2, pair},
      {type.lanes >= 4, many},
      {type.lanes >= 8, wide},
      {type.element == DType::float32, f32},
      {type.element == DType::float64, f64},
      {is_signed_integer(type.element), signed_integer},
      {bytes_of(type.element) >= 4, word},
      {target.sm >= 80, sm80},
      {is_avx512 || is_avx2, x86},
      {is_avx2, avx2},
      {is_avx512, avx512},
      {is_avx512 && bytes == 64, zmm},
      {one_register && target.name == "cpu:neon", neon},
      {!target.is_gpu() && bytes > 4 * target.lanes, split},
  };
  unsigned met = 0;
  for (const auto& [holds, need] : facts) met |= holds ? need : always;
  return met;
}

/// An element type in C, and the stem of its vectors in CUDA.
struct Spelling {
  std::string_view scalar;
  std::string_view vector;
};

Spelling spelling_of(DType type) {
  constexpr Spelling spellings[] = {{"_Bool"},
                                    {"unsigned char"},
                                    {"unsigned short"},
                                    {"unsigned", "uint"},
                                    {"unsigned long long", "ulonglong"},
                                    {"signed char"},
                                    {"short"},
                                    {"int", "int"},
                                    {"long long", "longlong"},
                                    {},
                                    {},
                                    {"float", "float"},
                                    {"double", "double"}};
  return spellings[static_cast<size_t>(type)];
}

std::string placeholder(char letter, std::string_view name, Type type) {
  const int size = bytes_of(type.element);
  const int width = std::countr_zero(static_cast<unsigned>(size));
  const bool single = type.element == DType::float32;
  switch (letter) {
    case 'T': return type.name();
    case 'S': return Type{type.element}.name();
    case 'N': return std::to_string(type.lanes);
    case 'B': return std::to_string(8 * size * type.lanes);
    case 'I': return type.as_signed().name();
    case 'U': return type.as_unsigned().name();
    case 'A': return type.as_wrapping().name();
    case 'M': return type.of(DType::boolean).name();
    case 'H': return type.of(DType::uint16).name();
    case 'F': return type.of(DType::float32).name();
    case 'W': return type.of(DType::float64).name();
    case 'L': return type.of(DType::int64).name();
    case 'Q': return Type{type.element, 16 / size}.name();
    case 'D': return Type{type.element, type.lanes / 2}.name();
    case 'n': return std::string(name);
    case 'o': return std::string(name.substr(name.find('_') + 1));
    case 'b': return std::to_string(8 * size);
    case 'c': return std::string(spelling_of(type.element).scalar);
    case 'f': return single ? "f" : "";  // The suffix in libm.
    case 'm':
      return single ? "23" : "52";  // The bits of the fraction.
    // CUDA
    case 'V': return std::string(spelling_of(type.element).vector);
    case 'C': return type.element == DType::boolean ? "bool" : placeholder('c', name, type);
    case 'r': return {(is_float(type.element) ? "  fd" : "hhrl")[width]};
    // x86
    case 'p': return single ? "ps" : "pd";
    case 'i': return {"qhsd"[width], 'i'};
    case 'K': return size == 1 ? "char" : placeholder('c', name, type);
    case 'y': return size * type.lanes == 32 ? "256" : "";
    case 'x': return "bwdq"[width] + placeholder('y', name, type);
    // NEON
    case 'v': return single ? "4s" : "2d";
    case '$': return "$";
    default: fail("internal error: a helper has the placeholder ${}", letter);
  }
}

bool is_in_identifier(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

std::string listed(std::string_view pattern, int count) {
  std::vector<std::string> items;
  for (int at = 0; at < count; ++at) items.push_back(fmt::format(fmt::runtime(pattern), "abcd"[at]));
  return fmt::to_string(fmt::join(items, ", "));
}

class Library {
 public:
  explicit Library(const Target& target) : target_(target) {}

  /// Defines whatever `code` names.
  void serve(std::string_view code) {
    for (size_t begin = 0, end = 0; begin < code.size(); begin = end + 1) {
      end = std::find_if_not(code.begin() + begin, code.end(), is_in_identifier) - code.begin();
      const std::string_view token = code.substr(begin, end - begin);
      if (token.size() < 2 || !seen_.emplace(token).second) continue;
      const size_t cut = token.rfind('_') + 1;
      if (const auto type = type_named(token.substr(cut))) {
        define(token.substr(0, std::max<size_t>(cut, 1) - 1), *type);
      } else if (const Helper* helper = find_plain(token)) {
        add(helper->text, token, {DType::float64});
      } else {
        declare_from_libm(token);
      }
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static bool is_plain(const Helper& helper) { return !helper.text.contains("$T"); }

  [[nodiscard]] const Helper* find(std::string_view name, Type type, bool plain = false) const {
    const unsigned met = needs_met(type, target_);
    const auto [first, last] = definitions().equal_range(name);
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      return (entry.second.needs & ~met) == 0 && is_plain(entry.second) == plain;
    });
    return found == last ? nullptr : &found->second;
  }

  /// A function that takes no type is written for double.
  [[nodiscard]] const Helper* find_plain(std::string_view name) const { return find(name, {DType::float64}, true); }

  void define(std::string_view name, Type type) {
    if (const Helper* helper = find(name, type)) {
      add(helper->text, name, type);
    } else if (const std::optional<Op> op = builtin_named(name); op && type.is_vector()) {
      add(fmt::format("OUTLINE $T $n_$T({}) {{\n  EACH_LANE($N) a[lane] = $n_$S({});\n  return a;\n}}",
                      listed("$T {}", arity_of(*op)), listed("{}[lane]", arity_of(*op))),
          name, type);
    } else if (op) {
      add(find_plain(name) != nullptr ? "#define $n_$T ($T)$n" : "#define $n_$T $n$f", name, type);
    }
  }

  /// CUDA declares its math functions itself.
  void declare_from_libm(std::string_view token) {
    if (target_.is_gpu()) return;
    const bool single = !builtin_named(token) && token.ends_with('f');
    const std::optional<Op> op = builtin_named(token.substr(0, token.size() - (single ? 1 : 0)));
    if (!op) return;
    const std::string_view type = single ? "float" : "double";
    text_ += fmt::format("{} {}({});\n", type, token, listed(type, arity_of(*op)));
  }

  void add(std::string_view pattern, std::string_view name, Type type) {
    std::string definition;
    for (size_t at = pattern.starts_with('\n') ? 1 : 0; at < pattern.size(); ++at) {
      if (pattern[at] == '$') {
        definition += placeholder(pattern[++at], name, type);
      } else {
        definition += pattern[at];
      }
    }
    serve(definition);
    text_ += definition + "\n";
  }

  const Target& target_;
  std::unordered_set<std::string> seen_;
  std::string text_;
};

}  // namespace

std::string helpers_for(std::string_view code, const Target& target) {
  Library library(target);
  library.serve(code);
  return library.text();
}

}  // namespace ricci::emitter
