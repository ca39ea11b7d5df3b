#pragma once
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/target.h"
#include "lower/kernel.h"
#include "simulate/memory.h"
#include "simulate/variables.h"

namespace ricci::simulator {

/// Positions in a cluster, in order.
using Threads = std::vector<int>;

/// The registers and indices of a cluster's threads, and the statements that touch nothing else.
class Cluster {
 protected:
  Cluster(const Kernel& kernel, const Target& target);

  void execute(const Constant& it);
  void execute(const Compute& it);
  void execute(const IndexValue& it);
  void execute(const Test& it);
  void execute(const Let& it);
  void execute(const LetFromValue& it);
  void execute(const Shuffle& it);

  [[nodiscard]] std::vector<Maybe>& values_of(Register value);
  /// The active threads for which a guard holds.
  [[nodiscard]] Threads passing(const Guard& guard);
  /// Those for which it may hold, and it or the index depends on an undefined value.
  [[nodiscard]] Threads in_doubt(const Guard& guard, const Index& index);
  /// Fails unless each run of `size` threads is active as a whole or not at all.
  void require_together(int size, std::string_view group);

  template <typename Action>
  void for_each(const Threads& threads, const Action& action) {
    for (const int thread : threads) action(thread_ = thread);
  }

  template <typename Formula>
  void assign(Register result, const Formula& formula) {
    std::vector<Maybe>& values = values_of(result);
    for (const int thread : active_) values[thread] = formula(thread);
  }

  /// The emitters choose an index's width by its bounds, so these must hold.
  template <typename Formula>
  void define(const Index& variable, const Formula& formula, Threads undefined = {}) {
    const Interval bounds = variable.bounds();
    Numbers values(threads_, bounds.low);
    for_each(active_, [&](int thread) {
      const std::int64_t value = values[thread] = formula(thread);
      if (value < bounds.low || value > bounds.high) {
        fail("{} is {}, outside {} to {}", variable.name(), value, bounds.low, bounds.high);
      }
    });
    variables_.define(variable, std::move(values), std::move(undefined));
  }

  const Kernel& kernel_;
  int block_threads_;
  int warp_threads_;
  int threads_;
  Variables variables_;
  std::vector<std::vector<Maybe>> registers_;
  Threads active_;
  int thread_ = 0;  ///< The one that an error is about.
};

}  // namespace ricci::simulator
