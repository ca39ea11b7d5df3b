#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ricci/implementation.h"

namespace ricci {

/// One operand, as an operator declares it.
struct Formal {
  /// The values of the kinds from `integer` on are settings: an instance may depend on them.
  enum class Kind : std::uint8_t { tensor, updated, list, any, number, integer, boolean, real, pair, dtype, choice };

  Kind kind = Kind::tensor;
  std::string name = {};
  std::vector<std::string> choices = {};
  bool has_default = false;
  Operand fallback = {};  ///< The default, unless that is none.

  [[nodiscard]] bool is_setting() const { return kind >= Kind::integer; }
};

/// An operator's declaration. Defaults and layouts refer to its text, so it stays in one place.
struct Schema {
  /// Throws a `SourceError`.
  explicit Schema(std::string_view declaration);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;
  ~Schema() = default;

  /// Checks a call's operands, which have their defaults filled in. With no tensor among them, it is for `device`.
  [[nodiscard]] CallLayout describe(Operands inputs, Values outputs, const std::string& device = {}) const;

  std::string text;
  std::string name;
  std::vector<Formal> formals;
};

/// As in "x: float(3,4), dim: 1 -> float(3,4)". Layouts for one device are equal if this is.
[[nodiscard]] std::string to_string(const CallLayout& layout);

}  // namespace ricci
