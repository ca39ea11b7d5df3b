#include "lower/lower.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "graph/rewrite/stages.h"
#include "lower/build/build_kernel.h"
#include "lower/build/builder.h"
#include "lower/build/copy_engine.h"
#include "lower/legality.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

constexpr std::array passes{
    widen_accesses,
    copy_asynchronously,  // Only whole vectors are worth copying.
    join_matrix_loads,
    split_off_producer,
    allocate_shared,
    insert_barriers,  // Buffers that overlap race too.
    +[](Kernel& kernel, const PassContext& /*context*/) { check_built(kernel); },
    pipeline_loops,
    prefetch_lines,
    peel_edges,      // Late, since it copies code.
    join_lane_runs,  // Only accesses whose guards agree.
};

std::vector<std::string> fault_messages(const Graph& graph) {
  std::vector<std::string> messages;
  for (const Tensor& tensor : graph.tensors)
    messages.push_back(
        fmt::format("a subscript of {} is out of range", tensor.label.empty() ? tensor.name : tensor.label));
  return messages;
}

/// In the operations of a GPU kernel that take as long to compile. C compilers take a vector that is wider than a
/// register apart lane by lane, and inline each builtin.
double length_in_c(const Block& block, const Kernel& kernel, const Target& target) {
  double length = 0;
  for (const Statement& statement : block) {
    int widest = 4;
    const auto note = [&](Register each) { widest = std::max(widest, bytes_of(kernel.registers[each])); };
    for_each_operand(statement, note);
    for_each_result(statement, note);
    const auto* compute = statement.as<Compute>();
    const bool is_long =
        compute != nullptr && compute->op >= Op::acos && compute->op < Op::min_of_three && compute->op != Op::fma;
    const double weight = is_long ? 8 : 2;
    length += widest * kernel.threads() > 4 * target.lanes ? 5 * weight : weight;
    const int copies = statement.as<For>() != nullptr ? statement.as<For>()->unroll : 1;
    for_each_block(statement, [&](const Block& inner) { length += copies * length_in_c(inner, kernel, target); });
  }
  return length;
}

/// Gives each buffer its place in the plan. Temporaries that are never live together share one.
void assign_storage(const Graph& graph, Plan& plan) {
  std::map<int, size_t> last_use;
  for (size_t at = 0; at < plan.kernels.size(); ++at) {
    for (const Buffer& buffer : plan.kernels[at].buffers) last_use[buffer.storage] = at;
  }
  struct Slot {
    Index bytes;
    size_t busy_until;
    std::vector<int> users;
  };
  std::vector<Slot> slots;
  std::map<int, int> positions;
  for (size_t at = 0; at < plan.kernels.size(); ++at) {
    for (Buffer& buffer : plan.kernels[at].buffers) {
      if (buffer.space == Space::shared) continue;
      const auto [position, added] = positions.try_emplace(buffer.storage, static_cast<int>(plan.storage.size()));
      const int name = std::exchange(buffer.storage, position->second);
      if (!added) continue;
      if (name < workspace_storage(graph, 0)) {
        plan.storage.push_back({Storage::Kind::argument, name});
      } else if (name == status_storage(graph)) {
        plan.storage.push_back({Storage::Kind::status});
        plan.faults = fault_messages(graph);
      } else {
        plan.storage.push_back({Storage::Kind::workspace});
        auto slot = std::ranges::find_if(slots, [&](const Slot& each) { return each.busy_until < at; });
        if (slot == slots.end()) slot = slots.insert(slot, Slot{});
        slot->bytes = max(slot->bytes, buffer.size * bytes_of(buffer.dtype));
        slot->busy_until = last_use[name];
        slot->users.push_back(buffer.storage);
      }
    }
  }
  constexpr int alignment = 256;
  for (const Slot& slot : slots) {
    for (const int user : slot.users) plan.storage[user].offset = plan.workspace_bytes;
    plan.workspace_bytes = plan.workspace_bytes + ceil_div(slot.bytes, alignment) * alignment;
  }
}

}  // namespace

Kernel lower_kernel(const Prepared& prepared, const KernelSchedule& schedule, const std::vector<bool>& in_memory,
                    const Target& target, size_t most_operations) {
  check_legal(prepared, schedule, in_memory, target);
  Kernel kernel = build_kernel(prepared, schedule, in_memory, target, most_operations);
  if (target.is_gpu() && kernel.block.extent().bounds().low > INT32_MAX)
    fail("its grid has {} blocks, and the limit is {}", to_string(kernel.block.extent()), INT32_MAX);
  for (const auto pass : passes) pass(kernel, {schedule, target});
  if (!target.is_gpu() && length_in_c(kernel.body, kernel, target) > static_cast<double>(most_operations))
    fail("its code is too long for a C compiler");
  return kernel;
}

Kernel lower_as_layouts_allow(const Prepared& prepared, KernelSchedule schedule, const std::vector<bool>& in_memory,
                              const Target& target) {
  constexpr size_t most_operations = 1'000'000;
  try {
    return lower_kernel(prepared, schedule, in_memory, target, most_operations);
  } catch (const UnfitForCopyEngine&) {
    schedule.tma = false;
    return lower_kernel(prepared, schedule, in_memory, target, most_operations);
  }
}

Plan lower(const Graph& graph, const Schedule& schedule, const Target& target) {
  const Prepared prepared = prepare(graph, schedule.rewrites);
  Plan plan{graph.name, target, graph.arguments, graph.symbols, graph.assumptions};
  std::vector<bool> in_memory = prepared.present();

  for (const KernelSchedule& each : schedule.kernels) {
    try {
      Kernel kernel = lower_as_layouts_allow(prepared, each, in_memory, target);
      kernel.name = fmt::format("{}_{}_{}", graph.name, each.leader.tensor, plan.kernels.size());
      if (kernel.block.extent() != 0) plan.kernels.push_back(std::move(kernel));
    } catch (const Error& reason) {
      fail("the schedule of kernel {} does not fit {}: {}", each.leader.tensor, graph.name, reason.what());
    }
    for (const TensorId id : written_by(prepared, each)) in_memory[id] = true;
  }
  for (TensorId id = 0; id < prepared.graph.size(); ++id) {
    if (prepared.facts[id].must_be_stored && !in_memory[id])
      fail("the schedule does not fit {}: no kernel writes {}", graph.name, prepared.graph[id].name);
  }
  assign_storage(prepared.graph, plan);
  return plan;
}

}  // namespace ricci
