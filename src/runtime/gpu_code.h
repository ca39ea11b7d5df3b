#pragma once
#include <array>
#include <atomic>
#include <mutex>
#include <string>

#include "runtime/cuda.h"

namespace ricci {

/// A cubin, loaded on each GPU at its first use there, and unloaded with this object.
class GpuCode {
 public:
  explicit GpuCode(std::string cubin) : cubin_(std::move(cubin)) {}
  GpuCode(const GpuCode&) = delete;
  GpuCode& operator=(const GpuCode&) = delete;
  ~GpuCode();

  /// Looks a kernel up. Unless it is `modest`, it may use all the shared memory and the largest clusters that the
  /// GPU has. Too slow for every launch: keep the result.
  [[nodiscard]] CUfunction kernel(const Gpu& gpu, const std::string& name, bool modest = false) const;

  /// Call it with each launch. A CUDA graph can outlive this object, so code that one captures is never unloaded.
  void note_launch(CUstream stream) const {
    if (stream != nullptr && !captured_.load(std::memory_order_relaxed) && is_capturing(stream)) captured_ = true;
  }

 private:
  std::string cubin_;
  mutable std::mutex mutex_;
  mutable std::array<CUmodule, max_gpus> modules_{};
  mutable std::atomic<bool> captured_ = false;
};

/// A kernel that runs in clusters declares their size itself.
struct LaunchShape {
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {1, 1, 1};
  unsigned shared_bytes = 0;  ///< Dynamic shared memory.
};

/// Needs a `GpuScope`. `parameters` has the address of each parameter's value.
void launch(CUfunction kernel, const LaunchShape& shape, void** parameters, CUstream stream);

}  // namespace ricci
