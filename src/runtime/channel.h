#pragma once
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/file.h"

namespace ricci {

/// One end of a socket that carries whole messages.
class Channel {
 public:
  explicit Channel(File socket = File()) : socket_(std::move(socket)) {}

  /// A message to an end that has closed is dropped.
  void send(std::string_view message) const;
  /// Nothing, if the other end closes or if `keep_waiting`, which is called many times a second, returns false.
  [[nodiscard]] std::optional<std::string> receive(const std::function<bool()>& keep_waiting) const;

 private:
  [[nodiscard]] bool fill(void* target, std::size_t bytes, const std::function<bool()>& keep_waiting) const;

  File socket_;
};

/// The first bytes of a file, mapped into memory that other processes share.
class SharedMemory {
 public:
  /// A writer makes the file that long.
  SharedMemory(const File& file, std::size_t bytes, bool writes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(address_); }

 private:
  void* address_ = nullptr;
  std::size_t bytes_;
};

}  // namespace ricci
