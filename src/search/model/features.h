#pragma once
#include "base/target.h"
#include "graph/graph.h"
#include "lower/kernel.h"

namespace ricci {

/// What a typical thread executes, in instructions.
struct Work {
  double issued = 0;   ///< Of every kind.
  double logic = 0;    ///< Integer operations, comparisons and selections, which run at half rate.
  double special = 0;  ///< On the special-function unit.
  double doubles = 0;
  double matrix = 0;  ///< Multiply-adds on tensor cores, in the whole warp.
  double shared = 0;  ///< Passes of its warp over shared memory or a shuffle.
  double cached = 0;  ///< Passes of its warp over the first-level cache.
  double barriers = 0;

  void add(const Work& more, double times);
};

/// Finer counts, which only the learned model uses. Most are for a typical thread of a GPU.
struct Events {
  double loads = 0;  ///< From global memory.
  double gathers = 0;
  double load_passes = 0;
  double bytes_per_load = 0;
  double stores = 0;
  double store_passes = 0;
  double merges = 0;  ///< Stores that are atomic.
  double shared_accesses = 0;
  double copies = 0;
  double boxes = 0;  ///< That the copy engine brings.
  double shuffles = 0;
  double guards = 0;
  double branches = 0;
  double steps = 0;  ///< Of all loops, once they are unrolled.
  double cluster_barriers = 0;
  double products = 0;  ///< Waits for a warp group's tensor cores.
  double product_columns = 0;
  double steps_ahead = 0;  ///< Of the deepest pipeline.
  double addresses = 0;    ///< In use at once.

  /// Of the inner loop that issues the most.
  double hot_statements = 0;
  double hot_trips = 0;
  double hot_loads = 0;

  double stored_share = 0;  ///< Of the bytes that a block moves.
  double cached_bytes = 0;  ///< That a block reads through the first-level cache.
  double scattered = 0;     ///< How far main memory is read in short pieces.
};

/// All that the cost model knows about a kernel, counted from its statements.
struct Features {
  double blocks = 0;
  int threads = 0;
  int producer_threads = 0;
  int body_registers = 0;
  int cluster_size = 1;
  int min_blocks = 0;
  int registers_at_launch = 255;
  double shared_bytes = 0;
  double registers = 0;   ///< An estimate for one thread, if nothing caps it.
  double statements = 0;  ///< With loops unrolled as the back-end compiler will.
  Work work;
  double longest = 0;       ///< Instructions of the busiest warp.
  double latency = 0;       ///< Cycles that one warp would take with the machine to itself.
  double stalls = 0;        ///< Those in which its whole block waits for memory.
  double imbalance = 0;     ///< How much longer than the typical block the longest runs, as a share.
  double block_bytes = 0;   ///< That one block moves between the first-level cache and the second.
  double memory_bytes = 0;  ///< That the whole grid moves to and from main memory.
  Events events;
};

[[nodiscard]] Features features_of(const Kernel& kernel, const Graph& graph, const Target& target);

/// Such a store hardly ever runs.
[[nodiscard]] bool reports_fault(const Store& store, const Kernel& kernel);

/// The most registers that the kernel's values take at once.
[[nodiscard]] int live_registers(const Kernel& kernel);

}  // namespace ricci
