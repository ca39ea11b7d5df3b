#include "simulate/simulate.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "base/error.h"
#include "simulate/launch.h"

namespace ricci {
namespace {

using simulator::Memory;
using simulator::Origin;

/// The memory from a tensor's lowest element to its highest.
Origin wrap(const DLTensor& tensor, const Argument& argument, std::deque<Memory>& memories) {
  const int size = bytes_of(argument.dtype);
  std::byte* const first = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  std::int64_t below = 0;
  std::int64_t above = size;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    const std::int64_t reach = (tensor.shape[axis] - 1) * stride_of(tensor, axis) * size;
    (reach < 0 ? below : above) += std::abs(reach);
  }
  if (std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) below = above = 0;
  return {&memories.emplace_back(std::span(first - below, below + above), argument.result ? size : 0, true), below};
}

int narrowest_in_workspace(const Plan& plan) {
  int bytes = 8;
  for (const Kernel& kernel : plan.kernels) {
    for (const Buffer& buffer : kernel.buffers) {
      if (buffer.space == Space::global && plan.storage[buffer.storage].kind == Storage::Kind::workspace) {
        bytes = std::min(bytes, bytes_of(buffer.dtype));
      }
    }
  }
  return bytes;
}

void check_arguments(const Kernel& kernel, const Plan& plan) {
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.space == Space::shared || plan.storage[buffer.storage].kind != Storage::Kind::argument) continue;
    const Argument& argument = plan.arguments[plan.storage[buffer.storage].argument];
    if (buffer.written && !argument.result) fail("kernel {} writes the input {}", kernel.name, argument.name);
    if (buffer.space == Space::global && buffer.alignment > std::max(argument.alignment, bytes_of(argument.dtype))) {
      fail("kernel {} takes {} to be aligned to {} bytes, not {}", kernel.name, argument.name, buffer.alignment,
           argument.alignment);
    }
  }
}

}  // namespace

std::optional<std::string> simulate(const Plan& plan, std::span<const DLTensor> arguments) {
  if (arguments.size() != plan.arguments.size()) {
    fail("{} takes {} tensors, not {}", plan.name, plan.arguments.size(), arguments.size());
  }
  const Sizes sizes(plan.symbols, plan.assumptions, arguments);
  std::vector<std::byte> workspace_bytes(sizes(plan.workspace_bytes), simulator::junk);
  Memory workspace(workspace_bytes, narrowest_in_workspace(plan), false);
  std::int32_t status = 0;
  Memory status_memory(std::as_writable_bytes(std::span(&status, 1)), sizeof status, true);

  std::deque<Memory> memories;
  std::vector<Origin> origins;
  for (const auto& [kind, argument, offset] : plan.storage) {
    if (kind == Storage::Kind::argument) {
      origins.push_back(wrap(arguments[argument], plan.arguments[argument], memories));
    } else {
      origins.push_back(kind == Storage::Kind::status ? Origin{&status_memory, 0} : Origin{&workspace, sizes(offset)});
    }
  }

  simulator::Clock clock;
  for (const Kernel& kernel : plan.kernels) {
    check_arguments(kernel, plan);
    simulator::launch(kernel, plan, sizes, origins, clock);
  }
  return status == 0 ? std::nullopt : std::optional(plan.faults.at(status - 1));
}

}  // namespace ricci
