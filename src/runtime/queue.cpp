#include "runtime/queue.h"

#include <cstring>

#include "base/error.h"
#include "runtime/pages.h"

namespace ricci {

void Queue::copy(void* target, const void* source, std::size_t bytes) const {
  if (bytes == 0) return;
  if (gpu_) {
    RICCI_CUDA(cuMemcpyAsync, device_address(target), device_address(source), bytes, stream_);
  } else {
    std::memcpy(target, source, bytes);
  }
}

void Queue::fill(void* target, unsigned char byte, std::size_t bytes) const {
  if (bytes == 0) return;
  if (gpu_) {
    RICCI_CUDA(cuMemsetD8Async, device_address(target), byte, bytes, stream_);
  } else {
    std::memset(target, byte, bytes);
  }
}

void Queue::wait() const {
  if (gpu_) RICCI_CUDA(cuStreamSynchronize, stream_);
}

void Queue::refuse_capture(const char* action) const {
  if (gpu_ && is_capturing(stream_)) fail("cannot {} while the stream is being captured into a CUDA graph", action);
}

void QueueMemory::allocate(const Queue& queue, std::size_t bytes) {
  if (queue.gpu()) {
    data_ = static_cast<std::byte*>(on_gpu_.emplace(*queue.gpu(), bytes, queue.stream()).data());
    return;
  }
  on_host_.reset(std::aligned_alloc(memory_alignment, align_up(bytes)));
  if (!on_host_) fail("the host is out of memory: {} bytes are needed", bytes);
  data_ = static_cast<std::byte*>(on_host_.get());
  prefer_huge_pages(data_, bytes);
}

}  // namespace ricci
