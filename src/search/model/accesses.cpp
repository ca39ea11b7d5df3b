#include "search/model/accesses.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "search/model/instructions.h"

namespace ricci {

const AccessKind& Accesses::kind_of(BufferId id, const Index& offset, int elements, bool is_store) {
  const Index part = offset.variable_part();
  const auto [known, added] = kinds_.try_emplace(mix(mix(mix(part.hash(), id), 2 * elements + is_store), visits_));
  AccessKind& kind = known->second;
  if (!added) return kind;
  const Buffer& buffer = kernel_.buffers[id];
  const int bytes = bytes_of(buffer.dtype);
  LaneValues addresses = variables_.in_first_warp(part);
  for (std::int64_t& address : addresses) address *= bytes;
  kind.passes = passes_for(addresses, elements * bytes, buffer.space);
  kind.latency = timing::shared;
  if (buffer.space != Space::global) return kind;

  kind.sectors = pieces_touched(addresses, timing::sector_bytes);
  Stream& stream = streams_.emplace_back(Stream{
      .buffer = id, .offset = variables_.fixed(part), .elements = elements, .share = share, .is_store = is_store});
  kind.stream = &stream;
  variables_.describe(stream);
  // A store that leaves part of a sector alone takes the cache several times as long.
  const double filled =
      1.0 * pieces_touched(addresses, elements * bytes) * elements * bytes / (kind.sectors * timing::sector_bytes);
  if (is_store) stream.cost = 1 + 4 * (1 - filled);

  double advance = variables_.open_loops() == 0 ? timing::line_bytes : 0;
  for (const auto& [coefficient, atom] : stream.offset.terms()) {
    if (variables_.changes(*atom)) advance += std::abs(static_cast<double>(coefficient)) * bytes;
  }
  kind.latency += std::min(1.0, advance / timing::sector_bytes) * miss_latency(buffer);
  return kind;
}

/// Once the first wave of blocks has run, a tensor that is much smaller than the kernel's largest is in the cache.
double Accesses::miss_latency(const Buffer& buffer) const {
  double largest = 0;
  for (const Buffer& other : kernel_.buffers) largest = std::max(largest, bytes_in(graph_, other));
  const double waves =
      static_cast<double>(typical(graph_, kernel_.block.extent())) * kernel_.threads() / (1024.0 * target_.cores);
  return timing::cache + (timing::memory - timing::cache) *
                             std::clamp(std::max(bytes_in(graph_, buffer) / largest, 1 / waves), 0.0, 1.0);
}

}  // namespace ricci
