#include "lower/lanes.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"

namespace ricci {
namespace {

/// The most distinct addresses that fall on one bank, and the number of distinct addresses.
std::pair<int, int> crowding(std::span<const std::int64_t> addresses, int width) {
  std::array<int, warp_size> on_bank{};
  int distinct = 0;
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    const std::int64_t word = addresses[lane] / width;
    if (std::ranges::any_of(addresses.first(lane), [&](std::int64_t other) {
          return other - word * width >= 0 && other - word * width < width;
        }))
      continue;
    ++distinct;
    ++on_bank.at(word & (128 / width - 1));
  }
  return {std::ranges::max(on_bank), distinct};
}

}  // namespace

Lanes::Lanes(const Index& thread) {
  LaneValues numbers{};
  for (int lane = 0; lane < warp_size; ++lane) numbers.at(lane) = lane % thread.extent().offset();
  define(thread, numbers);
}

LaneValues Lanes::operator()(const Index& index) const {
  LaneValues total{};
  total.fill(index.offset());
  for (const auto& [coefficient, atom] : index.terms()) {
    LaneValues values{};
    if (!atom->is_leaf()) {
      std::ranges::transform((*this)(atom->left), (*this)(atom->right), values.begin(),
                             [kind = atom->kind](auto left, auto right) { return evaluate(kind, left, right); });
    } else if (const auto known = values_.find(atom->hash); known != values_.end()) {
      values = known->second;
    }
    for (size_t lane = 0; lane < total.size(); ++lane) total[lane] += coefficient * values[lane];
  }
  return total;
}

void Lanes::spread(const Index& variable, const Index& begin, const Index& end) {
  LaneValues values = (*this)(begin);
  const LaneValues ends = (*this)(end);
  const std::uint64_t seed = mix(variable.hash(), 0);
  for (size_t at = 0; at < values.size(); ++at) {
    const double place = (static_cast<double>((at * (seed >> 8U | 1U) + seed) % warp_size) + 0.5) / warp_size;
    values[at] +=
        static_cast<std::int64_t>(place * static_cast<double>(std::max<std::int64_t>(ends[at] - values[at], 0)));
  }
  define(variable, values);
}

double Lanes::share_passing(const Guard& guard) const {
  std::array<bool, warp_size> fails{};
  for (const Index& test : guard.tests()) {
    std::ranges::transform((*this)(test), fails, fails.begin(),
                           [](std::int64_t value, bool failed) { return failed || value < 0; });
  }
  return static_cast<double>(std::ranges::count(fails, false)) / warp_size;
}

int shared_passes(const LaneValues& addresses, int bytes) {
  const int width = std::max(bytes, 4);
  if (width == 4) return crowding(addresses, width).first;
  // A pass serves as many lanes as make 128 bytes, or twice as many if they come in equal pairs.
  const size_t group = 128 / width;
  int passes = 0;
  for (size_t first = 0; first < addresses.size(); first += 2 * group) {
    const auto both = std::span(addresses).subspan(first, 2 * group);
    const auto [worst, distinct] = crowding(both, width);
    const int apart = crowding(both.first(group), width).first + crowding(both.last(group), width).first;
    passes += std::cmp_less_equal(distinct, group) ? std::min(worst, apart) : apart;
  }
  return passes;
}

int pieces_touched(const LaneValues& addresses, int granule) {
  LaneValues pieces = addresses;
  for (std::int64_t& piece : pieces) piece = floor_div(piece, granule);
  std::ranges::sort(pieces);
  return static_cast<int>(pieces.size() - std::ranges::unique(pieces).size());
}

}  // namespace ricci
