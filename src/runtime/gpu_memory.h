#pragma once
#include <cstddef>

#include "runtime/cuda.h"

namespace ricci {

/// Scratch memory for the work that is queued on a stream during this object's life, which needs a `GpuScope`.
/// It is taken and given back in stream order, so nothing waits, and a CUDA graph can capture both.
class StreamMemory {
 public:
  StreamMemory(const Gpu& gpu, std::size_t bytes, CUstream stream);
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;
  ~StreamMemory();

  /// Aligned to 256 bytes; null for 0 bytes.
  [[nodiscard]] void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  CUstream stream_;
};

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace ricci
