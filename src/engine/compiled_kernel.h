#pragma once
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/target.h"
#include "emit/emit.h"
#include "runtime/c_compiler.h"
#include "runtime/gpu_code.h"
#include "runtime/nvrtc.h"

namespace ricci {

/// A translation unit with one kernel. Each is compiled alone, so that the kernels of a plan compile side by side and
/// the plans that a tuner tries can share them.
struct KernelSource {
  std::string name;
  std::string text;
};

/// A cubin or a shared object, loaded at its first use.
class CompiledKernel {
 public:
  CompiledKernel(std::string name, std::string image, KernelUsage usage = {})
      : name_(std::move(name)), image_(std::move(image)), usage_(usage), gpu_code_(image_) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& image() const { return image_; }
  [[nodiscard]] KernelUsage usage() const { return usage_; }

  /// Every launch of a kernel has the same shared memory and clusters.
  CUfunction function(const Gpu& gpu, std::int64_t shared_bytes, int cluster) const;
  void note_launch(CUstream stream) const { gpu_code_.note_launch(stream); }
  CpuEntry entry() const;

 private:
  std::string name_;
  std::string image_;
  KernelUsage usage_;
  GpuCode gpu_code_;
  mutable std::array<std::atomic<CUfunction>, max_gpus> functions_{};
  mutable std::mutex mutex_;
  mutable std::optional<CpuCode> cpu_code_;
  mutable std::atomic<CpuEntry> entry_ = nullptr;
};

using SharedKernel = std::shared_ptr<const CompiledKernel>;

/// Compiles, without the disk cache.
[[nodiscard]] SharedKernel compile_kernel(const KernelSource& source, const Target& target,
                                          const std::stop_token& stop = {});
void cache_kernel(const KernelSource& source, const Target& target, const CompiledKernel& kernel);
/// From the disk cache, or else compiled and put there.
[[nodiscard]] SharedKernel obtain_kernel(const KernelSource& source, const Target& target);

}  // namespace ricci
