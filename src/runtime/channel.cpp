#include "runtime/channel.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "base/error.h"

namespace ricci {

void Channel::send(std::string_view message) const {
  const std::uint64_t size = message.size();
  const std::string framed = std::string(reinterpret_cast<const char*>(&size), sizeof size).append(message);
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::send(socket_.descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) return;
    rest.remove_prefix(count);
  }
}

bool Channel::fill(void* target, std::size_t bytes, const std::function<bool()>& keep_waiting) const {
  constexpr int interval_ms = 10;
  for (std::size_t done = 0; done < bytes;) {
    for (pollfd watched{.fd = socket_.descriptor(), .events = POLLIN}; poll(&watched, 1, interval_ms) <= 0;)
      if (!keep_waiting()) return false;
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(socket_.descriptor(), static_cast<char*>(target) + done, bytes - done));
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

std::optional<std::string> Channel::receive(const std::function<bool()>& keep_waiting) const {
  std::uint64_t size = 0;
  if (!fill(&size, sizeof size, keep_waiting)) return std::nullopt;
  std::string message(size, '\0');
  if (!fill(message.data(), size, keep_waiting)) return std::nullopt;
  return message;
}

SharedMemory::SharedMemory(const File& file, std::size_t bytes, bool writes) : bytes_(bytes) {
  if (!writes || ftruncate(file.descriptor(), static_cast<off_t>(bytes)) == 0)
    address_ = mmap(nullptr, bytes, writes ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (address_ == nullptr || address_ == MAP_FAILED) fail("cannot map {} bytes: {}", bytes, system_error_text());
}

SharedMemory::~SharedMemory() { munmap(address_, bytes_); }

}  // namespace ricci
