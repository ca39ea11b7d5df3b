#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace ricci {

/// An open file descriptor, or a negative number from a call that failed to open one.
class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// A file that lives in memory alone.
  static File in_memory(std::string_view contents = {});

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// These two give nothing, or false, on an error, which `errno` then names.
  [[nodiscard]] std::optional<std::string> read_all() const;
  [[nodiscard]] bool write_all(std::string_view bytes) const;

 private:
  int descriptor_;
};

/// These throw an error that names the file and the cause.
[[nodiscard]] std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// What `errno` says.
[[nodiscard]] std::string system_error_text();

/// Text that changes whenever the file is replaced or rewritten. Empty if there is no such file.
[[nodiscard]] std::string stamp_of(const std::filesystem::path& path);

/// The library or program that this code is part of.
[[nodiscard]] std::filesystem::path own_file();

}  // namespace ricci
