#pragma once
#include "base/target.h"
#include "lower/kernel.h"
#include "schedule/schedule.h"

namespace ricci {

struct PassContext {
  const KernelSchedule& schedule;
  const Target& target;
};

/// Joins accesses to neighbouring elements into aligned vectors.
///
///     a = X[4 * t]
///     b = X[4 * t + 1]   =>   a, b, c, _ = X[4 * t]
///     c = X[4 * t + 2]
///
/// Where the elements' guards differ, the vector is used if all hold, and the single accesses otherwise.
/// GPUs only. Needs scalar accesses, and no barriers yet: it moves accesses within their block.
void widen_accesses(Kernel& kernel, const PassContext& context);

/// Turns a load whose only use is to be stored in shared memory into an asynchronous copy (sm_80 and later).
/// Needs widened accesses. Leaves the waiting to `insert_barriers` and `pipeline_loops`.
void copy_asynchronously(Kernel& kernel, const PassContext& context);

/// Loads up to four matrices with one instruction. Needs each `LoadMatrices` to have one result, and no barriers yet.
void join_matrix_loads(Kernel& kernel, const PassContext& context);

/// Moves the tensor copies, with the loops around them, to a producer thread. For each slot of a ring,
/// one signal tells the body that it is full, and another tells the producer that it is empty again.
/// Needs the loops' `Prefetch`, and leaves none in a kernel that has tensor maps. Sets the registers of both sides.
void split_off_producer(Kernel& kernel, const PassContext& context);

/// Gives each shared buffer its offset. Those that are never live together overlap.
/// Needs the producer and its signals. Sets `shared_bytes`, and throws if the target has fewer.
void allocate_shared(Kernel& kernel, const PassContext& context);

/// Puts a barrier between shared-memory accesses that may race, and waits for copies before they are read.
///
///     tile[t] = x[t]             tile[t] = x[t]
///                          =>    barrier
///     y[t] = tile[31 - t]        y[t] = tile[31 - t]
///
/// Needs the buffers' offsets. Leaves the rings of a prefetching loop to `pipeline_loops`.
void insert_barriers(Kernel& kernel, const PassContext& context);

/// Runs a loop's fills ahead of its body, with one barrier a step.
///
///     for k in 0:n:              for k in 0:depth - 1: fill(k)
///       fill(k)            =>    for k in 0:n:
///       use(k)                     await; barrier; fill(k + depth - 1); use(k)
///
/// A fill that goes through registers loads before `use`, and stores after it.
/// Needs the barriers within the fill and the body. Afterwards, no loop has a `Prefetch`.
void pipeline_loops(Kernel& kernel, const PassContext& context);

/// On a CPU, asks for the lines of large tensors early: by a twelfth of the first cache for each `depth` above 1.
/// Such a hint is a `Load` with no results, which touches nothing and may lie out of range.
///
///     for y in 0:n:              for y in 0:n:
///       use(X[w * y])      =>      hint(X[w * (y + 8)]); use(X[w * y])
void prefetch_lines(Kernel& kernel, const PassContext& context);

/// Hoists guards into tests that are the same for a whole block, so no barrier lands in divergent code.
///
///     for k in 0:4:                  for k in 0:3: use(k)
///       if 8 * k + t < 30: use(k) => for k in 3:4: if 8 * k + t < 30: use(k)
///
/// With `split_edges`, one more test chooses between the body and a copy of it without guards.
/// Needs loops without a `Prefetch`. Afterwards, a register may be defined in several copies of a block.
void peel_edges(Kernel& kernel, const PassContext& context);

/// On a CPU, joins accesses to neighbouring elements where the SIMD lanes lie apart, so that each lane moves 16 bytes
/// at once and a transposition takes the place of four gathers.
///
///     a = X[9 * lane]  ...  d = X[9 * lane + 3]   =>   a, b, c, d = X[9 * lane]
void join_lane_runs(Kernel& kernel, const PassContext& context);

}  // namespace ricci
