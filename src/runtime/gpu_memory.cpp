#include "runtime/gpu_memory.h"

#include <array>
#include <bit>
#include <mutex>

#include "base/error.h"

namespace ricci {
namespace {

/// A pool of our own: the default one returns its memory at every synchronisation, and is not ours to adjust.
CUmemoryPool pool_of(const Gpu& gpu) {
  static std::array<std::once_flag, max_gpus> created;
  static std::array<CUmemoryPool, max_gpus> pools{};
  std::call_once(created[gpu.ordinal], [&] {
    const OutsideCapture outside;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = gpu.ordinal;
    RICCI_CUDA(cuMemPoolCreate, &pools[gpu.ordinal], &properties);
    cuuint64_t kept_bytes = cuuint64_t{1} << 30U;
    RICCI_CUDA(cuMemPoolSetAttribute, pools[gpu.ordinal], CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
  });
  return pools[gpu.ordinal];
}

}  // namespace

StreamMemory::StreamMemory(const Gpu& gpu, std::size_t bytes, CUstream stream) : stream_(stream) {
  if (bytes == 0) return;
  CUdeviceptr address = 0;
  const CUresult result = RICCI_DRIVER(cuMemAllocFromPoolAsync)(&address, bytes, pool_of(gpu), stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("GPU {} is out of memory: {} bytes are needed", gpu.ordinal, bytes);
  check_cuda(result, "cuMemAllocFromPoolAsync");
  data_ = std::bit_cast<void*>(address);
}

StreamMemory::~StreamMemory() {
  if (data_ != nullptr) RICCI_DRIVER(cuMemFreeAsync)(device_address(data_), stream_);
}

}  // namespace ricci
