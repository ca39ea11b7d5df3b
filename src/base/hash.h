#pragma once
#include <cstdint>
#include <string_view>

namespace ricci {

/// Folds `value` into `seed`. Strong enough that equal hashes stand for equal expressions.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t bits =
      (seed * 0x9e3779b97f4a7c15U) + (value ^ (value >> 31U) ^ 0x632be59bd9b4e019U) * 0xd6e8feb86659fd93U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

/// The same on every machine and in every process.
[[nodiscard]] std::uint64_t hash_text(std::string_view text);

}  // namespace ricci
