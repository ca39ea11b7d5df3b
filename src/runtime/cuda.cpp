#include "runtime/cuda.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "base/error.h"
#include "ricci/environment.h"

namespace ricci {
namespace {

std::atomic<bool> forked_after_use = false;
std::array<std::atomic<const Gpu*>, max_gpus> gpus{};

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  return library;
}

CUresult start_driver() {
  static const CUresult result = [] {
    const CUresult started = RICCI_DRIVER(cuInit)(0);
    if (started == CUDA_SUCCESS) pthread_atfork(nullptr, nullptr, [] { forked_after_use = true; });
    return started;
  }();
  // The driver gives this answer where another library had started it before the fork.
  return forked_after_use ? CUDA_ERROR_NOT_INITIALIZED : result;
}

void require_driver() {
  const CUresult result = start_driver();
  if (result == CUDA_ERROR_NOT_INITIALIZED)
    fail("CUDA cannot be used in a process that was forked after its parent used it: start the process by spawning");
  check_cuda(result, "cuInit");
}

/// An old driver starts well, and then blames the cubin that it is given.
std::string note_on_old_driver() {
  const int major = driver_version() / 1000;
  if (major == 0 || major >= CUDA_VERSION / 1000) return {};
  return fmt::format("; the driver supports CUDA {}, and Ricci needs {}", major, CUDA_VERSION / 1000);
}

Target describe(const Gpu& gpu) {
  const int sm = 10 * gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                 gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  Target target = parse_target(fmt::format("cuda:sm_{}", sm));
  target.cores = gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target.max_threads_per_core = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  target.max_blocks_per_core = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  target.max_shared_bytes = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target.l2_bytes = gpu.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  target.clock_hz = 1e3 * gpu.attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  const double transfers_per_second = 2e3 * gpu.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  const int bus_bytes = gpu.attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  if (transfers_per_second * bus_bytes > 0) target.memory_bytes_per_second = transfers_per_second * bus_bytes;
  return target;
}

const Gpu& open_gpu(int ordinal) {
  require_driver();
  const int count = gpu_count();
  if (ordinal < 0 || ordinal >= count) fail("there is no GPU {}: this process sees {}", ordinal, count);
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (const Gpu* known = gpus[ordinal]) return *known;

  Gpu opened{.ordinal = ordinal};
  RICCI_CUDA(cuDeviceGet, &opened.device, ordinal);
  std::array<char, 256> model{};
  RICCI_CUDA(cuDeviceGetName, model.data(), model.size(), opened.device);
  opened.model = model.data();
  opened.target = describe(opened);
  RICCI_CUDA(cuDevicePrimaryCtxRetain, &opened.context, opened.device);
  gpus[ordinal] = new Gpu(std::move(opened));
  return *gpus[ordinal];
}

}  // namespace

void* driver_symbol(const char* name) {
  if (driver() == nullptr) fail("there is no CUDA driver (libcuda.so.1) on this machine");
  void* address = dlsym(driver(), name);
  if (address == nullptr) fail("the CUDA driver lacks {}: it must support CUDA {}", name, CUDA_VERSION / 1000);
  return address;
}

void fail_cuda(CUresult result, const char* call) {
  const char* description = nullptr;
  RICCI_DRIVER(cuGetErrorString)(result, &description);
  fail("{} failed: {} (CUDA error {}){}", call, description ? description : "unknown", static_cast<int>(result),
       note_on_old_driver());
}

int driver_version() {
  int version = 0;
  RICCI_DRIVER(cuDriverGetVersion)(&version);
  return version;
}

int gpu_count() {
  int count = 0;
  if (driver() != nullptr && start_driver() == CUDA_SUCCESS) RICCI_CUDA(cuDeviceGetCount, &count);
  return std::min(count, max_gpus);
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  RICCI_CUDA(cuDeviceGetAttribute, &value, which, device);
  return value;
}

const Gpu& gpu(int ordinal) {
  const Gpu* known = ordinal >= 0 && ordinal < max_gpus ? gpus[ordinal].load(std::memory_order_acquire) : nullptr;
  return known != nullptr && cuda_is_usable() ? *known : open_gpu(ordinal);
}

const Gpu& current_gpu() {
  require_driver();
  CUdevice device = 0;
  return gpu(RICCI_DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS ? device : 0);
}

void synchronize_gpus() {
  if (!cuda_is_usable()) return;
  for (const Gpu* used : gpus) {
    if (used == nullptr) continue;
    const GpuScope scope(*used);
    check_cuda(RICCI_DRIVER(cuCtxSynchronize)(), "cuCtxSynchronize");
  }
}

bool cuda_is_usable() { return !forked_after_use.load(std::memory_order_relaxed); }

GpuScope::GpuScope(const Gpu& gpu) {
  CUcontext current = nullptr;
  RICCI_CUDA(cuCtxGetCurrent, &current);
  if (current == gpu.context) return;
  RICCI_CUDA(cuCtxPushCurrent, gpu.context);
  pushed_ = true;
}

// NOLINTBEGIN(bugprone-exception-escape): a driver that ran the constructors has these functions too.
GpuScope::~GpuScope() {
  CUcontext popped = nullptr;
  if (pushed_) RICCI_DRIVER(cuCtxPopCurrent)(&popped);
}

OutsideCapture::OutsideCapture() { RICCI_CUDA(cuThreadExchangeStreamCaptureMode, &mode_); }

OutsideCapture::~OutsideCapture() { RICCI_DRIVER(cuThreadExchangeStreamCaptureMode)(&mode_); }
// NOLINTEND(bugprone-exception-escape)

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  RICCI_CUDA(cuStreamIsCapturing, stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace ricci
