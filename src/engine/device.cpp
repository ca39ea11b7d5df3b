#include "engine/device.h"

#include <fmt/format.h>

#include "base/error.h"
#include "runtime/cuda.h"

namespace ricci {

DLDevice device_of(const DLTensor& tensor, const std::string& name) {
  switch (tensor.device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return {kDLCPU, 0};
    case kDLCUDA:
    case kDLCUDAManaged: return {kDLCUDA, tensor.device.device_id};
    default:
      fail("{} is on neither the CPU nor a CUDA GPU (its DLPack device type is {})", name,
           static_cast<int>(tensor.device.device_type));
  }
}

std::string to_string(DLDevice device) {
  return device.device_type == kDLCUDA ? fmt::format("GPU {}", device.device_id) : "the CPU";
}

DLDevice device_for(const std::string& target, std::optional<DLDevice> device) {
  if (target.empty()) return device.value_or(DLDevice{kDLCPU, 0});
  if (target != "cuda" && !parse_target(target).is_gpu()) return {kDLCPU, 0};
  return device && device->device_type == kDLCUDA ? *device : DLDevice{kDLCUDA, current_gpu().ordinal};
}

DeviceDescription description_of(DLDevice device) {
  if (device.device_type == kDLCUDA) {
    const Gpu& found = gpu(device.device_id);
    return {found.target, found.target.name + ", " + found.model};
  }
  const Target host = parse_target("cpu");
  return {host, fmt::format("{}, {} threads", host.name, host.cores)};
}

void CommonDevice::add(const std::string& tensor, DLDevice device) {
  if (!device_) {
    device_ = device;
    first_ = tensor;
  } else if (!is_same_device(*device_, device)) {
    fail("{}: {} is on {} but {} is on {}", callee_, first_, to_string(*device_), tensor, to_string(device));
  }
}

}  // namespace ricci
