#include "index/analysis.h"

#include <algorithm>

namespace ricci {
namespace {

using Kind = Atom::Kind;

/// Rebuilds a sum from what `replace` makes of each term's atom; null keeps the atom.
template <typename Replace>
Index map_atoms(const Index& index, const Replace& replace) {
  Index result = index.offset();
  for (const Term& term : index.terms()) {
    const std::optional<Index> replaced = replace(*term.atom);
    result = result + (replaced ? *replaced * term.coefficient : Index::sum({term}));
  }
  return result;
}

std::optional<Index> bound(const Index& index, const LeafFilter& eliminated, bool upper);

std::optional<Index> bound(const Atom& atom, const LeafFilter& eliminated, bool upper) {
  if (atom.kind == Kind::variable && upper) return bound(atom.left - 1, eliminated, true);
  const bool positive_divisor = atom.right.bounds().low > 0 && !mentions(atom.right, eliminated);
  if (atom.kind == Kind::remainder && upper && positive_divisor) return atom.right - 1;
  const bool monotone = atom.kind == Kind::min || atom.kind == Kind::max ||
                        (atom.kind == Kind::quotient && positive_divisor) ||
                        (atom.kind == Kind::product && atom.left.bounds().low >= 0 && atom.right.bounds().low >= 0);
  if (monotone) {
    const auto left = bound(atom.left, eliminated, upper);
    const auto right = bound(atom.right, eliminated, upper);
    if (left && right) return combine(atom.kind, *left, *right);
  }
  const std::int64_t end = upper ? atom.bounds.high : atom.bounds.low;
  if (end == Interval{}.low || end == Interval{}.high) return std::nullopt;
  return end;
}

std::optional<Index> bound(const Index& index, const LeafFilter& eliminated, bool upper) {
  Index result = index.offset();
  for (const Term& term : index.terms()) {
    if (!mentions(*term.atom, eliminated)) {
      result = result + Index::sum({term});
      continue;
    }
    const auto end = bound(*term.atom, eliminated, upper == (term.coefficient > 0));
    if (!end) return std::nullopt;
    result = result + *end * term.coefficient;
  }
  return result;
}

}  // namespace

Index substitute(const Index& index, std::span<const Index> variables, std::span<const Index> values) {
  return map_atoms(index, [&](const Atom& atom) -> std::optional<Index> {
    if (!atom.is_leaf())
      return combine(atom.kind, substitute(atom.left, variables, values), substitute(atom.right, variables, values));
    for (size_t at = 0; at < variables.size(); ++at) {
      if (variables[at].terms().front().atom->hash == atom.hash) return values[at];
    }
    return std::nullopt;
  });
}

Index substitute(const Index& index, const Index& variable, const Index& value) {
  return substitute(index, std::span(&variable, 1), std::span(&value, 1));
}

std::int64_t evaluate(const Index& index, const std::function<std::int64_t(const Atom&)>& value_of) {
  auto total = static_cast<std::uint64_t>(index.offset());  // Unsigned, so that it wraps.
  for (const auto& [coefficient, atom] : index.terms()) {
    const std::int64_t value =
        atom->is_leaf() ? value_of(*atom)
                        : evaluate(atom->kind, evaluate(atom->left, value_of), evaluate(atom->right, value_of));
    total += static_cast<std::uint64_t>(coefficient) * static_cast<std::uint64_t>(value);
  }
  return static_cast<std::int64_t>(total);
}

bool mentions(const Atom& atom, const LeafFilter& filter) {
  return atom.is_leaf() ? filter(atom) : mentions(atom.left, filter) || mentions(atom.right, filter);
}

bool mentions(const Index& index, const LeafFilter& filter) {
  return std::ranges::any_of(index.terms(), [&](const Term& term) { return mentions(*term.atom, filter); });
}

bool mentions(const Index& index, const Index& variable) {
  return mentions(index,
                  LeafFilter([wanted = variable.atom()->hash](const Atom& leaf) { return leaf.hash == wanted; }));
}

void for_each_leaf(const Index& index, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : index.terms()) {
    if (term.atom->is_leaf()) {
      visit(*term.atom);
    } else {
      for_each_leaf(term.atom->left, visit);
      for_each_leaf(term.atom->right, visit);
    }
  }
}

std::optional<Index> lower_bound(const Index& index, const LeafFilter& eliminated) {
  return bound(index, eliminated, false);
}

std::optional<Index> upper_bound(const Index& index, const LeafFilter& eliminated) {
  return bound(index, eliminated, true);
}

bool is_never_negative(const Index& index) {
  if (index.bounds().low >= 0) return true;
  // Intervals forget that a variable stays below a symbolic extent.
  const LeafFilter has_symbolic_extent = [](const Atom& leaf) {
    return leaf.kind == Kind::variable && !leaf.left.constant();
  };
  if (!mentions(index, has_symbolic_extent)) return false;
  const auto least = lower_bound(index, has_symbolic_extent);
  return least && least->bounds().low >= 0;
}

Index join_digits(const Index& index) {
  const auto is_remainder = [](const Term& term) { return term.atom->kind == Kind::remainder; };
  if (index.terms().size() < 2 || std::ranges::none_of(index.terms(), is_remainder)) return index;
  const Index joined = map_atoms(index, [](const Atom& atom) -> std::optional<Index> {
    if (atom.kind != Kind::remainder || atom.right.bounds().low <= 0) return std::nullopt;
    return atom.left - atom.left / atom.right * atom.right;
  });
  const auto compounds = [](const Index& sum) {
    return std::ranges::count_if(sum.terms(), [](const Term& term) { return !term.atom->is_leaf(); });
  };
  const bool shows_alignment = joined.variable_part().divisor() > index.variable_part().divisor();
  return compounds(joined) < compounds(index) || shows_alignment ? joined : index;
}

std::vector<Index> split_digits(const Index& number, std::span<const Index> extents) {
  std::vector<Index> digits(extents.size());
  Index rest = number;
  for (size_t at = extents.size(); at-- > 0;) {
    digits[at] = at == 0 ? rest : rest % extents[at];
    rest = rest / extents[at];
  }
  return digits;
}

}  // namespace ricci
