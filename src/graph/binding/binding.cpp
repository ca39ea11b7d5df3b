#include "graph/binding/binding.h"

#include <algorithm>

#include "index/analysis.h"

namespace ricci {
namespace {

const Symbol* find_symbol(const Graph& graph, const Atom& leaf) {
  const auto found = std::ranges::find(graph.symbols, leaf.hash, [](const Symbol& s) { return s.symbol.atom()->hash; });
  return found == graph.symbols.end() ? nullptr : &*found;
}

}  // namespace

std::int64_t Binding::typical(const Index& index) const {
  return evaluate(index, [&](const Atom& leaf) { return find_symbol(graph, leaf)->typical; });
}

std::string Binding::describe(const Range& range) const {
  return fmt::format("{}:{}", typical(range.low), typical(range.low + range.extent));
}

bool Binding::at_most(const Index& left, const Index& right) {
  const bool holds = typical(left) <= typical(right);
  const Index test = holds ? right - left : left - right - 1;
  if (!test.constant() && !is_never_negative(test) &&
      std::ranges::find(graph.assumptions, test, &Assumption::test) == graph.assumptions.end()) {
    graph.assumptions.push_back({test, fmt::format("{} was compiled for sizes with {} {} {}", graph.name,
                                                   to_string(left), holds ? "<=" : ">", to_string(right))});
  }
  return holds;
}

bool Binding::proves(const Index& test) {
  if (is_never_negative(test)) return true;
  const auto least = lower_bound(test, is_variable);
  const LeafFilter is_foreign = [&](const Atom& leaf) { return find_symbol(graph, leaf) == nullptr; };
  return least && !mentions(*least, is_foreign) && typical(*least) >= 0 && at_most(0, *least);
}

}  // namespace ricci
