#include "search/traffic.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "index/analysis.h"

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

}  // namespace

Pieces pieces_of(const Stream& stream, const Spans& spans, int element_bytes, int sector_bytes) {
  std::vector<Run> runs;
  add_progressions({stream.constants.begin(), stream.constants.end()}, runs);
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
