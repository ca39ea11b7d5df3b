#include "engine/steps.h"

#include <memory>

#include "base/parallel.h"
#include "engine/inline_array.h"
#include "runtime/host_range.h"

namespace ricci {
namespace {

constexpr std::size_t usual_parameters = 32;
constexpr std::size_t usual_maps = 6;

void* address_of(const Parameter& parameter, const Addresses& addresses) {
  switch (parameter.kind) {
    case Parameter::Kind::workspace: return addresses.workspace + parameter.number;
    case Parameter::Kind::status: return addresses.status;
    default: return addresses.arguments[parameter.number];
  }
}

/// This thread's stand-in for a block's shared memory.
void* scratch_space(std::size_t bytes) {
  thread_local std::vector<std::byte> space;
  if (space.size() < bytes + scratch_alignment) space.resize(bytes + scratch_alignment);
  void* start = space.data();
  std::size_t room = space.size();
  return std::align(scratch_alignment, bytes, start, room);
}

void run_on_cpu(const Step& step, void* const* buffers) {
  const CpuEntry entry = step.kernel->entry();
  const auto run_blocks = [&](std::int64_t begin, std::int64_t end) {
    entry(buffers, step.symbols.data(), step.shared_bytes == 0 ? nullptr : scratch_space(step.shared_bytes), begin,
          end);
  };
  if (step.tasks == 1) {
    run_blocks(0, step.grid);
    return;
  }
  const auto run_task = [&step, &run_blocks](std::size_t number) {
    const auto task = static_cast<std::int64_t>(number);
    run_blocks(step.grid * task / step.tasks, step.grid * (task + 1) / step.tasks);
  };
  parallel_for(step.tasks, run_task);
}

void run_on_gpu(const Step& step, std::span<void*> buffers, const Addresses& addresses, const Queue& queue) {
  InlineArray<void*, usual_parameters> parameters(buffers.size() + step.symbols.size() + step.maps.size());
  std::size_t count = 0;
  for (; count < buffers.size(); ++count)
    parameters[count] =
        step.parameters[count].kind == Parameter::Kind::value ? buffers[count] : static_cast<void*>(&buffers[count]);
  for (const std::int64_t& symbol : step.symbols) parameters[count++] = const_cast<std::int64_t*>(&symbol);
  InlineArray<CUtensorMap, usual_maps> maps(step.maps.size());
  for (std::size_t at = 0; at < maps.size(); ++at) {
    maps[at] = tensor_map(step.maps[at].layout, address_of(step.maps[at].tensor, addresses));
    parameters[count++] = &maps[at];
  }
  const LaunchShape shape{.grid = {static_cast<unsigned>(step.grid), 1, 1},
                          .block = {static_cast<unsigned>(step.threads), 1, 1},
                          .shared_bytes = static_cast<unsigned>(step.shared_bytes)};
  step.kernel->note_launch(queue.stream());
  launch(step.kernel->function(*queue.gpu(), step.shared_bytes, step.cluster), shape, parameters.data(),
         queue.stream());
}

}  // namespace

void load_steps(const Steps& steps, const Queue& queue) {
  for (const Step& step : steps.list) {
    if (queue.gpu()) {
      step.kernel->function(*queue.gpu(), step.shared_bytes, step.cluster);
    } else {
      step.kernel->entry();
    }
  }
}

void run_step(const Step& step, const Addresses& addresses, const Queue& queue) {
  if (step.grid == 0) return;
  const HostRange range(HostLayer::launch, step.kernel->name().c_str());
  InlineArray<void*, usual_parameters> buffers(step.parameters.size());
  for (std::size_t at = 0; at < buffers.size(); ++at) buffers[at] = address_of(step.parameters[at], addresses);
  if (queue.gpu()) {
    run_on_gpu(step, buffers, addresses, queue);
  } else {
    run_on_cpu(step, buffers.data());
  }
}

void run_steps(const Steps& steps, std::span<void* const> arguments, std::int32_t* status, const Queue& queue,
               void* workspace) {
  const QueueMemory own(queue, workspace ? 0 : steps.workspace_bytes);
  const Addresses addresses{arguments, workspace ? static_cast<std::byte*>(workspace) : own.data(), status};
  for (const Step& step : steps.list) run_step(step, addresses, queue);
}

}  // namespace ricci
