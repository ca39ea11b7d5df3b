#include <algorithm>
#include <set>

#include "base/error.h"
#include "index/analysis.h"
#include "lower/legality.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

/// Whether the body reads what the fill copies with loads, and not only with matrix instructions.
bool loads_from(const Block& body, const Block& fill) {
  std::set<BufferId> loaded;
  for_each_statement(body, [&](const Statement& statement) {
    if (const auto* load = statement.as<Load>()) loaded.insert(load->buffer);
    if (const auto* load = statement.as<LoadMatrices>()) loaded.insert(load->buffer);
  });
  return std::ranges::any_of(fill, [&](const Statement& statement) {
    return statement.as<TensorCopy>() != nullptr && loaded.contains(statement.as<TensorCopy>()->target);
  });
}

class ProducerSplitter {
 public:
  explicit ProducerSplitter(Kernel& kernel) : kernel_(kernel), per_thread_{kernel.thread.atom()->hash} {}

  /// Leaves the consumers' side in `block`, and returns the producer's: the fills, and the loops around them.
  Block split(Block& block) {
    Block producer;
    for (Statement& statement : block) {
      if (const auto* let = statement.as<Let>()) {
        if (mentions(let->value, LeafFilter([&](const Atom& leaf) { return per_thread_.contains(leaf.hash); })))
          per_thread_.insert(let->variable.atom()->hash);
        else
          producer.push_back(statement);
      } else if (auto* loop = statement.as<For>()) {
        loops_.push_back(loop);
        Block body = loop->prefetch ? split_ring(*loop) : Block();
        move_to_end(body, split(loop->body));
        loops_.pop_back();
        if (!std::ranges::all_of(body, &Statement::defines_variable))
          producer.emplace_back(For{loop->counter, loop->begin, loop->end, std::move(body)});
      }
    }
    return producer;
  }

 private:
  /// Counts the steps of the innermost loop since the kernel began, so that its ring runs on from one tile to the next.
  Index steps_so_far() const {
    Index steps = 0;
    for (size_t at = 0; at < loops_.size(); ++at) {
      const For& loop = *loops_[at];
      const bool is_cut_into_runs =
          at > 0 && mentions(loop.begin, loops_[at - 1]->counter) && is_run(*loops_[at - 1], loop);
      if (at + 1 < loops_.size() && is_run(loop, *loops_[at + 1])) continue;
      const bool is_whole = is_cut_into_runs || (loop.begin == 0 && loop.end == loop.counter.extent());
      if (!is_whole && steps != 0) fail("'tma' needs a staged loop inside another to have the same steps each time");
      steps = steps * loop.counter.extent() + loop.counter - (is_whole ? 0 : loop.begin);
    }
    return steps;
  }

  static bool is_run(const For& outer, const For& inner) {
    const std::int64_t length = inner.begin.divisor();
    return length > 0 && inner.begin == outer.counter * length &&
           inner.end == min(inner.counter.extent(), inner.begin + length);
  }

  Block split_ring(For& loop) {
    Prefetch ring = *std::exchange(loop.prefetch, std::nullopt);
    const auto depth = static_cast<int>(ring.read_slot.extent().offset());
    const Index filled = std::ssize(kernel_.signals);
    const Index emptied = filled + depth;
    kernel_.signals.insert(kernel_.signals.end(), depth, 1);
    kernel_.signals.insert(kernel_.signals.end(), depth, kernel_.threads() / 32);

    const Index step = steps_so_far();
    loop.body.insert(loop.body.begin(),
                     {Let{ring.read_slot, step % depth}, AwaitPhase{filled + ring.read_slot, step / depth % 2}});
    loop.body.emplace_back(
        Arrive{.signal = emptied + ring.read_slot, .follows_loads = loads_from(loop.body, ring.fill)});

    std::int64_t bytes = 0;
    for (Statement& statement : ring.fill) {
      auto* copy = statement.as<TensorCopy>();
      if (copy == nullptr) fail("'tma' cannot copy from addresses that depend on data");
      copy->signal = filled + ring.write_slot;
      const std::vector<int>& box = kernel_.tensor_maps[copy->map].box;
      bytes +=
          std::ranges::fold_left(box, std::int64_t{bytes_of(kernel_.buffers[copy->target].dtype)}, std::multiplies());
    }
    Block fill{Let{ring.ahead, loop.counter}, Let{ring.write_slot, step % depth},
               AwaitPhase{emptied + ring.write_slot, (step / depth + 1) % 2}, Arrive{filled + ring.write_slot, bytes}};
    move_to_end(fill, std::move(ring.fill));
    return fill;
  }

  Kernel& kernel_;
  std::set<std::uint64_t> per_thread_;
  std::vector<const For*> loops_;
};

}  // namespace

void split_off_producer(Kernel& kernel, const PassContext& /*context*/) {
  if (kernel.tensor_maps.empty()) return;
  kernel.producer = ProducerSplitter(kernel).split(kernel.body);
  for_each_statement(kernel.body, [](const Statement& statement) {
    if (statement.as<For>() != nullptr && statement.as<For>()->prefetch)
      fail("'tma' cannot fill a loop that some threads skip");
  });

  // Registers are handed out by fours of warps, so a whole group of them can give its own away.
  constexpr int group = 128;
  constexpr int most_registers = 240;
  kernel.producer_threads = group;
  const int even_share = kernel.registers_at_launch();
  const int share =
      std::min(most_registers, (even_share * kernel.launched_threads() - Kernel::producer_registers * group) /
                                   kernel.threads() / 8 * 8);
  if (kernel.threads() % group == 0 && share > even_share && even_share >= std::max(64, least_registers(kernel)))
    kernel.body_registers = share;
  else
    kernel.producer_threads = 32;
  if (kernel.launched_threads() > 1024) fail("with its producer, a block has more than 1024 threads");
}

}  // namespace ricci
