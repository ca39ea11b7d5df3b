#include "search/search.h"

#include <utility>

#include "lower/legality.h"
#include "search/graph_search.h"

namespace ricci {

Schedule plain_schedule(const Graph& graph, const Target& target) {
  Partitioner partitioner(prepare(graph, {}), {}, target);
  Schedule schedule;
  for (const KernelSearch* kernel : partitioner.plain().kernels)
    schedule.kernels.push_back(plain_kernel(kernel->space));
  return schedule;
}

Schedule choose_schedule(const Graph& graph, const Target& target, const Inspector& inspect) {
  GraphSearch search(graph, target);
  Schedule chosen = search.choose();
  return inspect && !search.partitions.empty() ? search.confirm(inspect) : chosen;
}

std::string describe_search(const Graph& graph, const Target& target) {
  GraphSearch search(graph, target);
  search.choose();
  return to_string(search.census());
}

Schedule complete_schedule(const Graph& graph, const Schedule& partial, const Target& target) {
  Partitioner partitioner(prepare(graph, partial.rewrites), partial.rewrites, target);
  const Partition partition = partitioner.of(partial);
  for (size_t at = 0; at < partial.kernels.size(); ++at) {
    KernelSearch& kernel = *partition.kernels[at];
    KernelSchedule named = partial.kernels[at];
    named.mma = named.wgmma = named.tma = false;  // These need splits that may be left open.
    check_legal(partitioner.prepared, named, kernel.space.in_memory, target);
    kernel.space.pins = partial.kernels[at];
    for (int round = 0; round < 10; ++round) kernel.explore(round < 4 ? 128 : 0, 64);
    if (kernel.best() == nullptr)
      return {partial.rewrites, partial.kernels};  // Lowering will say what is wrong with it.
  }
  return partition.best();
}

Schedule random_schedule(const Graph& graph, const Target& target, std::mt19937_64& random) {
  Dice dice(random());
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Rewrites rewrites{dice.chance(0.7), dice.chance(0.7), dice.chance(0.7),
                            dice.chance(0.3), dice.chance(0.3), dice.pick({1, 1, 2, 3})};
    Partitioner partitioner(prepare(graph, rewrites), rewrites, target);
    const Partition partition = partitioner.random(dice);
    Schedule schedule{rewrites};
    for (KernelSearch* kernel : partition.kernels) {
      std::optional<KernelSchedule> legal;
      for (int tries = 0, changes = dice.pick({0, 1, 3, 8}); tries < 30 && (!legal || changes-- > 0); ++tries) {
        KernelSchedule tried = legal ? mutate(kernel->space, *legal, dice) : sample(kernel->space, dice);
        if (kernel->consider(tried)) legal = std::move(tried);
      }
      if (legal) schedule.kernels.push_back(*legal);
    }
    if (schedule.kernels.size() == partition.kernels.size()) return schedule;
  }
  return plain_schedule(graph, target);
}

}  // namespace ricci
