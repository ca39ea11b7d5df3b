#include <map>
#include <utility>

#include "lower/passes/passes.h"
#include "lower/passes/statements.h"
#include "lower/passes/touches.h"

namespace ricci {

void copy_asynchronously(Kernel& kernel, const PassContext& context) {
  if (context.target.sm < 80 || context.schedule.staged.empty() || kernel.buffers.size() > most_buffers) return;
  Buffers read;  // Nothing would await a copy into any other.
  for (const Statement& statement : kernel.body) read |= touches_of(kernel, statement).read;
  std::vector<int> mentions(kernel.registers.size());
  for_each_statement(kernel.body, [&](const Statement& statement) {
    const auto count = [&](Register each) { ++mentions[each]; };
    for_each_operand(statement, count);
    for_each_result(statement, count);
  });

  const auto only_moves = [&](const Load& load, const Store& store) {
    const Buffer& source = kernel.buffers[load.buffer];
    const Buffer& target = kernel.buffers[store.buffer];
    return source.space == Space::global && read[store.buffer] && source.dtype == target.dtype &&
           load.results == store.values && bytes_of(source.dtype) * load.results.size() >= 4 &&
           std::ranges::all_of(load.results, [&](Register each) { return mentions[each] == 2; });
  };
  transform_blocks(kernel.body, [&](Block block) {
    std::map<Register, Load*> loads;
    for (Statement& statement : block) {
      if (auto* load = statement.as<Load>()) loads[load->results.front()] = load;
      const auto* store = statement.as<Store>();
      const auto source = store != nullptr ? loads.find(store->values.front()) : loads.end();
      if (source == loads.end() || !only_moves(*source->second, *store)) continue;

      Load& load = *source->second;
      AsyncCopy copy{store->buffer, store->offset, load.buffer, load.offset,
                     static_cast<int>(std::exchange(load.results, {}).size())};
      for (const Index& test : load.guard.tests()) {
        if (!std::ranges::contains(store->guard.tests(), test)) copy.guard.require(test);
      }
      statement =
          store->guard.always_holds() ? Statement(std::move(copy)) : Statement(If{store->guard, {std::move(copy)}});
    }
    std::erase_if(block, [](const Statement& statement) {
      return statement.as<Load>() != nullptr && statement.as<Load>()->results.empty();
    });
    return block;
  });
}

}  // namespace ricci
