#include "lower/passes/touches.h"

#include <algorithm>

#include "lower/passes/statements.h"

namespace ricci {

Touches touches_of(const Kernel& kernel, const Statement& statement) {
  Touches touches;
  const auto is_shared = [&](BufferId buffer) { return kernel.buffers[buffer].space == Space::shared; };
  if (const auto* load = statement.as<Load>())
    (load->cluster_rank ? touches.read_remotely : touches.read)[load->buffer] = is_shared(load->buffer);
  else if (const auto* store = statement.as<Store>())
    touches.written[store->buffer] = is_shared(store->buffer);
  else if (const auto* copy = statement.as<AsyncCopy>())
    touches.written[copy->target] = touches.copied[copy->target] = true;
  if (const auto* matrices = statement.as<LoadMatrices>()) touches.read[matrices->buffer] = true;
  if (const auto* copy = statement.as<TensorCopy>()) touches.written[copy->target] = true;
  if (const auto* product = statement.as<GroupProduct>()) {
    for (const auto& [a, b] : product->steps) touches.read[b.buffer] = touches.read[a.value_or(b).buffer] = true;
  }
  for_each_block(statement, [&](const Block& block) {
    for (const Statement& inner : block) touches |= touches_of(kernel, inner);
  });
  return touches;
}

std::int64_t bytes_in(const Buffer& buffer) { return buffer.size.offset() * bytes_of(buffer.dtype); }

bool has_shared(const Kernel& kernel) { return std::ranges::contains(kernel.buffers, Space::shared, &Buffer::space); }

}  // namespace ricci
