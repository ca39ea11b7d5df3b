#pragma once
#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "base/hash.h"

namespace ricci::random_tests {

/// The same choices with any standard library.
class Dice {
 public:
  Dice(std::uint64_t seed, std::uint64_t stream) : engine(mix(seed, stream)) {}

  int below(std::size_t count) { return static_cast<int>(engine() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(items.size())];
  }
  template <typename Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }
  template <typename Item>
  std::vector<Item> shuffled(std::vector<Item> items) {
    for (std::size_t count = items.size(); count > 1; --count) std::swap(items[count - 1], items[below(count)]);
    return items;
  }

  int awkward_size() {
    if (one_in(40)) return 0;
    return pick({1,  2,  3,  3,  4,  4,  5,  7,  8,   8,   12,  13,  15,  16,   16,   17,  24,
                 31, 32, 32, 33, 63, 64, 65, 96, 127, 128, 129, 256, 257, 1000, 1024, 2047});
  }

  std::mt19937_64 engine;
};

}  // namespace ricci::random_tests
