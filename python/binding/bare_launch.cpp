// The benchmark's yardstick for the cost of a call: cuLaunchKernel in a C++ loop, with nothing around it.
#include <nanobind/stl/vector.h>

#include <chrono>

#include "bindings.h"
#include "ricci/cuda_module.h"
#include "runtime/cuda.h"

namespace ricci::python {
namespace {

/// The seconds that each batch of launches takes to queue, for one block of a kernel that takes only pointers.
std::vector<double> time_bare_launches(const CudaModule& compiled, const char* name, std::vector<CUdeviceptr> pointers,
                                       unsigned threads, int launches, int batches) {
  const GpuScope scope(current_gpu());
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  RICCI_CUDA(cuModuleLoadData, &module, compiled.cubin().data());
  RICCI_CUDA(cuModuleGetFunction, &kernel, module, name);
  std::vector<void*> parameters;
  for (CUdeviceptr& pointer : pointers) parameters.push_back(&pointer);

  std::vector<double> seconds;
  for (int batch = 0; batch < batches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int launch = 0; launch < launches; ++launch)
      RICCI_CUDA(cuLaunchKernel, kernel, 1, 1, 1, threads, 1, 1, 0, nullptr, parameters.data(), nullptr);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    RICCI_CUDA(cuStreamSynchronize, nullptr);
  }
  RICCI_CUDA(cuModuleUnload, module);
  return seconds;
}

}  // namespace

void bind_bare_launch(nb::module_& module) { module.def("time_bare_launches", time_bare_launches); }

}  // namespace ricci::python
