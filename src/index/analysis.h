#pragma once
#include <functional>

#include "index/index.h"

namespace ricci {

/// Picks out variables and symbols.
using LeafFilter = std::function<bool(const Atom&)>;

/// Replaces each of `variables` by the value in the same position, all at once.
[[nodiscard]] Index substitute(const Index& index, std::span<const Index> variables, std::span<const Index> values);
[[nodiscard]] Index substitute(const Index& index, const Index& variable, const Index& value);

[[nodiscard]] std::int64_t evaluate(const Index& index, const std::function<std::int64_t(const Atom&)>& value_of);

[[nodiscard]] bool mentions(const Atom& atom, const LeafFilter& filter);
[[nodiscard]] bool mentions(const Index& index, const LeafFilter& filter);
[[nodiscard]] bool mentions(const Index& index, const Index& variable);
void for_each_leaf(const Index& index, const std::function<void(const Atom&)>& visit);

/// A bound on `index` over all values of the `eliminated` leaves, in terms of the others.
/// Nothing, if there is no finite one.
[[nodiscard]] std::optional<Index> lower_bound(const Index& index, const LeafFilter& eliminated);
[[nodiscard]] std::optional<Index> upper_bound(const Index& index, const LeafFilter& eliminated);

/// False means unknown.
[[nodiscard]] bool is_never_negative(const Index& index);

/// Undoes the splitting of a number into digits: `6 * (e / 6) + e % 6` becomes `e`.
[[nodiscard]] Index join_digits(const Index& index);

/// The digits of `number` for the given extents, the last varying fastest. The first digit is unbounded.
[[nodiscard]] std::vector<Index> split_digits(const Index& number, std::span<const Index> extents);

}  // namespace ricci
