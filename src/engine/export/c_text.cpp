#include "engine/export/c_text.h"

#include <fmt/core.h>

#include <limits>

namespace ricci::exporter {
namespace {

std::string c_number(std::int64_t number) {
  return number == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN" : std::to_string(number);
}

std::string c_atom(const Atom& atom) {
  const auto call = [&](const char* function) {
    return fmt::format("ricci_{}({}, {})", function, c_expression(atom.left), c_expression(atom.right));
  };
  switch (atom.kind) {
    case Atom::Kind::quotient: return call("div");
    case Atom::Kind::remainder: return call("mod");
    case Atom::Kind::min: return call("min");
    case Atom::Kind::max: return call("max");
    case Atom::Kind::product: return fmt::format("({}) * ({})", c_expression(atom.left), c_expression(atom.right));
    default: return "size_" + atom.name;
  }
}

}  // namespace

const char* const index_functions = R"(
#define RICCI_HELPER static inline __attribute__((unused))
RICCI_HELPER int64_t ricci_min(int64_t a, int64_t b) { return a < b ? a : b; }
RICCI_HELPER int64_t ricci_max(int64_t a, int64_t b) { return a > b ? a : b; }
RICCI_HELPER int64_t ricci_div(int64_t a, int64_t b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
RICCI_HELPER int64_t ricci_mod(int64_t a, int64_t b) { return b ? a - ricci_div(a, b) * b : 0; }

/* Whether two ranges of bytes, each counted from an address, meet. */
RICCI_HELPER int ricci_meet(const void* a, int64_t a_begin, int64_t a_end, const void* b, int64_t b_begin, int64_t b_end) {
  const int64_t distance = (int64_t)((uintptr_t)b - (uintptr_t)a);
  return ricci_max(a_begin, distance + b_begin) < ricci_min(a_end, distance + b_end);
}
)";

std::string c_expression(const Index& index) {
  std::string text;
  for (const auto& [coefficient, atom] : index.terms()) {
    text += text.empty() ? "" : " + ";
    text += coefficient == 1 ? c_atom(*atom) : c_number(coefficient) + " * " + c_atom(*atom);
  }
  if (text.empty()) return c_number(index.offset());
  return index.offset() == 0 ? text : text + " + " + c_number(index.offset());
}

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char character : text) {
    const bool is_plain =
        character >= ' ' && character <= '~' && character != '"' && character != '\\' && character != '?';
    literal += is_plain ? std::string(1, character) : fmt::format("\\{:03o}", static_cast<unsigned char>(character));
  }
  return literal + "\"";
}

std::string c_bytes(std::string_view bytes) {
  constexpr std::size_t in_a_line = 32;
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); ++at)
    text += fmt::format("{}{},", at % in_a_line == 0 ? "\n  " : "", static_cast<unsigned char>(bytes[at]));
  return text;
}

std::string c_type(DType type) {
  if (type == DType::float32 || type == DType::float64) return std::string(name_of(type));
  return fmt::format("{}int{}_t", is_signed_integer(type) ? "" : "u", 8 * bytes_of(type));
}

}  // namespace ricci::exporter
