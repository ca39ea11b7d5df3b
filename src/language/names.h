#pragma once
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/scalar.h"

namespace ricci {

[[nodiscard]] std::optional<DType> type_named(std::string_view name);

/// `true`, `false`, `inf` or `nan`. A float is held as a double.
[[nodiscard]] std::optional<Scalar> constant_named(std::string_view name);

[[nodiscard]] bool is_keyword(std::string_view name);

/// A program cannot declare it. The names that Tensor Comprehensions lacks are not reserved: they give way.
[[nodiscard]] bool is_reserved(std::string_view name);

/// Whether the language gives the name any meaning.
[[nodiscard]] bool is_predefined(std::string_view name);

/// The candidate of which `name` is most likely a misspelling, if any.
[[nodiscard]] std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> candidates);

}  // namespace ricci
