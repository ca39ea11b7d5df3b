#include "index/index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "index/analysis.h"
#include "index/guard.h"

namespace ricci {
namespace {

using std::int64_t;

/// Values of `i`, `j`, `k`, `N` and `s`.
using Point = std::array<int64_t, 5>;

const Index size = Index::symbol("N", {1, 3});
const std::array leaves{Index::variable("i", 12), Index::variable("j", 4), Index::variable("k", size), size,
                        Index::symbol("s", {-2, 1})};

const std::vector<Point>& all_points() {
  static const std::vector<Point> points = [] {
    std::vector<Point> all;
    for (int64_t code = 0; code < 12 * 4 * 3 * 3 * 4; ++code) {
      const Point point{code % 12, code / 12 % 4, code / 48 % 3, 1 + code / 144 % 3, code / 432 - 2};
      if (point[2] < point[3]) all.push_back(point);
    }
    return all;
  }();
  return points;
}

int64_t value_at(const Index& index, const Point& point) {
  return evaluate(index, [&](const Atom& leaf) { return point.at(std::string_view("ijkNs").find(leaf.name)); });
}

/// A simplified index, beside the values of the expression as it was written.
struct Sample {
  Index index;
  std::vector<int64_t> values = {};
  std::string text = {};
};

class Sampler {
 public:
  explicit Sampler(unsigned seed) : random_(seed) {}

  Sample expression(int depth) {
    if (depth == 0) return below(5) == 0 ? constant() : leaf(leaves[below(10) % 8 % 5]);
    const Sample left = expression(depth - 1);
    const Sample right = below(3) == 0 ? expression(below(depth)) : constant();
    switch (below(10)) {
      case 0: return joined("-", left, right, std::minus(), std::minus());
      case 1:
      case 2: return joined("*", left, right, std::multiplies(), std::multiplies());
      case 3:
      case 4: return joined("/", left, right, std::divides(), floor_div);
      case 5: return joined("%", left, right, std::modulus(), floor_mod);
      case 6: return below(2) == 0 ? extreme<true>(left, right) : extreme<false>(left, right);
      default: return joined("+", left, expression(depth - 1), std::plus(), std::plus());
    }
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  Sample constant() {
    constexpr std::array constants{2, 2, 3, 4, 4, 6, 8, 12, 16, 24, 1, 0, -1, -2, -4, 5};
    return leaf(constants[below(constants.size())]);
  }

  static Sample leaf(const Index& index) {
    Sample sample{index, {}, to_string(index)};
    for (const Point& point : all_points()) sample.values.push_back(value_at(index, point));
    return sample;
  }

  static Sample joined(const std::string& mark, const Sample& left, const Sample& right, auto on_indices,
                       auto on_values) {
    Sample sample{on_indices(left.index, right.index), left.values,
                  "(" + left.text + " " + mark + " " + right.text + ")"};
    std::ranges::transform(left.values, right.values, sample.values.begin(), on_values);
    return sample;
  }

  template <bool least>
  static Sample extreme(const Sample& left, const Sample& right) {
    const auto choose = [](const auto& a, const auto& b) {
      using std::max;
      using std::min;
      return least ? min(a, b) : max(a, b);
    };
    return joined(least ? "min" : "max", left, right, choose, choose);
  }

  std::mt19937 random_;
};

/// Checks `holds(sample, point, value)` for seeded random expressions at every point.
void for_all(const auto& property_of) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    const Sample sample = Sampler(seed).expression(2 + static_cast<int>(seed % 4));
    const auto holds = property_of(sample.index);
    for (size_t at = 0; at < all_points().size(); ++at) {
      ASSERT_TRUE(holds(all_points()[at], sample.values[at]))
          << sample.text << " => " << to_string(sample.index) << " at " << testing::PrintToString(all_points()[at]);
    }
  }
}

TEST(Index, SimplificationKeepsEveryValue) {
  for_all([](const Index& index) {
    return [&, joined = join_digits(index)](const Point& point, int64_t value) {
      return value_at(index, point) == value && value_at(joined, point) == value;
    };
  });
}

TEST(Index, BoundsAndDivisorsHold) {
  for_all([](const Index& index) {
    return [&, natural = is_never_negative(index)](const Point&, int64_t value) {
      return index.bounds().low <= value && value <= index.bounds().high && (!natural || value >= 0) &&
             (index.divisor() == 0 ? value : value % index.divisor()) == 0;
    };
  });
}

TEST(Index, EliminationBoundsEveryValue) {
  for (const std::string_view names : {"j", "k", "ijk", "kN"}) {
    const LeafFilter eliminated = [&](const Atom& leaf) { return names.contains(leaf.name); };
    for_all([&](const Index& index) {
      const Index low = lower_bound(index, eliminated).value_or(Interval{}.low);
      const Index high = upper_bound(index, eliminated).value_or(Interval{}.high);
      EXPECT_FALSE(mentions(low, eliminated) || mentions(high, eliminated));
      return [=](const Point& point, int64_t value) {
        return value_at(low, point) <= value && value <= value_at(high, point);
      };
    });
  }
}

TEST(Index, SubstitutionIsSimultaneous) {
  for_all([](const Index& index) {
    const Index moved = substitute(index, std::span(leaves).first(2), std::array{3 * leaves[1] + 2, leaves[0] / 3});
    return [=](const Point& at, int64_t) {
      return value_at(moved, at) == value_at(index, {3 * at[1] + 2, at[0] / 3, at[2], at[3], at[4]});
    };
  });
}

TEST(Guard, HoldsExactlyWhereAllItsRequirementsDo) {
  for_all([](const Index& index) {
    const Guard guard =
        Guard().require(2 * index + 7).require_within(index + 2, 4 * size).require(leaves[1] * 3 - index);
    return [=](const Point& at, int64_t value) {
      const bool wanted = value >= -2 && value + 2 < 4 * at[3] && value <= 3 * at[1];
      return wanted == std::ranges::all_of(guard.tests(), [&](const Index& test) { return value_at(test, at) >= 0; });
    };
  });
}

TEST(Guard, DropsWhatIsProvedOrImplied) {
  const Index tile = 4 * Index::variable("outer", 4) + Index::variable("inner", 4);
  EXPECT_TRUE(Guard().require_within(tile, 16).always_holds());
  EXPECT_TRUE(Guard().require_within(leaves[2], size).always_holds());
  EXPECT_TRUE(Guard().require(tile - 16).never_holds());
  EXPECT_EQ(to_string(Guard().require(leaves[0] - 1).require(2 * leaves[0] - 5)), "i - 3 >= 0");
}

TEST(Index, TilesSimplifyAway) {
  const Index tiled = 4 * leaves[0] + leaves[1];
  EXPECT_EQ(tiled / 4, leaves[0]);
  EXPECT_EQ(tiled % 4, leaves[1]);
  EXPECT_EQ(to_string(tiled / 8), "(i / 2)");
  const std::vector<Index> digits = split_digits(leaves[0], std::array<Index, 3>{2, 3, 2});
  EXPECT_EQ(join_digits(6 * digits[0] + 2 * digits[1] + digits[2]), leaves[0]);
}

TEST(Index, DivisionRoundsDownAndByZeroGivesZero) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(floor_mod(7, -2), -1);
  EXPECT_EQ(floor_div(5, 0), 0);
  EXPECT_EQ(floor_mod(5, 0), 0);
  EXPECT_EQ(floor_div(Interval{}.low, -1), Interval{}.low);
}

TEST(Index, AnUnboundedEndStaysUnbounded) {
  const Index natural = Index::symbol("n", {.low = 0});
  EXPECT_EQ((natural * 3 - 5).bounds().high, Interval{}.high);
  EXPECT_EQ((5 - natural).bounds().low, Interval{}.low);
  EXPECT_EQ((-Index::symbol("any") - 5).bounds().high, Interval{}.high);
  EXPECT_EQ((leaves[0] % natural).bounds().high, Interval{}.high);
  EXPECT_EQ((natural / 7).bounds().high, Interval{}.high);
}

}  // namespace
}  // namespace ricci
