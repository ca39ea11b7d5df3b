#pragma once
#include <vector>

#include "engine/steps.h"
#include "graph/sizes.h"
#include "lower/plan.h"

namespace ricci {

/// A plan as the host runs it: its kernels' bodies have given way to compiled code.
struct Routine {
  Plan outline;
  std::vector<double> block_work;  ///< For each kernel, about how many statements one block runs.
  std::vector<SharedKernel> kernels;

  [[nodiscard]] Steps steps_for(const Sizes& sizes) const;
};

/// A routine whose kernels are yet to be compiled.
struct Draft {
  explicit Draft(Plan plan);

  Routine routine;
  std::vector<KernelSource> sources;
};

/// The fewest blocks of a CPU kernel that are worth waking other threads for.
[[nodiscard]] std::int64_t least_shared_grid(double block_work);

/// Compiles the kernels side by side, through the disk cache.
[[nodiscard]] Routine compile_routine(Plan plan);

/// With the contiguous axis first, and the strides of the others in bytes.
[[nodiscard]] TensorMap for_driver(const TensorMap& map, DType type);

[[nodiscard]] Sizes typical_sizes(std::span<const Symbol> symbols);

}  // namespace ricci
