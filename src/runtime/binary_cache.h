#pragma once
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ricci {

/// The disk cache of compiled code, which many processes share. A key is any text that covers all that the entry
/// depends on. The cache is disposable, so neither function fails: what is damaged or cannot be trusted is a miss.
[[nodiscard]] std::optional<std::vector<std::string>> load_cached(std::string_view key);
void store_cached(std::string_view key, std::span<const std::string> parts);

/// Creates `cache_folder()` if need be, for this user alone. Returns whether it is there.
bool make_cache_folder();

}  // namespace ricci
