#pragma once
#include "lower/lanes.h"
#include "search/model/features.h"

namespace ricci {

/// A GPU's latencies in cycles, and the sizes in which its memory moves.
namespace timing {
constexpr double issue = 1.3;  ///< Between two instructions of one warp.
constexpr double arithmetic = 4;
constexpr double branch = 12;
constexpr double barrier = 40;
constexpr double shared = 30;  ///< And the first-level cache.
constexpr double cache = 280;  ///< The second-level one.
constexpr double memory = 750;
constexpr int sector_bytes = 32;
constexpr int line_bytes = 128;
}  // namespace timing

struct Instruction {
  Work work;
  double latency;
};

[[nodiscard]] Instruction instruction_for(Op op, DType result, DType operand);

/// How many turns of the load and store unit one access takes.
[[nodiscard]] double passes_for(const LaneValues& addresses, int bytes, Space space);

}  // namespace ricci
