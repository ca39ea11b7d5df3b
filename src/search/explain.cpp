#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graph/rewrite/stages.h"
#include "lower/legality.h"
#include "lower/lower.h"
#include "search/model/cost_model.h"
#include "search/model/network.h"
#include "search/search.h"

namespace ricci {
namespace {

std::string place_of(const Prepared& prepared, const KernelSchedule& schedule, const std::vector<bool>& in_memory,
                     TensorId id) {
  const auto staging = std::ranges::find(schedule.staged, prepared.graph[id].name, &Staging::tensor);
  std::string place = in_memory[id] ? "read from global memory" : "computed in registers";
  if (staging != schedule.staged.end()) {
    place = fmt::format("{} into shared memory, {}", in_memory[id] ? "copied" : "computed",
                        staging->loop.empty() ? "once a block" : "at each step of " + staging->loop);
  }
  if (std::ranges::contains(written_by(prepared, schedule), id))
    place += prepared.facts[id].argument >= 0 ? ", stored as a result" : ", stored in the workspace";
  return place;
}

std::string explain_kernel(const Prepared& prepared, const KernelSchedule& schedule, const std::vector<bool>& in_memory,
                           const Target& target, double& seconds) {
  const Kernel kernel = lower_as_layouts_allow(prepared, schedule, in_memory, target);
  const Features features = features_of(kernel, prepared.graph, target);
  const Estimate expected = estimate(features, target);
  seconds += expected.seconds;

  std::string text = fmt::format("kernel {}: {} blocks of {} {}, about {} registers, {} bytes of shared memory\n",
                                 schedule.leader.tensor, features.blocks, features.threads,
                                 target.is_gpu() ? "threads" : "lanes", expected.registers, kernel.shared_bytes);
  for (const TensorId id : needed_by(prepared, written_by(prepared, schedule), in_memory)) {
    text += fmt::format("  {}: {}\n", prepared.graph[id].name, place_of(prepared, schedule, in_memory, id));
  }
  const double roofline = std::max(expected.arithmetic, expected.memory);
  return text + fmt::format(
                    "  predicted {:.1f} us, {:.1f} times its roofline; alone, arithmetic takes {:.1f}, on-chip memory "
                    "{:.1f}, the cache {:.1f}, memory {:.1f} and latency {:.1f}\n",
                    1e6 * expected.seconds, expected.seconds / std::max(roofline, 1e-12), 1e6 * expected.arithmetic,
                    1e6 * expected.on_chip, 1e6 * expected.cache, 1e6 * expected.memory, 1e6 * expected.latency);
}

}  // namespace

double predicted_seconds(const Graph& graph, const Schedule& schedule, const Target& target) {
  return predicted_seconds(lower(graph, schedule, target), graph);
}

double predicted_seconds(const Plan& plan, const Graph& graph) {
  double seconds = 0;
  for (const Kernel& kernel : plan.kernels)
    seconds += estimate(features_of(kernel, graph, plan.target), plan.target).seconds;
  return seconds;
}

std::string export_features(const Plan& plan, const Graph& graph) {
  std::string text;
  for (const Kernel& kernel : plan.kernels) {
    const Features features = features_of(kernel, graph, plan.target);
    const Estimate expected = estimate(features, plan.target);
    text += fmt::format(R"({{"kernel": "{}")", kernel.name);
    for (const auto& [name, value] : named_numbers(features, expected))
      text += fmt::format(R"(, "{}": {:.6g})", name, value);
    if (plan.target.is_gpu())
      text += fmt::format(R"(, "inputs": [{}])", fmt::join(network_inputs(features, expected, plan.target), ", "));
    text += "}\n";
  }
  return text;
}

std::string explain(const Graph& graph, const Schedule& schedule, const Target& target) {
  const Plan plan = lower(graph, schedule, target);
  const Prepared prepared = prepare(graph, schedule.rewrites);
  std::vector<bool> in_memory = prepared.present();
  std::string text;
  double seconds = 0;
  for (const KernelSchedule& kernel : schedule.kernels) {
    text += explain_kernel(prepared, kernel, in_memory, target, seconds);
    for (const TensorId id : written_by(prepared, kernel)) in_memory[id] = true;
  }
  return fmt::format("{} on {}: predicted {:.1f} us, with {} bytes of workspace\n{}", graph.name, target.name,
                     1e6 * seconds, typical(graph, plan.workspace_bytes), text);
}

}  // namespace ricci
