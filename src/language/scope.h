#pragma once
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/source.h"

namespace ricci {

/// What a declared name stands for.
struct Meaning {
  enum class Role : std::uint8_t { type_variable, size, tensor, index, let };
  Role role;
  int id;  ///< A position in the list of its kind; for a let, its node.
  Span declared;

  [[nodiscard]] std::string_view description() const;
};

/// The names that a def has declared so far. None may hide another.
class NameScope {
 public:
  /// Null, if the name is not declared.
  [[nodiscard]] const Meaning* find(std::string_view name) const;
  /// Returns `id`. Throws a `SourceError` if the name is reserved or taken.
  int declare(const Span& name, Meaning::Role role, std::size_t id);
  /// Forgets the indices and the lets.
  void end_statement();

 private:
  std::unordered_map<std::string_view, Meaning> meanings_;
  std::vector<std::string_view> locals_;
};

}  // namespace ricci
