#pragma once
#include <optional>
#include <string_view>

#include "language/program.h"

namespace ricci {

[[nodiscard]] std::optional<DType> type_named(std::string_view name);

/// `true`, `false`, `inf` or `nan`. A float is held as a double.
[[nodiscard]] std::optional<Scalar> constant_named(std::string_view name);

[[nodiscard]] bool is_keyword(std::string_view name);

/// A program cannot declare it. The names that Tensor Comprehensions lacks are not reserved: they give way.
[[nodiscard]] bool is_reserved(std::string_view name);

/// Whether the language gives the name any meaning.
[[nodiscard]] bool is_predefined(std::string_view name);

/// Adds to `error` the size, tensor or builtin of which `name` may be a misspelling.
void suggest_name(SourceError& error, std::string_view name, const Def& def);

}  // namespace ricci
