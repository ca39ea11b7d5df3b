#include <map>
#include <utility>

#include "base/hash.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {

void join_matrix_loads(Kernel& kernel, const PassContext& context) {
  if (!context.schedule.uses_tensor_cores()) return;
  const Index matrix = kernel.thread / 8 % 4;
  transform_blocks(kernel.body, [&](Block block) {
    std::map<std::uint64_t, std::vector<LoadMatrices*>> alike;
    for (Statement& statement : block) {
      if (auto* load = statement.as<LoadMatrices>())
        alike[mix(mix(load->offset.variable_part().hash(), load->buffer), load->transposed)].push_back(load);
    }
    for (const auto& [key, loads] : alike) {
      const auto distance = [&](size_t from, size_t to) {
        return loads[to]->offset.offset() - loads[from]->offset.offset();
      };
      for (size_t at = 0, count = 0; at + 1 < loads.size(); at += count) {
        count = at + 3 < loads.size() && distance(at, at + 1) == distance(at + 2, at + 3) ? 4 : 2;
        loads[at]->offset = loads[at]->offset + matrix % 2 * distance(at, at + 1) +
                            (count == 4 ? matrix / 2 * distance(at, at + 2) : 0);
        for (size_t next = 1; next < count; ++next)
          loads[at]->results.push_back(std::exchange(loads[at + next]->results, {}).front());
      }
    }
    std::erase_if(block, [](const Statement& statement) {
      return statement.as<LoadMatrices>() != nullptr && statement.as<LoadMatrices>()->results.empty();
    });
    return block;
  });
}

}  // namespace ricci
