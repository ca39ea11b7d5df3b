#include "engine/routine.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "index/analysis.h"

namespace ricci {
namespace {

double work_of(const Block& block, std::span<const Symbol> symbols) {
  const auto typical_value = [&](const Atom& leaf) {
    const auto symbol = std::ranges::find(symbols, leaf.hash, [](const Symbol& s) { return s.symbol.atom()->hash; });
    return symbol == symbols.end() ? 0 : symbol->typical;
  };
  double work = 0;
  for (const Statement& statement : block) {
    if (const auto* loop = statement.as<For>()) {
      const std::int64_t trips = std::max<std::int64_t>(1, evaluate(loop->end - loop->begin, typical_value));
      work += static_cast<double>(trips) * work_of(loop->body, symbols);
    } else if (const auto* branch = statement.as<If>()) {
      work += std::max(work_of(branch->then_block, symbols), work_of(branch->else_block, symbols));
    } else {
      work += 1;
    }
  }
  return work;
}

/// Several tasks for each thread let one that is held up give its share away.
int task_count(std::int64_t grid, double block_work) {
  constexpr int tasks_per_thread = 8;
  if (thread_count() == 1 || grid < least_shared_grid(block_work)) return 1;
  return static_cast<int>(std::min<std::int64_t>(grid, tasks_per_thread * thread_count()));
}

Parameter parameter_for(const Buffer& buffer, const Storage& storage, const Sizes& sizes) {
  switch (storage.kind) {
    case Storage::Kind::workspace: return {Parameter::Kind::workspace, sizes(storage.offset)};
    case Storage::Kind::status: return {Parameter::Kind::status};
    case Storage::Kind::argument: break;
  }
  return {buffer.space == Space::parameter ? Parameter::Kind::value : Parameter::Kind::tensor, storage.argument};
}

MapLayout layout_of(const TensorMap& map, DType type, const Sizes& sizes) {
  MapLayout layout{static_cast<unsigned>(map.shape.size()), bytes_of(type), map.swizzle};
  const TensorMap turned = for_driver(map, type);
  std::ranges::transform(turned.shape, layout.shape.begin(), std::cref(sizes));
  std::ranges::transform(turned.strides, layout.strides.begin(), std::cref(sizes));
  std::ranges::copy(turned.box, layout.box.begin());
  return layout;
}

}  // namespace

TensorMap for_driver(const TensorMap& map, DType type) {
  TensorMap turned{map.buffer, {}, {}, {map.box.rbegin(), map.box.rend()}, map.swizzle};
  for (size_t axis = map.shape.size(); axis-- > 0;) {
    turned.shape.push_back(max(map.shape[axis], 0));
    if (axis + 1 == map.shape.size()) continue;
    // An axis of one element may have any stride, but the driver checks it.
    const Index is_long = min(max(map.shape[axis] - 1, 0), 1);
    turned.strides.push_back(16 + is_long * (map.strides[axis] * bytes_of(type) - 16));
  }
  return turned;
}

Steps Routine::steps_for(const Sizes& sizes) const {
  Steps steps{.workspace_bytes = sizes(outline.workspace_bytes)};
  for (std::size_t at = 0; at < kernels.size(); ++at) {
    const Kernel& kernel = outline.kernels[at];
    Step step{.kernel = kernels[at],
              .grid = std::max<std::int64_t>(0, sizes(kernel.block.extent())),
              .threads = kernel.launched_threads(),
              .cluster = kernel.cluster_size,
              .shared_bytes = kernel.shared_bytes};
    if (!outline.target.is_gpu()) {
      step.tasks = task_count(step.grid, block_work[at]);
    } else if (step.grid > std::numeric_limits<std::int32_t>::max()) {
      fail("{} needs {} blocks, which is more than a GPU can launch", kernel.name, step.grid);
    }
    for (const Buffer& buffer : kernel.buffers)
      if (buffer.space != Space::shared)
        step.parameters.push_back(parameter_for(buffer, outline.storage[buffer.storage], sizes));
    for (const Index& symbol : kernel.symbols) step.symbols.push_back(sizes(symbol));
    for (const TensorMap& map : kernel.tensor_maps) {
      const Buffer& buffer = kernel.buffers[map.buffer];
      step.maps.push_back(
          {parameter_for(buffer, outline.storage[buffer.storage], sizes), layout_of(map, buffer.dtype, sizes)});
    }
    steps.list.push_back(std::move(step));
  }
  return steps;
}

Draft::Draft(Plan plan) {
  std::vector<Kernel> kernels = std::exchange(plan.kernels, {});
  for (Kernel& kernel : kernels) {
    routine.block_work.push_back(work_of(kernel.body, plan.symbols));
    plan.kernels.push_back(std::move(kernel));
    sources.push_back({plan.kernels[0].name, emit(plan)});
    kernel = std::move(plan.kernels[0]);
    plan.kernels.clear();
    kernel.body = Block();
    kernel.producer = Block();
    kernel.registers = std::vector<DType>();
  }
  plan.kernels = std::move(kernels);
  routine.outline = std::move(plan);
  routine.kernels.resize(sources.size());
}

std::int64_t least_shared_grid(double block_work) {
  constexpr double least_work_to_share = 30'000;
  return 2 + static_cast<std::int64_t>(least_work_to_share / (block_work + 1));
}

Routine compile_routine(Plan plan) {
  Draft draft(std::move(plan));
  parallel_for(draft.sources.size(), [&](std::size_t at) {
    draft.routine.kernels[at] = obtain_kernel(draft.sources[at], draft.routine.outline.target);
  });
  return std::move(draft.routine);
}

Sizes typical_sizes(std::span<const Symbol> symbols) {
  std::vector<std::int64_t> values;
  for (const Symbol& symbol : symbols) values.push_back(symbol.typical);
  return {symbols, {}, values};
}

}  // namespace ricci
