#pragma once
#include <span>
#include <vector>

#include "base/target.h"
#include "lower/kernel.h"
#include "lower/lanes.h"

namespace ricci::cpu {

/// What some code asks of a core, in instructions of each kind.
struct Demand {
  double multiplies = 0;  ///< With fused multiply-adds.
  double vectors = 0;     ///< Any other arithmetic, and permutations.
  double scalars = 0;     ///< On indices.
  double loads = 0;
  double stores = 0;
  double stalls = 0;  ///< Cycles of the divider, or of calls and atomics.

  void add(const Demand& more, double times = 1);
  [[nodiscard]] double instructions() const { return multiplies + vectors + scalars + loads + stores; }
  /// The cycles that the busiest unit needs for its arithmetic, and for its accesses.
  [[nodiscard]] double arithmetic_cycles(const Target& target) const;
  [[nodiscard]] double access_cycles() const;
};

/// One statement of a loop's body.
struct Step {
  const Statement* statement;
  Demand demand;
  double latency = 0;
  double nested = 0;  ///< Cycles in the blocks that it holds.
};

[[nodiscard]] int vector_registers(const Target& target);

[[nodiscard]] Step step_for(const Statement& statement, const Compute& compute, const Kernel& kernel,
                            const Target& target);

/// How the lanes of an access lie.
struct Access {
  std::span<const std::int64_t> offsets;
  int elements;
  bool is_aligned;
  bool is_masked;
  bool is_indirect;
};
/// What a masked access costs on top, where masks take vector registers.
[[nodiscard]] Demand demand_of_mask(const Target& target, bool is_store);
[[nodiscard]] Demand demand_of_load(const Access& access);
[[nodiscard]] Demand demand_of_store(const Access& access);

/// The cycles that one more run of a body takes, out of order, with `ready` as scratch space for every register.
[[nodiscard]] double cycles_of_repeating(std::span<const Step> body, std::vector<double>& ready, const Target& target);

}  // namespace ricci::cpu
