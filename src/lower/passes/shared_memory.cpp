#include <bitset>
#include <map>

#include "base/error.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

constexpr size_t most_buffers = 512;
using Buffers = std::bitset<most_buffers>;

/// What some statements do to shared memory.
struct Touches {
  Buffers read;
  Buffers read_remotely;
  Buffers written;
  Buffers copied;  // Written by copies that may still be under way.

  [[nodiscard]] Buffers any() const { return read | read_remotely | written; }

  Touches& operator|=(const Touches& other) {
    read |= other.read;
    read_remotely |= other.read_remotely;
    written |= other.written;
    copied |= other.copied;
    return *this;
  }
};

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

bool has_shared(const Kernel& kernel) { return std::ranges::count(kernel.buffers, Space::shared, &Buffer::space) > 0; }

class BarrierPlacer {
 public:
  explicit BarrierPlacer(const Kernel& kernel) : kernel_(kernel), overlapping_(kernel.buffers.size()) {
    for (size_t a = 0; a < kernel.buffers.size(); ++a) {
      for (size_t b = 0; b < kernel.buffers.size(); ++b) {
        const Buffer& one = kernel.buffers[a];
        const Buffer& other = kernel.buffers[b];
        overlapping_[a][b] = a != b && one.shared_offset < other.shared_offset + bytes_in(other) &&
                             other.shared_offset < one.shared_offset + bytes_in(one);
      }
    }
  }

  /// `pending` is what has been touched since the last barrier.
  Block place(Block block, Touches& pending) {
    Block placed;
    placed.reserve(block.size());
    for (Statement& statement : block) {
      if (statement.as<Compute>() == nullptr) separate(statement, pending, placed);
      placed.push_back(std::move(statement));
    }
    return placed;
  }

 private:
  void separate(Statement& statement, Touches& pending, Block& placed) {
    const Touches next = touches_of(kernel_, statement);
    if (next.any().none()) return;
    const Buffers clobbered = aliases_of(next.written);
    // A write that other blocks will read stays pending until they have all met.
    const bool needs_cluster =
        (next.read_remotely & unpublished_).any() || (pending.read_remotely & (next.written | clobbered)).any();
    if (needs_cluster || (pending.written & (next.read | clobbered)).any() ||
        (pending.read & (next.written | clobbered)).any()) {
      if (pending.copied.any()) move_to_end(placed, {CommitCopies{}, AwaitCopies{0}});
      placed.emplace_back(Barrier{needs_cluster});
      pending = {.read_remotely = needs_cluster ? Buffers() : pending.read_remotely};
      if (needs_cluster) unpublished_.reset();
    }
    if (auto* loop = statement.as<For>()) {
      place_in(*loop, pending);
      return;
    }
    pending |= next;
    unpublished_ |= next.written;
  }

  void place_in(For& loop, Touches& pending) {
    if (loop.prefetch) {  // Each step starts with a barrier, and the fill ends up beside the body.
      Touches filling;
      loop.prefetch->fill = place(std::move(loop.prefetch->fill), filling);
      Touches inside{.read = filling.read, .read_remotely = touches_of(kernel_, loop).read_remotely};
      loop.body = place(std::move(loop.body), inside);
      pending |= inside |= Touches{.read = filling.any()};
      return;
    }
    Touches wrapped;
    const Buffers unpublished = unpublished_;
    place(loop.body, wrapped);
    unpublished_ |= unpublished;
    loop.body = place(std::move(loop.body), wrapped |= Touches{.copied = pending.copied});
    pending |= wrapped;
  }

  Buffers aliases_of(const Buffers& buffers) const {
    Buffers aliases;
    for (size_t buffer = 0; buffer < overlapping_.size() && buffers.any(); ++buffer) {
      if (buffers[buffer]) aliases |= overlapping_[buffer];
    }
    return aliases;
  }

  const Kernel& kernel_;
  std::vector<Buffers> overlapping_;
  Buffers unpublished_;
};

}  // namespace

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

void insert_barriers(Kernel& kernel, const PassContext& /*context*/) {
  if (!has_shared(kernel)) return;
  Touches pending;
  kernel.body = BarrierPlacer(kernel).place(std::move(kernel.body), pending);
  if (pending.copied.any()) move_to_end(kernel.body, {CommitCopies{}, AwaitCopies{0}});
  if (pending.read_remotely.any())
    kernel.body.emplace_back(Barrier{.cluster = true});  // A block's memory goes with it.
}

}  // namespace ricci
