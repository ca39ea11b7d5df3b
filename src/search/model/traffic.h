#pragma once
#include <deque>
#include <set>
#include <unordered_map>

#include "base/target.h"
#include "graph/graph.h"
#include "search/model/features.h"

namespace ricci {

/// How many values each index variable takes in some part of the grid's work. One, unless it is here.
using Spans = std::unordered_map<std::uint64_t, double>;

/// The accesses of one block to global memory that differ only by constants.
struct Stream {
  BufferId buffer;
  Index offset;  ///< With its symbols at their typical values, and no constant.
  std::set<std::int64_t> constants = {};
  int elements = 1;
  Spans spans = {};      ///< In one block.
  double repeats = 1;    ///< Steps of the loops around it that it does not depend on.
  double requested = 0;  ///< Bytes in the sectors that one warp asks for, in all.
  double share = 1;      ///< Of the blocks that run it.
  double cost = 1;       ///< Of each of its bytes to the second-level cache, beside a plain load's.
  bool is_store = false;
  bool is_gather = false;
  Spans ranges = {};            ///< Of its variables that come from data.
  bool bypasses_cache = false;  ///< The first-level one.
};

/// The contiguous stretches that a stream touches.
struct Pieces {
  double count;
  double bytes;      ///< In the sectors of each.
  double alignment;  ///< The largest power of two that divides the distances between them.
};
[[nodiscard]] Pieces pieces_of(const Stream& stream, const Spans& spans, int element_bytes, int sector_bytes);

/// The bytes in the distinct sectors that a stream touches.
[[nodiscard]] double footprint(const Stream& stream, const Spans& spans, int element_bytes, int sector_bytes);

[[nodiscard]] double bytes_in(const Graph& graph, const Buffer& buffer);

/// Sets the bytes that a GPU kernel moves at each level. `grid` has the digits of the block's number, the slowest
/// first.
void add_traffic(const Kernel& kernel, const Graph& graph, const Target& target, const std::deque<Stream>& streams,
                 std::span<const Index> grid, Features& features);

}  // namespace ricci
