#pragma once
#include <vector>

#include "search/model/traffic.h"

namespace ricci::cpu {

/// A loop, or one digit of the grid, and the accesses directly inside it.
struct Region {
  std::uint64_t counter = 0;  ///< The hash of its atom.
  double trips = 1;
  std::vector<Stream> streams = {};
  std::vector<Region> inner = {};
};

struct Misses {
  double first_level = 0;   ///< Bytes.
  double second_level = 0;  ///< In bytes of a steady stream from main memory that would take as long.
  double awaited = 0;       ///< Those of them that no hint asks for in time.
};

/// A loop keeps its data in a cache if what one step touches fits there.
[[nodiscard]] Misses misses_of(Region region, const std::vector<bool>& is_prefetched, const Kernel& kernel,
                               const Graph& graph, const Target& target);

}  // namespace ricci::cpu
