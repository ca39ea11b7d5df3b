#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "engine/compiled_kernel.h"
#include "runtime/queue.h"
#include "runtime/tensor_map.h"

namespace ricci {

/// Where the value of one of a kernel's parameters comes from.
struct Parameter {
  enum class Kind : std::uint8_t {
    tensor,     ///< The address of the argument at position `number`.
    value,      ///< The plain number at that position.
    workspace,  ///< The address `number` bytes into the workspace.
    status,     ///< The address of the status word.
  };
  Kind kind = Kind::tensor;
  std::int64_t number = 0;
};

/// A tensor map, which is made when the address is known.
struct MapParameter {
  Parameter tensor;
  MapLayout layout;
};

/// One launch, with every size known.
struct Step {
  SharedKernel kernel;
  std::int64_t grid = 0;
  int threads = 1;
  int cluster = 1;
  std::int64_t shared_bytes = 0;
  int tasks = 1;  ///< On a CPU, the parts into which the grid is cut for the thread pool.
  std::vector<Parameter> parameters = {};
  std::vector<std::int64_t> symbols = {};
  std::vector<MapParameter> maps = {};
};

/// The work of one call.
struct Steps {
  std::vector<Step> list;
  std::int64_t workspace_bytes = 0;
};

/// The memory that steps work on.
struct Addresses {
  std::span<void* const> arguments;
  std::byte* workspace = nullptr;
  std::int32_t* status = nullptr;
};

/// Loads the code now, which would otherwise be done at its first run.
void load_steps(const Steps& steps, const Queue& queue);

/// Runs a step on the CPU, or queues it on a GPU. One whose grid is empty does nothing.
void run_step(const Step& step, const Addresses& addresses, const Queue& queue);

/// Runs them all, with a workspace of their own unless one is given.
void run_steps(const Steps& steps, std::span<void* const> arguments, std::int32_t* status, const Queue& queue,
               void* workspace = nullptr);

}  // namespace ricci
