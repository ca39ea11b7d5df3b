#pragma once
#include <dlpack/dlpack.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/target.h"

namespace ricci {

/// The CPU or a GPU. Errors call the tensor `name`.
[[nodiscard]] DLDevice device_of(const DLTensor& tensor, const std::string& name);
[[nodiscard]] std::string to_string(DLDevice device);

/// The device that runs a target as `CompileOptions` names it, for tensors on `device`.
[[nodiscard]] DLDevice device_for(const std::string& target, std::optional<DLDevice> device);

[[nodiscard]] inline bool is_same_device(DLDevice left, DLDevice right) {
  return left.device_type == right.device_type && left.device_id == right.device_id;
}

struct DeviceDescription {
  Target target;
  std::string machine;  ///< The target's name, and the GPU's model or the CPU's threads. It keys tuning results.
};

[[nodiscard]] DeviceDescription description_of(DLDevice device);

/// The one device of a call's tensors.
class CommonDevice {
 public:
  explicit CommonDevice(std::string_view callee) : callee_(callee) {}

  /// Throws an error that names both tensors, if an earlier one is elsewhere.
  void add(const std::string& tensor, DLDevice device);
  /// Absent until there is a tensor.
  [[nodiscard]] std::optional<DLDevice> get() const { return device_; }

 private:
  std::string_view callee_;
  std::string first_;
  std::optional<DLDevice> device_;
};

}  // namespace ricci
