#pragma once
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

namespace ricci {

/// Builds C source into the bytes of a shared object, with the command in `CC` or else with `cc`.
/// It uses no cache, and may run on many threads at once.
[[nodiscard]] std::string compile_c(std::string_view source, std::span<const std::string> flags,
                                    const std::stop_token& stop = {});

/// Text that changes with the compiler. For cache keys.
[[nodiscard]] std::string c_compiler_version();

/// A shared object, loaded from its bytes and unloaded with this object.
class CpuCode {
 public:
  explicit CpuCode(std::string_view shared_object);
  CpuCode(const CpuCode&) = delete;
  CpuCode& operator=(const CpuCode&) = delete;
  ~CpuCode();

  [[nodiscard]] void* function(const std::string& name) const;

 private:
  void* library_;
};

}  // namespace ricci
