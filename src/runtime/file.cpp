#include "runtime/file.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace ricci {

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::in_memory(std::string_view contents) {
  File file(memfd_create("ricci", MFD_CLOEXEC));
  if (!file || !file.write_all(contents)) fail("cannot make a file in memory: {}", system_error_text());
  return file;
}

std::optional<std::string> File::read_all() const {
  std::string bytes;
  std::array<char, 16384> block{};
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, block.data(), block.size()));
    if (count < 0) return std::nullopt;
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
  }
}

bool File::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

std::string read_file(const std::filesystem::path& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::optional<std::string> bytes = file ? file.read_all() : std::nullopt;
  if (!bytes) fail("cannot read {}: {}", path.string(), system_error_text());
  return std::move(*bytes);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  const File file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file || !file.write_all(bytes)) fail("cannot write {}: {}", path.string(), system_error_text());
}

std::string system_error_text() { return std::generic_category().message(errno); }

std::string stamp_of(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::filesystem::path own_file() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  std::error_code ignored;
  return std::filesystem::canonical(object != nullptr && *object->l_name != '\0' ? object->l_name : "/proc/self/exe",
                                    ignored);
}

}  // namespace ricci
