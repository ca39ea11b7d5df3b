#include "search/cpu/caches.h"

#include <algorithm>
#include <array>
#include <functional>

#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci::cpu {
namespace {

constexpr int line_bytes = 64;
constexpr double page_bytes = 4096;
constexpr double ways = 8;  // Fewer lines than this fit in one set.

/// A stream, as seen from some loop around it.
struct Sweep {
  Stream* stream;
  double bytes = 0;
  double room = 0;  // That it takes in a cache: lines that are a large power of two apart crowd into few sets.
  double run = 0;   // The bytes that the prefetcher can follow in one go.
  bool is_scattered = false;  // An inner loop touches more places than the prefetcher can follow.
};

class Caches {
 public:
  Caches(const Kernel& kernel, const std::vector<bool>& is_prefetched, const Target& target)
      : kernel_(kernel),
        is_prefetched_(is_prefetched),
        capacities_{static_cast<double>(target.l1_bytes), static_cast<double>(target.l2_bytes)} {}

  /// By buffer, and then by level.
  using Traffic = std::vector<std::array<double, 2>>;

  Traffic visit(Region& region, std::vector<Sweep>& sweeps) const {
    const size_t first = sweeps.size();
    for (Stream& stream : region.streams) measure(sweeps.emplace_back(&stream), true);
    Traffic each = once(std::span(sweeps).subspan(first));
    for (Region& inner : region.inner) {
      const Traffic more = visit(inner, sweeps);
      for (size_t buffer = 0; buffer < each.size(); ++buffer) {
        for (const int level : {0, 1}) each[buffer][level] += more[buffer][level];
      }
    }

    const std::span<Sweep> own = std::span(sweeps).subspan(first);
    const double room = room_of(own);
    for (Sweep& sweep : own) widen(sweep, region);
    const Traffic whole = once(own);
    for (const int level : {0, 1}) {
      const double kept = std::clamp((1.25 - room / capacities_[level]) / 0.6, 0.0, 1.0);
      for (size_t buffer = 0; buffer < each.size(); ++buffer) {
        const double afresh = each[buffer][level] * region.trips;
        each[buffer][level] = kept * std::min(whole[buffer][level], afresh) + (1 - kept) * afresh;
      }
    }
    return each;
  }

 private:
  void widen(Sweep& sweep, const Region& region) const {
    Stream& stream = *sweep.stream;
    bool moves = false;
    for_each_leaf(stream.offset, [&](const Atom& leaf) { moves = moves || leaf.hash == region.counter; });
    if (moves) stream.spans[region.counter] = region.trips;
    if (stream.is_gather) stream.repeats *= moves ? 1 : region.trips;
    if (moves || stream.is_gather) measure(sweep, false);
  }

  void measure(Sweep& sweep, bool is_first) const {
    constexpr double streams_followed = 16;
    const Stream& stream = *sweep.stream;
    const Buffer& buffer = kernel_.buffers[stream.buffer];
    const Pieces pieces = pieces_of(stream, stream.spans, bytes_of(buffer.dtype), line_bytes);
    const double count = pieces.count * stream.repeats;
    sweep.bytes = count * pieces.bytes;
    sweep.room = count * std::max(pieces.bytes, count >= ways ? std::min(pieces.alignment, page_bytes) : 0);
    sweep.is_scattered = sweep.is_scattered || pieces.count > streams_followed;
    if (is_first || !sweep.is_scattered) sweep.run = pieces.bytes;
    if (pieces.bytes >= page_bytes) sweep.run = std::max<double>(sweep.run, 4 * line_bytes);
  }

  /// Streams of one buffer mostly touch the same lines, but for gathers.
  [[nodiscard]] Traffic once(std::span<const Sweep> sweeps) const {
    Traffic traffic(kernel_.buffers.size());
    for (const Sweep& sweep : sweeps) {
      auto& [first, second] = traffic[sweep.stream->buffer];
      const double bytes = sweep.bytes * (sweep.stream->is_store ? 1.6 : 1);
      const double waited = 3 * line_bytes / sweep.run;  // At the start of each run.
      const double slowed = bytes * (1 + waited * (is_prefetched_[sweep.stream->buffer] ? 0.4 : 1));
      first = sweep.stream->is_gather ? first + bytes : std::max(first, bytes);
      second = sweep.stream->is_gather ? second + slowed : std::max(second, slowed);
    }
    return traffic;
  }

  [[nodiscard]] double room_of(std::span<const Sweep> sweeps) const {
    std::vector<double> rooms(kernel_.buffers.size());
    for (const Sweep& sweep : sweeps) rooms[sweep.stream->buffer] = std::max(rooms[sweep.stream->buffer], sweep.room);
    return std::ranges::fold_left(rooms, 0.0, std::plus());
  }

  const Kernel& kernel_;
  const std::vector<bool>& is_prefetched_;
  std::array<double, 2> capacities_;
};

}  // namespace

Misses misses_of(Region region, const std::vector<bool>& is_prefetched, const Kernel& kernel, const Graph& graph,
                 const Target& target) {
  constexpr double last_level_bytes = 24 << 20;
  std::vector<Sweep> sweeps;
  const Caches::Traffic traffic = Caches(kernel, is_prefetched, target).visit(region, sweeps);
  Misses misses;
  for (size_t id = 0; id < traffic.size(); ++id) {
    const Buffer& buffer = kernel.buffers[id];
    const double bytes = static_cast<double>(typical(graph, buffer.size)) * bytes_of(buffer.dtype);
    misses.first_level += traffic[id][0];
    const double missed = traffic[id][1] * std::clamp(bytes / last_level_bytes, 0.25, 1.0);
    misses.second_level += missed;
    misses.awaited += is_prefetched[id] ? 0 : missed;
  }
  return misses;
}

}  // namespace ricci::cpu
