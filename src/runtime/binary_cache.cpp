#include "runtime/binary_cache.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/hash.h"
#include "base/warn.h"
#include "ricci/environment.h"
#include "runtime/file.h"

namespace ricci {
namespace {

namespace fs = std::filesystem;

/// Each shard has its share of the size limit, so that a store need not list the whole cache.
constexpr std::uint64_t shard_count = 64;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::uint64_t limit_bytes() {
  const std::string_view text = variable("RICCI_CACHE_MB");
  std::uint32_t megabytes = 1024;
  const auto parsed = std::from_chars(text.begin(), text.end(), megabytes);
  if (!text.empty() && (parsed.ptr != text.end() || parsed.ec != std::errc()))
    fail("RICCI_CACHE_MB is '{}', but must be a whole number", text);
  return std::uint64_t{megabytes} << 20U;
}

fs::path home_folder() {
  if (const std::string_view home = variable("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* user = nullptr;
  std::array<char, 16384> texts{};
  getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &user);
  return user ? user->pw_dir : "";
}

fs::path binaries_folder() { return cache_folder() / "binaries"; }

fs::path path_of(std::string_view key) {
  const std::uint64_t hash = hash_text(key);
  return binaries_folder() / fmt::format("{:02}", hash % shard_count) / fmt::format("{:016x}", hash);
}

bool is_private(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool is_private_folder(const fs::path& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) return false;
  if (!is_private(status))
    warn_once(fmt::format("others can write to {}, so compiled code is not cached there", folder.string()));
  return is_private(status);
}

void append_number(std::string& bytes, std::uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

std::uint64_t number_at(std::string_view bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

/// An entry is its key and its parts, each after its length, and then a checksum of all that.
std::string encode(std::string_view key, std::span<const std::string> parts) {
  std::string bytes;
  append_number(bytes, key.size());
  bytes += key;
  for (const std::string& part : parts) {
    append_number(bytes, part.size());
    bytes += part;
  }
  append_number(bytes, hash_text(bytes));
  return bytes;
}

std::optional<std::vector<std::string>> decode(std::string_view key, std::string_view bytes) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  if (bytes.size() < word) return std::nullopt;
  std::string_view rest = bytes.substr(0, bytes.size() - word);
  if (hash_text(rest) != number_at(bytes.substr(rest.size()))) return std::nullopt;
  std::vector<std::string> parts;
  while (rest.size() >= word) {
    parts.emplace_back(rest.substr(word, number_at(rest)));
    rest.remove_prefix(word + parts.back().size());
  }
  if (parts.empty() || parts.front() != key) return std::nullopt;
  parts.erase(parts.begin());
  return parts;
}

/// Deletes the files that were used longest ago, the leavings of killed writers among them.
void trim(const fs::path& shard, std::uint64_t limit) {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(shard, error); file != fs::directory_iterator(); file.increment(error)) {
    const std::uintmax_t bytes = file->file_size(error);
    if (!error) entries.push_back({file->last_write_time(error), bytes, file->path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > limit) fs::remove(entry.path, error);
  }
}

}  // namespace

fs::path cache_folder() {
  if (const std::string_view chosen = variable("RICCI_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path shared = variable("XDG_CACHE_HOME"); shared.is_absolute()) return shared / "ricci";
  return home_folder() / ".cache" / "ricci";
}

bool make_cache_folder() {
  fs::path folder;
  for (const fs::path& name : cache_folder()) mkdir((folder /= name).c_str(), S_IRWXU);
  std::error_code ignored;
  return fs::is_directory(folder, ignored);
}

void clear_binary_cache() {
  std::error_code error;
  fs::remove_all(binaries_folder(), error);
  if (error) fail("cannot delete {}: {}", binaries_folder().string(), error.message());
}

std::optional<std::vector<std::string>> load_cached(std::string_view key) {
  if (!is_private_folder(cache_folder()) || !is_private_folder(binaries_folder())) return std::nullopt;
  const File file(open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  struct stat status{};
  if (!file || fstat(file.descriptor(), &status) != 0 || !is_private(status)) return std::nullopt;
  futimens(file.descriptor(), nullptr);
  return decode(key, file.read_all().value_or(""));
}

void store_cached(std::string_view key, std::span<const std::string> parts) {
  const std::uint64_t limit = limit_bytes() / shard_count;
  if (!make_cache_folder() || !is_private_folder(cache_folder())) return;
  mkdir(binaries_folder().c_str(), S_IRWXU);
  if (!is_private_folder(binaries_folder())) return;
  const fs::path path = path_of(key);
  mkdir(path.parent_path().c_str(), S_IRWXU);

  std::string draft = path.string() + ".XXXXXX";
  const File file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return;
  if (!file.write_all(encode(key, parts)) || rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
  trim(path.parent_path(), limit);
}

}  // namespace ricci
