#pragma once
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ricci {

/// A test's own folder and environment. The cache starts empty, inside the folder.
class Sandbox {
 public:
  Sandbox() {
    std::string pattern = testing::TempDir() + "ricci test XXXXXX";
    folder_ = mkdtemp(pattern.data());
    set("RICCI_CACHE_DIR", cache());
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }
  [[nodiscard]] std::filesystem::path cache() const { return folder_ / "cache"; }

  [[nodiscard]] std::vector<std::filesystem::path> cached_files() const {
    std::vector<std::filesystem::path> files;
    std::error_code none;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache() / "binaries", none))
      if (entry.is_regular_file()) files.push_back(entry.path());
    return files;
  }

  void set(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    saved_.try_emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }

 private:
  std::filesystem::path folder_;
  std::map<std::string, std::optional<std::string>> saved_;
};

/// Runs `check` in a forked process, which is ended if it hangs.
inline pid_t start_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(120);
  try {
    _exit(check() ? 0 : 1);
  } catch (...) {
    _exit(2);
  }
}

inline bool has_passed(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace ricci
