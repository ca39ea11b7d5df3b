#include "runtime/gpu_code.h"

#include "ricci/error.h"

namespace ricci {

GpuCode::~GpuCode() try {
  if (captured_ || !cuda_is_usable()) return;
  for (int ordinal = 0; ordinal < max_gpus; ++ordinal) {
    if (modules_[ordinal] == nullptr) continue;
    const GpuScope scope(gpu(ordinal));
    const OutsideCapture outside;
    RICCI_CUDA(cuModuleUnload, modules_[ordinal]);
  }
} catch (const Error&) {
  return;  // The driver has shut down or the context has failed, and the code went with it.
}

CUfunction GpuCode::kernel(const Gpu& gpu, const std::string& name, bool modest) const {
  const GpuScope scope(gpu);
  const OutsideCapture outside;
  const std::scoped_lock lock(mutex_);
  if (modules_[gpu.ordinal] == nullptr) {
    CUmodule loaded = nullptr;
    RICCI_CUDA(cuModuleLoadData, &loaded, cubin_.data());
    modules_[gpu.ordinal] = loaded;
  }
  CUfunction kernel = nullptr;
  RICCI_CUDA(cuModuleGetFunction, &kernel, modules_[gpu.ordinal], name.c_str());
  if (modest) return kernel;

  int static_bytes = 0;
  RICCI_CUDA(cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel);
  RICCI_CUDA(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
             static_cast<int>(gpu.target.max_shared_bytes) - static_bytes);
  if (gpu.target.sm >= 90)
    RICCI_CUDA(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  return kernel;
}

void launch(CUfunction kernel, const LaunchShape& shape, void** parameters, CUstream stream) {
  const auto& [grid, block, shared_bytes] = shape;
  RICCI_CUDA(cuLaunchKernel, kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, stream,
             parameters, nullptr);
}

}  // namespace ricci
