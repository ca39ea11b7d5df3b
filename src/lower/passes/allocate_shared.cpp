#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "lower/passes/passes.h"
#include "lower/passes/touches.h"

namespace ricci {

void allocate_shared(Kernel& kernel, const PassContext& context) {
  if (!has_shared(kernel)) return;
  if (kernel.buffers.size() > most_buffers) fail("it has more than {} buffers", most_buffers);
  std::map<size_t, std::pair<size_t, size_t>> lives;  // The first and last top-level statements that touch each buffer.
  for (size_t at = 0; at < kernel.body.size(); ++at) {
    const Buffers touched =
        kernel.body[at].as<Compute>() == nullptr ? touches_of(kernel, kernel.body[at]).any() : Buffers();
    for (size_t buffer = 0; buffer < kernel.buffers.size() && touched.any(); ++buffer) {
      if (touched[buffer]) lives.try_emplace(buffer, at, at).first->second.second = at;
    }
  }
  const Buffers rings = touches_of(kernel, If{{}, kernel.producer}).written;
  for (size_t buffer = 0; buffer < kernel.buffers.size(); ++buffer) {
    if (rings[buffer]) lives[buffer] = {0, kernel.body.size()};
  }
  std::vector<size_t> order;
  for (size_t buffer = 0; buffer < kernel.buffers.size(); ++buffer) {
    if (lives.contains(buffer))
      order.push_back(buffer);
    else if (kernel.buffers[buffer].space == Space::shared)
      kernel.buffers[buffer].size = 0;
  }
  std::ranges::sort(order, std::greater(),
                    [&](size_t buffer) { return std::pair(bytes_in(kernel.buffers[buffer]), buffer); });

  constexpr std::int64_t too_small_to_share = 1024;  // Reusing memory can cost a barrier.
  std::multimap<std::int64_t, size_t> placed;
  for (const size_t id : order) {
    Buffer& buffer = kernel.buffers[id];
    const std::int64_t alignment = buffer.swizzle > 0 ? 1024 : 128;
    for (const auto& [offset, other] : placed) {
      const bool apart = lives[id].second < lives[other].first || lives[other].second < lives[id].first;
      if ((apart && bytes_in(buffer) >= too_small_to_share) || buffer.shared_offset + bytes_in(buffer) <= offset)
        continue;
      buffer.shared_offset =
          std::max(buffer.shared_offset, ceil_div(offset + bytes_in(kernel.buffers[other]), alignment) * alignment);
    }
    placed.emplace(buffer.shared_offset, id);
    kernel.shared_bytes = std::max(kernel.shared_bytes, buffer.shared_offset + bytes_in(buffer));
  }
  kernel.signals_offset = kernel.shared_bytes;
  kernel.shared_bytes += 8 * std::ssize(kernel.signals);
  if (kernel.shared_bytes > context.target.max_shared_bytes) {
    fail("it needs {} bytes of shared memory, and a block can have {}", kernel.shared_bytes,
         context.target.max_shared_bytes);
  }
}

}  // namespace ricci
