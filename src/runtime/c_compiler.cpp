#include "runtime/c_compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

#include "base/error.h"
#include "runtime/file.h"
#include "runtime/process.h"

namespace ricci {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> words_of_variable(const char* name, char separator) {
  const char* value = std::getenv(name);
  std::istringstream text(value ? value : "");
  std::vector<std::string> words;
  for (std::string word; std::getline(text, word, separator);)
    if (!word.empty()) words.push_back(word);
  return words;
}

/// `CC` is a program, whose path may have spaces, or several words as in "ccache gcc".
std::vector<std::string> compiler_command() {
  std::vector<std::string> command = words_of_variable("CC", ' ');
  if (command.empty()) command = {"cc"};
  const char* whole = std::getenv("CC");  // It may be one path with spaces.
  if (whole != nullptr && command.size() > 1 && access(whole, X_OK) == 0) command = {whole};
  if (command[0].contains('/')) return command;
  for (const fs::path folder : words_of_variable("PATH", ':')) {
    if (access((folder / command[0]).c_str(), X_OK) != 0) continue;
    command[0] = folder / command[0];
    return command;
  }
  fail("the C compiler '{}' is not on the PATH: install GCC or Clang, or name one in CC", command[0]);
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    std::string pattern = fs::temp_directory_path(error) / "ricci-XXXXXX";
    if (error || mkdtemp(pattern.data()) == nullptr)
      fail("cannot make a temporary folder for the C compiler: {}", error ? error.message() : system_error_text());
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path operator/(const char* name) const { return path_ / name; }

 private:
  fs::path path_;
};

void run_compiler(const std::vector<std::string>& command, const std::stop_token& stop) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", system_error_text());
  const File output(ends[0]);
  File input(ends[1]);
  Process compiler(command, {{ends[1], STDOUT_FILENO}, {ends[1], STDERR_FILENO}});
  input = File();

  constexpr int patience_ms = 5;
  for (pollfd watched{.fd = output.descriptor(), .events = POLLIN}; poll(&watched, 1, patience_ms) <= 0;)
    if (stop.stop_requested()) fail("the compile was cancelled");
  const std::string log = output.read_all().value_or("");
  if (const std::string failure = compiler.wait(); !failure.empty())
    fail("the C compiler {} {}:\n{}", command[0], failure, log);
}

/// The loader takes two files with one path for the same, and descriptors are reused: so spell each path differently.
std::string unique_path_of(const File& file) {
  static std::atomic<std::uint64_t> count = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = ++count; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
  return path + std::to_string(file.descriptor());
}

}  // namespace

std::string compile_c(std::string_view source, std::span<const std::string> flags, const std::stop_token& stop) {
  std::vector<std::string> command = compiler_command();
  const TemporaryFolder folder;
  write_file(folder / "kernel.c", source);
  command.append_range(flags);
  command.insert(command.end(), {"-pipe", "-shared", "-fPIC", "-o", folder / "kernel.so", folder / "kernel.c", "-lm"});
  run_compiler(command, stop);
  return read_file(folder / "kernel.so");
}

std::string c_compiler_version() {
  const std::vector<std::string> command = compiler_command();
  std::string version = stamp_of(command[0]);
  for (const std::string& word : command) version += " " + word;
  return version;
}

CpuCode::CpuCode(std::string_view shared_object)
    : library_(dlopen(unique_path_of(File::in_memory(shared_object)).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) fail("cannot load a compiled kernel: {}", dlerror());
}

CpuCode::~CpuCode() { dlclose(library_); }

void* CpuCode::function(const std::string& name) const {
  void* address = dlsym(library_, name.c_str());
  if (address == nullptr) fail("the compiled code has no function {}", name);
  return address;
}

}  // namespace ricci
