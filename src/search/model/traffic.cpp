#include "search/model/traffic.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "graph/rewrite/stages.h"
#include "search/model/instructions.h"

namespace ricci {
namespace {

struct Run {
  double stride;
  double count;
};

/// Describes sorted numbers as nested arithmetic progressions, as well as that can be done.
void add_progressions(std::vector<std::int64_t> numbers, std::vector<Run>& runs) {
  while (numbers.size() > 1) {
    const std::int64_t stride = numbers[1] - numbers[0];
    size_t count = 2;
    while (count < numbers.size() && numbers[count] - numbers[count - 1] == stride) ++count;
    runs.push_back({static_cast<double>(stride), static_cast<double>(count)});
    const size_t rows = (numbers.size() + count / 2) / count;
    for (size_t row = 0; row < rows; ++row) numbers[row] = numbers[std::min(row * count, numbers.size() - 1)];
    numbers.resize(rows);
  }
}

double span_of(const Atom& atom, const Spans& spans) {
  if (atom.is_leaf()) return spans.contains(atom.hash) ? spans.at(atom.hash) : 1;
  double span = 1;
  for (const Term& term : atom.left.terms())
    span += std::abs(static_cast<double>(term.coefficient)) * (span_of(*term.atom, spans) - 1);
  if (atom.kind == Atom::Kind::quotient && atom.right.constant())
    span = std::ceil(span / static_cast<double>(atom.right.offset()));
  return std::min(span, static_cast<double>(atom.bounds.high) - static_cast<double>(atom.bounds.low) + 1);
}

/// The spans of a stream's variables in so many consecutive blocks.
Spans spans_in_wave(const Graph& graph, const Stream& stream, std::span<const Index> grid, double blocks) {
  Spans spans = stream.spans;
  spans.insert_range(stream.ranges);
  double stride = 1;
  for (const Index& digit : std::views::reverse(grid)) {
    const auto extent = static_cast<double>(typical(graph, digit.extent()));
    spans[digit.atom()->hash] = std::clamp(blocks / std::exchange(stride, stride * extent), 1.0, extent);
  }
  return spans;
}

/// The bytes of one buffer that the whole grid asks for.
struct Demand {
  double by_blocks = 0;  // If no two blocks shared any.
  double by_waves = 0;   // If only those that run together did.
  double scattered = 0;  // How far it comes in short pieces, which main memory is slower to give out.
  double gathered_from = 0;
};

}  // namespace

double bytes_in(const Graph& graph, const Buffer& buffer) {
  return static_cast<double>(typical(graph, buffer.size)) * bytes_of(buffer.dtype);
}

void add_traffic(const Kernel& kernel, const Graph& graph, const Target& target, const std::deque<Stream>& streams,
                 std::span<const Index> grid, Features& features) {
  const double warps = std::ceil(static_cast<double>(kernel.threads()) / target.lanes);
  const double wave = std::min(features.blocks, std::max(1.0, 1024.0 / kernel.threads()) * target.cores);
  std::vector<Demand> demands(kernel.buffers.size());
  double gathered = 0;
  for (const Stream& stream : streams) {
    const Buffer& buffer = kernel.buffers[stream.buffer];
    const auto touched = [&](const Spans& spans, int granule) {
      return footprint(stream, spans, bytes_of(buffer.dtype), granule) * stream.share;
    };
    const double requested = stream.requested * warps;
    const double distinct =
        stream.is_gather ? requested : std::min(requested, touched(stream.spans, timing::sector_bytes));
    const bool stays = distinct * wave / target.cores < static_cast<double>(target.l1_bytes) / 2;
    const bool is_cached = !stream.is_store && !stream.bypasses_cache;
    features.block_bytes +=
        stream.cost * (is_cached ? std::min(requested, distinct * (stays ? 1 : stream.repeats)) : requested);

    if (stream.is_store) features.events.stored_share += stream.cost * requested;
    if (is_cached) features.events.cached_bytes += distinct;

    Demand& demand = demands[stream.buffer];
    const Spans in_wave = spans_in_wave(graph, stream, grid, wave);
    demand.by_blocks += distinct * features.blocks;
    if (stream.is_gather) {
      demand.gathered_from =
          std::clamp(touched(in_wave, timing::line_bytes), demand.gathered_from, bytes_in(graph, buffer));
      gathered += requested * features.blocks * stream.cost;
    } else {
      demand.by_waves += std::min(distinct * wave, touched(in_wave, 2 * timing::sector_bytes)) * features.blocks / wave;
      demand.scattered = std::max(demand.scattered,
                                  1 - distinct / std::max(touched(stream.spans, 4 * timing::line_bytes), distinct + 1));
    }
  }

  const auto cache = static_cast<double>(target.l2_bytes);
  double range = 1;
  for (size_t id = 0; id < demands.size(); ++id) {
    const double size = bytes_in(graph, kernel.buffers[id]);
    const double once = std::min(size, demands[id].by_blocks);
    const double missing = std::clamp(2 * size / cache - 1, 0.0, 1.0);
    features.memory_bytes +=
        once * (1 + 0.15 * demands[id].scattered) + 0.5 * missing * std::max(demands[id].by_waves - once, 0.0);
    range += demands[id].gathered_from;
    features.events.scattered += once * demands[id].scattered;
  }
  features.events.scattered /= features.memory_bytes + 1;
  features.events.stored_share /= features.block_bytes + 1;
  // Gathers hit in the cache as often as what they range over fits. Each half of it keeps its own copy.
  features.memory_bytes += gathered * std::max(0.0, 1 - 0.6 * cache / range);
}

Pieces pieces_of(const Stream& stream, const Spans& spans, int element_bytes, int sector_bytes) {
  std::vector<Run> runs;
  add_progressions({std::from_range, stream.constants}, runs);
  for (const auto& [coefficient, atom] : stream.offset.terms())
    runs.push_back({std::abs(static_cast<double>(coefficient)), span_of(*atom, spans)});
  std::ranges::sort(runs, {}, &Run::stride);

  const double sector = static_cast<double>(sector_bytes) / element_bytes;
  double dense = stream.elements;
  double pieces = 1;
  Run last{0, 1};
  std::int64_t apart = 0;
  for (const Run& run : runs) {
    if (run.count <= 1) continue;
    if (last.stride == 0 && run.stride <= std::max(dense, sector)) {
      dense += run.stride * (run.count - 1);
    } else if (run.stride < last.stride * last.count &&
               std::fmod(run.stride, last.stride) == 0) {  // Windows that overlap.
      last.count += run.stride / last.stride * (run.count - 1);
    } else {
      pieces *= std::exchange(last, run).count;
      apart |= static_cast<std::int64_t>(run.stride) * element_bytes;
    }
  }
  const bool is_aligned = std::fmod(static_cast<double>(stream.offset.divisor()), std::min(sector, dense)) == 0 ||
                          std::fmod(dense, sector) == 0;
  return {pieces * last.count, (std::ceil(dense / sector) + (is_aligned ? 0 : 0.5)) * sector_bytes,
          static_cast<double>(apart & -apart)};
}

double footprint(const Stream& stream, const Spans& spans, int element_bytes, int sector_bytes) {
  const Pieces pieces = pieces_of(stream, spans, element_bytes, sector_bytes);
  return pieces.count * pieces.bytes;
}

}  // namespace ricci
