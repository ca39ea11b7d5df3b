#pragma once
#include <array>
#include <unordered_map>

#include "index/guard.h"

namespace ricci {

constexpr int warp_size = 32;
using LaneValues = std::array<std::int64_t, warp_size>;

/// Evaluates indices for the lanes of a block's first warp. What has not been defined is 0.
class Lanes {
 public:
  explicit Lanes(const Index& thread);

  void define(const Index& variable, const LaneValues& values) { values_[variable.atom()->hash] = values; }
  /// Gives a variable evenly spread values in `begin:end`, in an order of its own, so that the lanes are samples.
  void spread(const Index& variable, const Index& begin, const Index& end);
  [[nodiscard]] double share_passing(const Guard& guard) const;
  [[nodiscard]] LaneValues operator()(const Index& index) const;

 private:
  std::unordered_map<std::uint64_t, LaneValues> values_;
};

/// The passes that shared memory needs to give each lane `bytes` at its byte address.
[[nodiscard]] int shared_passes(const LaneValues& addresses, int bytes);

/// The number of aligned pieces of `granule` bytes that the addresses touch.
[[nodiscard]] int pieces_touched(const LaneValues& addresses, int granule);

}  // namespace ricci
