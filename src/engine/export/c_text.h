#pragma once
#include <string>
#include <string_view>

#include "base/dtype.h"
#include "index/index.h"

namespace ricci::exporter {

/// What `c_expression` needs ahead of it.
extern const char* const index_functions;

/// An index as an int64 expression. A symbol `N` is the variable `size_N`.
[[nodiscard]] std::string c_expression(const Index& index);

/// A string literal.
[[nodiscard]] std::string c_string(std::string_view text);

/// The elements of an array initialiser.
[[nodiscard]] std::string c_bytes(std::string_view bytes);

/// A 16-bit float is passed as its bits.
[[nodiscard]] std::string c_type(DType type);

}  // namespace ricci::exporter
