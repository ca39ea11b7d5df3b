#include "lower/schedule_names.h"

#include <algorithm>

#include "lower/prepared.h"

namespace ricci {
namespace {

Schedule rename_all(Schedule schedule, const Graph& graph, bool to_positions) {
  const Prepared prepared = prepare(graph, schedule.rewrites);
  std::vector<std::string> tensors;
  for (const Tensor& tensor : prepared.graph.tensors) tensors.push_back(tensor.name);
  const std::vector<std::string> axes = prepared.axis_names();
  const auto rename = [&](std::string& word, const std::vector<std::string>& names) {
    for (size_t at = 0; at < names.size(); ++at) {
      if (word != (to_positions ? names[at] : std::to_string(at))) continue;
      word = to_positions ? std::to_string(at) : names[at];
      return;
    }
  };
  const auto rename_nest = [&](Nest& nest) {
    rename(nest.tensor, tensors);
    for (Split& split : nest.splits) rename(split.axis, axes);
  };
  for (KernelSchedule& kernel : schedule.kernels) {
    rename_nest(kernel.leader);
    std::ranges::for_each(kernel.followers, rename_nest);
    for (Staging& staging : kernel.staged) {
      rename_nest(staging.nest);
      rename(staging.loop, axes);
    }
  }
  return schedule;
}

}  // namespace

Schedule without_names(Schedule schedule, const Graph& graph) { return rename_all(std::move(schedule), graph, true); }

Schedule with_names(Schedule schedule, const Graph& graph) { return rename_all(std::move(schedule), graph, false); }

}  // namespace ricci
