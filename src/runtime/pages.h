#pragma once
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>

namespace ricci {

/// For host memory that was just allocated and is about to be filled. Faulting it in by small pages takes several
/// times as long as a kernel takes to write it.
inline void prefer_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t least_bytes = 4 << 20;
  if (bytes >= least_bytes && std::align(getpagesize(), 1, memory, bytes) != nullptr)
    madvise(memory, bytes, MADV_HUGEPAGE);
}

}  // namespace ricci
