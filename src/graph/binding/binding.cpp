#include "graph/binding/binding.h"

#include <algorithm>

#include "index/analysis.h"

namespace ricci {

std::string BoundDef::describe(const Range& range) const {
  return fmt::format("{}:{}", typical(range.low), typical(range.low + range.extent));
}

bool BoundDef::at_most(const Index& left, const Index& right) {
  const bool holds = typical(left) <= typical(right);
  const Index test = holds ? right - left : left - right - 1;
  if (!test.constant() && !is_never_negative(test) &&
      !std::ranges::contains(graph.assumptions, test, &Assumption::test)) {
    graph.assumptions.push_back({test, fmt::format("{} was compiled for sizes with {} {} {}", graph.name,
                                                   to_string(left), holds ? "<=" : ">", to_string(right))});
  }
  return holds;
}

bool BoundDef::proves(const Index& test) {
  if (is_never_negative(test)) return true;
  const auto least = lower_bound(test, is_variable);
  const LeafFilter is_foreign = [&](const Atom& leaf) {
    return std::ranges::none_of(graph.symbols, [&](const Symbol& own) { return own.symbol.atom()->hash == leaf.hash; });
  };
  return least && !mentions(*least, is_foreign) && typical(*least) >= 0 && at_most(0, *least);
}

}  // namespace ricci
