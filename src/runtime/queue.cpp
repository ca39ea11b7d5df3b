#include "runtime/queue.h"

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "runtime/pages.h"

namespace ricci {
namespace {

/// A block of host memory begins with its size.
std::size_t& size_of(void* block) { return *static_cast<std::size_t*>(block); }

/// The last large block that was given back. The system would unmap it, and have the next call fault it in again.
std::atomic<void*> spare_block = nullptr;
constexpr std::size_t least_spare_bytes = 1 << 20;
constexpr std::size_t most_spare_bytes = 256 << 20;

void* take_block(std::size_t bytes) {
  void* block = bytes < least_spare_bytes ? nullptr : spare_block.exchange(nullptr);
  if (block != nullptr && size_of(block) >= bytes) return block;
  std::free(block);
  block = std::aligned_alloc(memory_alignment, memory_alignment + align_up(bytes));
  if (block == nullptr) fail("the host is out of memory: {} bytes are needed", bytes);
  prefer_huge_pages(block, bytes);
  size_of(block) = bytes;
  return block;
}

}  // namespace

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
  on_host_.reset(take_block(bytes));
  data_ = static_cast<std::byte*>(on_host_.get()) + memory_alignment;
}

void QueueMemory::GiveBack::operator()(void* block) const {
  const bool is_kept = size_of(block) >= least_spare_bytes && size_of(block) <= most_spare_bytes;
  std::free(is_kept ? spare_block.exchange(block) : block);
}

}  // namespace ricci
