#pragma once
#include <cstddef>
#include <string_view>

/// Far above what people write, and low enough that no program exhausts the stack or the memory.
namespace ricci::limits {

constexpr std::size_t source_bytes = 1 << 20;
constexpr int nesting = 200;              ///< Brackets and unary operators inside one another.
constexpr int depth = 1000;               ///< Operations on one path through an expression, lets included.
constexpr std::size_t statements = 4096;  ///< In a def.
constexpr std::size_t arguments = 256;    ///< Inputs and results together.
constexpr std::size_t rank = 16;
constexpr std::size_t indices = 32;  ///< In a statement.

void check_source_size(std::size_t bytes, std::string_view file_name);

}  // namespace ricci::limits
