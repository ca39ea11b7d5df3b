#include "lower/passes/passes.h"
#include "lower/passes/statements.h"
#include "lower/passes/touches.h"

namespace ricci {
namespace {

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

void insert_barriers(Kernel& kernel, const PassContext& /*context*/) {
  if (!has_shared(kernel)) return;
  Touches pending;
  kernel.body = BarrierPlacer(kernel).place(std::move(kernel.body), pending);
  if (pending.copied.any()) move_to_end(kernel.body, {CommitCopies{}, AwaitCopies{0}});
  if (pending.read_remotely.any())
    kernel.body.emplace_back(Barrier{.cluster = true});  // A block's memory goes with it.
}

}  // namespace ricci
