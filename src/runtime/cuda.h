#pragma once
#include <cuda.h>

#include <string>

#include "base/target.h"

#define RICCI_QUOTE(name) #name

/// A function of a library that is loaded at run time. `name` is expanded first: headers map some to a later version.
#define RICCI_IMPORT(find_symbol, name)                                                              \
  ([] {                                                                                              \
    static const auto address = reinterpret_cast<decltype(&(name))>(find_symbol(RICCI_QUOTE(name))); \
    return address;                                                                                  \
  }())

/// Any function of the driver API, as in `RICCI_DRIVER(cuMemFree)(address)`. The first use loads the driver.
#define RICCI_DRIVER(name) RICCI_IMPORT(::ricci::driver_symbol, name)

/// Calls the driver and throws if it fails, as in `RICCI_CUDA(cuMemAlloc, &address, bytes)`.
#define RICCI_CUDA(name, ...) ::ricci::check_cuda(RICCI_DRIVER(name)(__VA_ARGS__), #name)

namespace ricci {

[[nodiscard]] void* driver_symbol(const char* name);
[[noreturn]] void fail_cuda(CUresult result, const char* call);
inline void check_cuda(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) fail_cuda(result, call);
}

constexpr int max_gpus = 32;

/// One device and its primary context, which is the one that frameworks use. It lasts as long as the process.
struct Gpu {
  int ordinal;
  CUdevice device;
  CUcontext context;
  std::string model;  ///< As in "NVIDIA H100 80GB HBM3".
  Target target;

  [[nodiscard]] int attribute(CUdevice_attribute which) const;
};

/// Throws if there is no such device, or if this process was forked from one that had used CUDA.
[[nodiscard]] const Gpu& gpu(int ordinal);
/// The one whose context is current on this thread, or else the first.
[[nodiscard]] const Gpu& current_gpu();
/// The latest CUDA that the driver supports, as 1000 * major + 10 * minor. 0 if it does not say.
[[nodiscard]] int driver_version();
/// Waits for all the work on every GPU that `gpu` has returned.
void synchronize_gpus();
/// False after a fork, when destructors must leave the parent's objects alone.
[[nodiscard]] bool cuda_is_usable();

/// Makes a GPU's context current on this thread, until the end of the scope.
class GpuScope {
 public:
  explicit GpuScope(const Gpu& gpu);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  bool pushed_ = false;
};

/// Lets this thread load code and allocate while a CUDA graph is being captured, until the end of the scope.
class OutsideCapture {
 public:
  OutsideCapture();
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture();

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Needs a `GpuScope`.
[[nodiscard]] bool is_capturing(CUstream stream);

}  // namespace ricci
