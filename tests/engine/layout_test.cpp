#include "engine/layout.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "base/dtype.h"
#include "engine/key_cache.h"

namespace ricci {
namespace {

Spec random_layout(std::mt19937_64& random) {
  Spec spec{.dtype = random() % 2 == 0 ? DType::uint8 : DType::float32};
  for (auto rank = random() % 4; rank > 0; --rank) {
    spec.shape.push_back(static_cast<std::int64_t>(random() % 5));
    spec.strides.push_back(static_cast<std::int64_t>(random() % 25) - 12);
  }
  return spec;
}

std::multiset<std::int64_t> bytes_in(const Spec& spec, std::int64_t start) {
  std::multiset<std::int64_t> bytes;
  for (std::int64_t element = 0; element < element_count(spec); ++element) {
    std::int64_t offset = 0;
    std::int64_t rest = element;
    for (std::size_t axis = 0; axis < spec.shape.size(); rest /= spec.shape[axis++])
      offset += rest % spec.shape[axis] * spec.strides[axis];
    for (int byte = 0; byte < bytes_of(spec.dtype); ++byte) bytes.insert(start + offset * bytes_of(spec.dtype) + byte);
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const Spec first = random_layout(random);
    const Spec second = random_layout(random);
    const std::int64_t distance = static_cast<std::int64_t>(random() % 81) - 40;
    const auto own = bytes_in(first, 0);
    const bool shares = std::ranges::any_of(bytes_in(second, distance), [&](auto byte) { return own.contains(byte); });
    ASSERT_EQ(overlap(first, second, distance), shares) << to_string(first) << to_string(second) << distance;
    ASSERT_EQ(overlaps_itself(first), std::ranges::adjacent_find(own) != own.end()) << to_string(first);
  }
}

TEST(Overlap, HalvesOfALargeTensorAreApart) {
  const Spec half{{1 << 24, 64}, DType::float32, {128, 1}};
  EXPECT_FALSE(overlap(half, half, 64 * 4));
  EXPECT_TRUE(overlap(half, half, 63 * 4));
}

TEST(KeyCache, DropsTheEntryUsedLongestAgo) {
  KeyCache<int> cache(2);
  const std::vector<std::int64_t> one{1};
  const std::vector<std::int64_t> two{1, 0};
  const std::vector<std::int64_t> three{};
  cache.insert(one, std::make_shared<int>(1));
  cache.insert(two, std::make_shared<int>(2));
  EXPECT_EQ(*cache.find(one), 1);
  cache.insert(three, std::make_shared<int>(3));
  EXPECT_EQ(cache.find(two), nullptr);
  cache.insert(one, std::make_shared<int>(4));
  EXPECT_EQ(*cache.find(one), 4);
  EXPECT_EQ(*cache.find(three), 3);
}

}  // namespace
}  // namespace ricci
