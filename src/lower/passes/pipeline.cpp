#include <utility>

#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

bool has_copies(const Block& block) {
  bool found = false;
  for_each_statement(block, [&](const Statement& statement) { found = found || statement.as<AsyncCopy>() != nullptr; });
  return found;
}

/// Removes and returns the part of a fill that waits for its loads, if that can be put off.
Block take_late_part(const Kernel& kernel, Block& fill) {
  const auto blocks_delay = [](const Statement& statement) {
    return statement.as<For>() != nullptr || statement.as<LetFromValue>() != nullptr ||
           statement.as<Barrier>() != nullptr;
  };
  if (std::ranges::any_of(fill, blocks_delay)) return {};
  const auto is_early = [&](const Statement& statement) {
    const auto* load = statement.as<Load>();
    const auto* branch = statement.as<If>();
    return (load != nullptr && kernel.buffers[load->buffer].space == Space::global) ||
           statement.as<AsyncCopy>() != nullptr || (branch != nullptr && has_copies(branch->then_block));
  };
  Block early;
  Block late;
  for (Statement& statement : fill) (is_early(statement) ? early : late).push_back(std::move(statement));
  fill = std::move(early);
  return late;
}

Block pipeline(const Kernel& kernel, For loop) {
  Prefetch prefetch = *std::exchange(loop.prefetch, std::nullopt);
  const int depth = static_cast<int>(prefetch.read_slot.extent().offset());
  const bool copies = has_copies(prefetch.fill);
  const auto for_step = [&](const Index& step, Block fill) -> Statement {
    fill.insert(fill.begin(), {Let{prefetch.ahead, step}, Let{prefetch.write_slot, step % depth}});
    return If{Guard().require(loop.end - 1 - step), std::move(fill)};
  };

  const Index early = Index::variable(loop.counter.name() + "_early", depth - 1);
  For prologue{early, 0, depth - 1, {for_step(loop.begin + early, prefetch.fill)}};
  if (copies) prologue.body.emplace_back(CommitCopies{});

  Block late = take_late_part(kernel, prefetch.fill);
  Block body{Let{prefetch.read_slot, loop.counter % depth}};
  if (copies) body.emplace_back(AwaitCopies{depth - 2});
  move_to_end(body, {Barrier{}, for_step(loop.counter + depth - 1, std::move(prefetch.fill))});
  if (copies) body.emplace_back(CommitCopies{});
  move_to_end(body, std::move(loop.body));
  if (!late.empty()) body.push_back(for_step(loop.counter + depth - 1, std::move(late)));
  loop.body = std::move(body);

  Block both;
  both.emplace_back(std::move(prologue));
  both.emplace_back(std::move(loop));
  return both;
}

}  // namespace

void pipeline_loops(Kernel& kernel, const PassContext& context) {
  if (context.schedule.depth == 1) return;
  transform_blocks(kernel.body, [&](Block block) {
    Block expanded;
    for (Statement& statement : block) {
      if (auto* loop = statement.as<For>(); loop != nullptr && loop->prefetch)
        move_to_end(expanded, pipeline(kernel, std::move(*loop)));
      else
        expanded.push_back(std::move(statement));
    }
    return expanded;
  });
}

}  // namespace ricci
