#pragma once
#include <span>

#include "graph/sizes.h"
#include "lower/plan.h"
#include "simulate/memory.h"

namespace ricci::simulator {

/// Where the element 0 of a `Storage` lies.
struct Origin {
  Memory* memory;
  std::int64_t byte;
};

/// Runs all the blocks of a kernel. `origins` has an entry for each of `Plan::storage`.
void launch(const Kernel& kernel, const Plan& plan, const Sizes& sizes, std::span<const Origin> origins, Clock& clock);

}  // namespace ricci::simulator
