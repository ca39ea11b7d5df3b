#include "index/guard.h"

#include <algorithm>

#include "index/analysis.h"

namespace ricci {

Guard& Guard::require(const Index& test) {
  if (never_holds() || is_never_negative(test)) return *this;
  if (test.bounds().high < 0) {
    tests_ = {Index(-1)};
    return *this;
  }
  // In lowest terms, the elements of an aligned vector all have the same test.
  const std::int64_t common = test.variable_part().divisor();
  const Index lowest = common > 1 ? test / common : test;
  const auto key = [](const Index& index) { return index.variable_part().hash(); };
  const auto place = std::ranges::lower_bound(tests_, key(lowest), {}, key);
  if (place == tests_.end() || key(*place) != key(lowest))
    tests_.insert(place, lowest);
  else if (lowest.offset() < place->offset())
    *place = lowest;
  return *this;
}

Guard& Guard::require_within(const Index& index, const Index& extent) {
  require(index);
  return index.bounds().high < extent.bounds().low ? *this : require(extent - 1 - index);
}

Guard& Guard::require(const Guard& other) {
  for (const Index& test : other.tests_) require(test);
  return *this;
}

bool StepRange::require(const Index& test, const Index& counter) {
  const auto term =
      std::ranges::find(test.terms(), counter.atom()->hash, [](const Term& each) { return each.atom->hash; });
  if (term == test.terms().end()) return false;
  const Index rest = test - counter * term->coefficient;
  if (mentions(rest, counter)) return false;
  if (term->coefficient > 0)
    begin = max(begin, -(rest / term->coefficient));
  else
    end = min(end, rest / -term->coefficient + 1);
  return true;
}

std::string to_string(const Guard& guard) {
  std::string text;
  for (const Index& test : guard.tests()) text += (text.empty() ? "" : " && ") + to_string(test) + " >= 0";
  return text.empty() ? "true" : text;
}

}  // namespace ricci
