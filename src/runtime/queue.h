#pragma once
#include <dlpack/dlpack.h>

#include <cstddef>
#include <memory>
#include <optional>

#include "runtime/gpu_memory.h"

namespace ricci {

/// Where work goes: to the calling thread, or to a stream of a GPU, whose context is current while this lives.
class Queue {
 public:
  Queue(DLDevice device, void* stream) : stream_(static_cast<CUstream>(stream)) {
    if (device.device_type != kDLCUDA) return;
    gpu_ = &ricci::gpu(device.device_id);
    scope_.emplace(*gpu_);
  }

  /// Null for the CPU.
  [[nodiscard]] const Gpu* gpu() const { return gpu_; }
  [[nodiscard]] CUstream stream() const { return stream_; }
  [[nodiscard]] DLDevice device() const { return gpu_ ? DLDevice{kDLCUDA, gpu_->ordinal} : DLDevice{kDLCPU, 0}; }

  /// Either side may be on the host.
  void copy(void* target, const void* source, std::size_t bytes) const;
  void fill(void* target, unsigned char byte, std::size_t bytes) const;
  void wait() const;
  /// Throws if the stream is being captured into a CUDA graph, which rules out waiting for it.
  void refuse_capture(const char* action) const;

 private:
  const Gpu* gpu_ = nullptr;
  CUstream stream_;
  std::optional<GpuScope> scope_;
};

/// Undefined memory, aligned to 256 bytes, for the work that a queue is given during this object's life.
class QueueMemory {
 public:
  QueueMemory(const Queue& queue, std::size_t bytes) {
    if (bytes != 0) allocate(queue, bytes);
  }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  void allocate(const Queue& queue, std::size_t bytes);

  struct GiveBack {
    void operator()(void* block) const;
  };
  std::byte* data_ = nullptr;
  std::unique_ptr<void, GiveBack> on_host_;
  std::optional<StreamMemory> on_gpu_;
};

constexpr std::size_t memory_alignment = 256;

constexpr std::size_t align_up(std::size_t bytes) {
  return (bytes + memory_alignment - 1) / memory_alignment * memory_alignment;
}

}  // namespace ricci
