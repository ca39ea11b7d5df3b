#include "dispatch/raw/signature.h"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#include "base/dtype.h"
#include "base/integer_type.h"
#include "base/source.h"

namespace ricci {
namespace {

using enum DType;

const std::set<std::string_view> ignored_words = {"volatile",          "restrict", "__restrict", "__restrict__",
                                                  "__grid_constant__", "struct",   "class",      "enum"};
const std::set<std::string_view> integer_words = {"signed", "unsigned", "char", "short", "int", "long", "__int128"};

const std::map<std::string_view, DType> scalar_types = {
    {"bool", boolean},    {"float", float32},          {"double", float64},       {"__half", float16},
    {"half", float16},    {"__nv_bfloat16", bfloat16}, {"nv_bfloat16", bfloat16}, {"int8_t", int8},
    {"int16_t", int16},   {"int32_t", int32},          {"int64_t", int64},        {"uint8_t", uint8},
    {"uint16_t", uint16}, {"uint32_t", uint32},        {"uint64_t", uint64},      {"size_t", uint64},
    {"ssize_t", int64},   {"ptrdiff_t", int64},        {"intptr_t", int64},       {"uintptr_t", uint64},
    {"uint", uint32},
};
const std::map<std::string_view, std::string_view> aliases = {{"half2", "__half2"}, {"nv_bfloat162", "__nv_bfloat162"}};

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == ':'; }

/// Cuts text at the commas that lie outside all brackets.
std::vector<Span> split(const Span& text) {
  std::vector<Span> parts{{text.source, text.begin, text.end}};
  int depth = 0;
  for (std::size_t at = text.begin; at < text.end; ++at) {
    const char c = text.source->text[at];
    depth += (c == '<' || c == '(' || c == '[') - (c == '>' || c == ')' || c == ']');
    if (c != ',' || depth != 0) continue;
    parts.back().end = at;
    parts.push_back({text.source, at + 1, text.end});
  }
  return parts;
}

/// Words, with any template arguments; bracketed text; and single characters.
std::vector<Span> tokens_of(const Span& span) {
  const std::string_view text = std::string_view(span.source->text).substr(0, span.end);
  std::vector<Span> tokens;
  for (std::size_t at = span.begin; at < text.size();) {
    std::size_t end = at;
    for (int depth = 0; end < text.size(); ++end) {
      const bool opens = text[end] == '<' || (end == at && (text[end] == '[' || text[end] == '('));
      if (depth == 0 && !opens && !is_word_character(text[end])) break;
      if (opens) ++depth;
      if (depth > 0 && (text[end] == '>' || (text[at] != '<' && text[end] == (text[at] == '[' ? ']' : ')')))) --depth;
    }
    if (end == at) end += std::max<std::size_t>(character_at(text, at).bytes, 1);
    if (!std::isspace(static_cast<unsigned char>(text[at]))) tokens.push_back({span.source, at, end});
    at = end;
  }
  return tokens;
}

/// Reads one C declaration, such as "float const* __restrict__ x".
class Declaration {
 public:
  explicit Declaration(const Span& span) {
    for (const Span& token : tokens_of(span)) take(token);
    if (type_.empty())
      SourceError(span, "a type is missing").help("write a list such as: const float* x, int n").raise();
  }

  [[nodiscard]] CudaParameter parameter() const {
    CudaParameter parameter{
        .name = name_,
        .type = fmt::format("{}{}", fmt::join(type_, " "), std::string(std::max(stars_ - 1, 0), '*')),
        .is_pointer = stars_ > 0,
        .is_const = stars_ > 0 && constant_.contains(stars_ - 1)};
    if (stars_ <= 1) parameter.dtype = dtype();
    return parameter;
  }

 private:
  void take(const Span& token) {
    std::string_view word = token.text();
    if (word.starts_with("::")) word.remove_prefix(2);
    if (const std::size_t last = word.rfind("std::"); last != std::string_view::npos) {
      if (scalar_types.contains(word.substr(last + 5))) word.remove_prefix(last + 5);
    }
    if (ignored_words.contains(word)) return;
    if (word == "const") {
      constant_.insert(stars_);
    } else if (!type_.empty() && ((word == "*" && name_.empty()) || (word.starts_with('[') && word.ends_with(']')))) {
      ++stars_;
    } else if (word.empty() || !name_.empty() || std::isdigit(static_cast<unsigned char>(word[0])) ||
               (!is_word_character(word[0]) && !word.starts_with("(anonymous"))) {
      SourceError(token, "unexpected text in a signature").help("write a list such as: const float* x, int n").raise();
    } else if (type_.empty() || (stars_ == 0 && integer_words.contains(word) && integer_words.contains(type_[0]))) {
      type_.push_back(aliases.contains(word) ? aliases.at(word) : word);
    } else if (scalar_types.contains(word) || integer_words.contains(word)) {
      SourceError(token, "a second type in one parameter").help("separate the parameters with commas").raise();
    } else {
      name_ = word;
    }
  }

  [[nodiscard]] std::optional<DType> dtype() const {
    if (const auto known = scalar_types.find(type_[0]); known != scalar_types.end()) return known->second;
    const auto has = [&](std::string_view word) { return std::ranges::contains(type_, word); };
    if (!integer_words.contains(type_[0]) || has("__int128")) return std::nullopt;
    if (has("char") || has("short")) return integer_type(has("char") ? 1 : 2, has("unsigned"));
    return integer_type(has("long") ? 8 : 4, has("unsigned"));
  }

  std::vector<std::string_view> type_;
  std::string name_;
  int stars_ = 0;
  std::set<int> constant_;  // The number of stars before each `const`.
};

/// What a pointer to one of CUDA's short vectors, such as `float4`, takes as its elements.
std::optional<DType> lane_type(std::string_view type) {
  static const std::map<std::string_view, DType> lanes = {
      {"float", float32}, {"double", float64}, {"__half", float16}, {"__nv_bfloat16", bfloat16},
      {"char", int8},     {"uchar", uint8},    {"short", int16},    {"ushort", uint16},
      {"int", int32},     {"uint", uint32},    {"longlong", int64}, {"ulonglong", uint64}};
  const auto known = lanes.find(type.substr(0, type.size() - 1));
  return known != lanes.end() && type.back() >= '1' && type.back() <= '4' ? std::optional(known->second) : std::nullopt;
}

/// The arguments of the first template in the text.
std::vector<Span> template_arguments(const Span& span) {
  return split({span.source, span.begin + span.text().find('<') + 1, span.begin + span.text().rfind('>')});
}

std::string_view trimmed(std::string_view text) {
  const std::size_t begin = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  return text.substr(begin, text.find_last_not_of(" \t\r\n") + 1 - begin);
}

bool agree(const CudaParameter& declared, const CudaParameter& actual) {
  if (declared.is_pointer != actual.is_pointer || declared.is_const != actual.is_const) return false;
  if (declared.dtype && !lane_type(actual.type)) return declared.dtype == actual.dtype;
  const auto packed = [](std::string type) {
    std::erase(type, ' ');
    return "::" + type;
  };
  return packed(actual.type).ends_with(packed(declared.type));
}

}  // namespace

const std::string_view probe_source = R"(

#line 1 "<probes>"
template <class> struct ricci_pointee { enum { ricci_alignment = 0 }; };
template <class ricci_type, class = void> struct ricci_aligned { enum { ricci_alignment = 1 }; };
template <class ricci_type> struct ricci_aligned<ricci_type, decltype(void(sizeof(ricci_type)))> {
  enum { ricci_alignment = alignof(ricci_type) };
};
template <class ricci_type> struct ricci_pointee<ricci_type*> : ricci_aligned<ricci_type> {};
template <> struct ricci_pointee<void*> { enum { ricci_alignment = 1 }; };
template <> struct ricci_pointee<const void*> { enum { ricci_alignment = 1 }; };
template <class ricci_type, bool = __is_enum(ricci_type)> struct ricci_enum { enum { ricci_sign = 0 }; };
template <class ricci_type> struct ricci_enum<ricci_type, true> {
  enum { ricci_sign = static_cast<__underlying_type(ricci_type)>(-1) > 0 ? 2 : 1 };
};
template <class, int, int, int> struct ricci_parameter {};
template <class...> struct ricci_list {};
template <class... ricci_types>
__device__ ricci_list<ricci_parameter<ricci_types, sizeof(ricci_types), ricci_pointee<ricci_types>::ricci_alignment,
                                      ricci_enum<ricci_types>::ricci_sign>...> ricci_describe(void (*)(ricci_types...));
template <class> __global__ void ricci_probe() {}
template <class ricci_kernel> using ricci_parameters = decltype(ricci_describe(ricci_kernel()));
)";

std::string probe_of(std::string_view kernel) {
  return fmt::format("ricci_probe<ricci_parameters<decltype(&{})> >", kernel);
}

std::vector<CudaParameter> parameters_from_probe(const std::string& symbol) {
  const Source source{"<kernel>", demangled(symbol)};
  std::vector<CudaParameter> parameters;
  for (const Span& entry : template_arguments(template_arguments({&source, 0, source.text.size()})[0])) {
    if (trimmed(entry.text()).empty()) break;
    const std::vector<Span> facts = template_arguments(entry);
    const auto number = [&](std::size_t fact) { return std::stoul(std::string(facts.at(fact).text())); };
    // The declarations that are not plain, such as a pointer to an array, pass as opaque types.
    CudaParameter parameter{.type = std::string(trimmed(facts[0].text())), .is_pointer = number(2) != 0};
    if (!parameter.type.contains('(')) parameter = Declaration(facts[0]).parameter();
    parameter.name = fmt::format("argument {}", parameters.size() + 1);
    parameter.bytes = number(1);
    parameter.alignment = std::max<std::size_t>(number(2), 1);
    const std::size_t enum_sign = number(3);  // 1 for a signed enum, 2 for an unsigned one.
    if (enum_sign != 0 && parameter.bytes <= 8) parameter.dtype = integer_type(parameter.bytes, enum_sign == 2);
    if (parameter.is_pointer && !parameter.dtype) parameter.dtype = lane_type(parameter.type);
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

void apply_signature(std::string_view signature, const std::string& kernel, std::vector<CudaParameter>& parameters) {
  const Source source{"<signature>", std::string(signature)};
  const Span whole{&source, 0, signature.size()};
  const bool is_empty = trimmed(signature).empty() || trimmed(signature) == "void";
  const std::vector<Span> entries = is_empty ? std::vector<Span>() : split(whole);
  std::vector<CudaParameter> declared;
  for (const Span& entry : entries) declared.push_back(Declaration(entry).parameter());

  const std::string truth = fmt::format("the kernel is {}({})", kernel, spelling_of(parameters));
  if (declared.size() != parameters.size()) {
    SourceError(whole, "the signature has {} parameters, but {} has {}", declared.size(), kernel, parameters.size())
        .help("{}", truth)
        .raise();
  }
  for (std::size_t at = 0; at < declared.size(); ++at) {
    if (!agree(declared[at], parameters[at])) {
      const std::vector<Span> tokens = tokens_of(entries[at]);
      SourceError(tokens.front().through(tokens.back()), "{} of {} is {}, not {}", parameters[at].name, kernel,
                  spelling_of(parameters[at]), spelling_of(declared[at]))
          .help("{}", truth)
          .raise();
    }
    if (!declared[at].name.empty()) parameters[at].name = declared[at].name;
  }
}

std::string spelling_of(const CudaParameter& parameter) {
  if (parameter.is_const && parameter.type.ends_with('*')) return parameter.type + " const*";
  const bool is_plain_pointer = parameter.is_pointer && !parameter.type.contains("(*");
  return fmt::format("{}{}{}", parameter.is_const ? "const " : "", parameter.type, is_plain_pointer ? "*" : "");
}

std::string spelling_of(const std::vector<CudaParameter>& parameters) {
  std::string text;
  for (const CudaParameter& parameter : parameters) text += (text.empty() ? "" : ", ") + spelling_of(parameter);
  return text;
}

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text ? text.get() : symbol;
}

}  // namespace ricci
