#pragma once
#include "lower/lanes.h"
#include "search/features.h"

namespace ricci {

/// Latencies in cycles, and the sizes in which memory moves.
struct Timing {
  double issue;  ///< Between two instructions of one warp.
  double arithmetic;
  double branch;
  double barrier;
  double shared;  ///< And the first-level cache.
  double cache;   ///< The second-level one.
  double memory;
  int sector_bytes;
  int line_bytes;
};

[[nodiscard]] Timing timing_of(const Target& target);

struct Instruction {
  Work work;
  double latency;
};

[[nodiscard]] Instruction instruction_for(Op op, DType result, DType operand, const Target& target);

/// How many turns of the load and store unit one access takes.
[[nodiscard]] double passes_for(const LaneValues& addresses, int bytes, Space space);

}  // namespace ricci
