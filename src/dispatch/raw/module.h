#pragma once
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ricci/cuda_module.h"
#include "runtime/gpu_code.h"
#include "runtime/nvrtc.h"

namespace ricci {

struct CudaModule::State {
  /// The source, compiled for one compute capability.
  struct Build {
    Build(const CudaSource& source, int sm);

    bool was_cached = false;
    Cubin cubin;
    GpuCode code;
  };

  /// Compiles at the first use for each kind of GPU.
  [[nodiscard]] const Build& build_for(int sm);

  CudaSource source;  ///< Its expressions are each export, followed by that export's probe.
  Target target;
  bool is_target_named = false;
  std::mutex mutex;
  std::map<int, Build> builds;
};

struct CudaKernel::State {
  /// The kernel on one GPU.
  struct Loaded {
    const GpuCode* code = nullptr;
    CUfunction function = nullptr;
    int max_threads = 0;
    int max_shared_bytes = 0;  ///< Dynamic shared memory.
  };

  [[nodiscard]] const Loaded& on(const Gpu& gpu) const;

  std::shared_ptr<CudaModule::State> module;
  std::string name;
  std::string symbol;
  std::vector<CudaParameter> parameters;
  std::vector<Spec> specs = {};  ///< For each parameter that is a number, how it is stored.

  mutable std::mutex mutex = {};
  mutable std::array<std::atomic<bool>, max_gpus> is_loaded = {};
  mutable std::array<Loaded, max_gpus> loaded = {};
};

}  // namespace ricci
