#include "index/index.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/hash.h"

namespace ricci {

namespace {

using Kind = Atom::Kind;
using std::int64_t;
__extension__ using Wide = __int128;
constexpr Interval everything{};

int64_t saturate(Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, everything.low, everything.high)); }

// Subscripts are computed as if in 64 bits, so their coefficients wrap.
int64_t wrap(Wide value) { return static_cast<int64_t>(value); }

Interval operator+(Interval a, Interval b) {
  const bool no_low = a.low == everything.low || b.low == everything.low;
  const bool no_high = a.high == everything.high || b.high == everything.high;
  return {no_low ? everything.low : saturate(Wide{a.low} + b.low),
          no_high ? everything.high : saturate(Wide{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  return {low <= -everything.high ? everything.low : saturate(low), saturate(high)};
}

Index make_atom(Kind kind, std::string name, const Index& left, const Index& right, Interval bounds) {
  std::uint64_t hash = mix(mix(static_cast<std::uint64_t>(kind), left.hash()), right.hash());
  if (!name.empty()) hash = mix(mix(mix(hash, hash_text(name)), bounds.low), bounds.high);
  return Index::sum({{1, std::make_shared<const Atom>(Atom{kind, std::move(name), left, right, bounds, hash})}});
}

Index make_compound(Kind kind, const Index& left, const Index& right, Interval bounds) {
  return bounds.low == bounds.high ? Index(bounds.low) : make_atom(kind, {}, left, right, bounds);
}

Index make_commutative(Kind kind, const Index& left, const Index& right, Interval bounds) {
  return left.hash() < right.hash() ? make_compound(kind, left, right, bounds)
                                    : make_compound(kind, right, left, bounds);
}

/// The points of an unrolled tile differ only by constants, so a thread keeps the sums that it made last.
template <typename Make>
Index recent(std::uint64_t key, const Make& make) {
  thread_local std::vector<std::pair<std::uint64_t, Index>> sums(512);
  auto& [known, sum] = sums[key % sums.size()];
  if (known != key) std::tie(sum, known) = std::pair(Index::sum(make()), key);
  return sum;
}

Index scaled(const Index& index, int64_t factor) {
  const int64_t offset = wrap(Wide{index.offset()} * factor);
  if (factor == 1 || index.constant()) return factor == 1 ? index : offset;
  return offset + recent(mix(mix(index.variable_part().hash(), factor), 1), [&] {
           std::vector<Term> terms(std::from_range, index.terms());
           for (Term& term : terms) term.coefficient = wrap(Wide{term.coefficient} * factor);
           return terms;
         });
}

/// `whole * divisor + rest`, with as much as possible in `whole`.
struct Parts {
  Index whole;
  Index rest;
};

Parts split_multiples(const Index& index, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const auto& [coefficient, atom] : index.terms()) {
    if (coefficient % divisor == 0)
      whole.push_back({coefficient / divisor, atom});
    else
      rest.push_back({coefficient, atom});
  }
  return {Index::sum(std::move(whole), floor_div(index.offset(), divisor)),
          Index::sum(std::move(rest), floor_mod(index.offset(), divisor))};
}

/// The largest factor `g` of `divisor` for which `index` is `g * whole + rest` with `rest` in `0:g`.
int64_t separating_factor(const Index& index, int64_t divisor) {
  int64_t best = 1;
  for (const Term& term : index.terms()) {
    const int64_t factor = std::gcd(term.coefficient, divisor);
    if (factor <= best) continue;
    const Interval rest = split_multiples(index, factor).rest.bounds();
    if (rest.low >= 0 && rest.high < factor) best = factor;
  }
  return best;
}

/// The constant right operand of `index`, if it is one atom of this kind; else 0.
int64_t constant_operand(const Index& index, Kind kind) {
  const Atom* atom = index.atom();
  return atom != nullptr && atom->kind == kind ? atom->right.constant().value_or(0) : 0;
}

Interval quotient_bounds(Interval bounds, int64_t divisor) {
  return {bounds.low == everything.low ? bounds.low : floor_div(bounds.low, divisor),
          bounds.high == everything.high ? bounds.high : floor_div(bounds.high, divisor)};
}

Index divide_by_positive(const Index& index, int64_t divisor) {
  const auto [whole, rest] = split_multiples(index, divisor);
  const Interval bounds = quotient_bounds(rest.bounds(), divisor);
  if (bounds.low == bounds.high) return whole + bounds.low;
  if (const int64_t factor = separating_factor(rest, divisor); factor > 1) {
    return whole + split_multiples(rest, factor).whole / (divisor / factor);
  }
  const Index inner = rest.variable_part();
  if (const int64_t first = constant_operand(inner, Kind::quotient);
      first > 0 && Wide{first} * divisor < everything.high) {
    return whole + (inner.atom()->left + rest.offset() * first) / (first * divisor);
  }
  if (const int64_t period = constant_operand(rest, Kind::remainder); period > 0 && period % divisor == 0) {
    return whole + rest.atom()->left / divisor % (period / divisor);
  }
  return whole + make_compound(Kind::quotient, rest, divisor, bounds);
}

Index remainder_by_positive(const Index& index, int64_t divisor) {
  const Index rest = split_multiples(index, divisor).rest;
  const Interval turns = quotient_bounds(rest.bounds(), divisor);
  if (turns.low == turns.high) return rest - turns.low * divisor;
  if (const int64_t factor = separating_factor(rest, divisor); factor > 1) {
    const auto [coarse, fine] = split_multiples(rest, factor);
    return coarse % (divisor / factor) * factor + fine;
  }
  if (const int64_t period = constant_operand(rest, Kind::remainder); period > 0 && period % divisor == 0) {
    return rest.atom()->left % divisor;
  }
  return make_compound(Kind::remainder, rest, divisor, {0, divisor - 1});
}

/// `max(min(a, c), min(b, c))` is `min(max(a, b), c)`, and likewise with the two exchanged.
std::optional<Index> join_clamps(Kind clamp, Kind join, const Index& left, const Index& right) {
  const Atom* a = left.atom();
  const Atom* b = right.atom();
  if (a == nullptr || b == nullptr || a->kind != clamp || b->kind != clamp) return std::nullopt;
  for (const auto& [limit, rest] : {std::tie(a->left, a->right), std::tie(a->right, a->left)}) {
    if (b->left == limit || b->right == limit)
      return combine(clamp, limit, combine(join, rest, b->left == limit ? b->right : b->left));
  }
  return std::nullopt;
}

std::string to_string(const Atom& atom) {
  const auto operand = [](const Index& index) {
    const bool bare = index.atom() != nullptr || index.constant().value_or(-1) >= 0;
    return bare ? to_string(index) : "(" + to_string(index) + ")";
  };
  switch (atom.kind) {
    case Kind::quotient: return fmt::format("({} / {})", operand(atom.left), operand(atom.right));
    case Kind::remainder: return fmt::format("({} % {})", operand(atom.left), operand(atom.right));
    case Kind::product: return fmt::format("({} * {})", operand(atom.left), operand(atom.right));
    case Kind::min: return fmt::format("min({}, {})", to_string(atom.left), to_string(atom.right));
    case Kind::max: return fmt::format("max({}, {})", to_string(atom.left), to_string(atom.right));
    default: return atom.name;
  }
}

}  // namespace

Index Index::variable(std::string name, const Index& extent) {
  const int64_t most = extent.bounds().high;
  return make_atom(Kind::variable, std::move(name), extent, 0,
                   {0, most == everything.high ? most : std::max<int64_t>(most, 1) - 1});
}

Index Index::symbol(std::string name, Interval bounds) {
  return make_atom(Kind::symbol, std::move(name), 0, 0, bounds);
}

Index Index::sum(std::vector<Term> terms, int64_t offset) {
  std::ranges::sort(terms, {}, [](const Term& term) { return term.atom->hash; });
  for (size_t at = 1; at < terms.size(); ++at) {
    if (terms[at].atom->hash != terms[at - 1].atom->hash) continue;
    terms[at].coefficient = wrap(Wide{terms[at].coefficient} + std::exchange(terms[at - 1].coefficient, 0));
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  Index index(offset);
  if (terms.empty()) return index;
  Linear linear{std::move(terms)};
  for (const auto& [coefficient, atom] : linear.terms) {
    linear.bounds = linear.bounds + atom->bounds * Interval{coefficient, coefficient};
    linear.divisor = std::gcd(linear.divisor, coefficient);
    linear.hash = mix(mix(linear.hash, atom->hash), coefficient);
  }
  index.linear_ = std::make_shared<const Linear>(std::move(linear));
  return index;
}

Interval Index::bounds() const {
  return linear_ ? linear_->bounds + Interval{offset_, offset_} : Interval{offset_, offset_};
}

int64_t Index::divisor() const { return std::gcd(offset_, linear_ ? linear_->divisor : 0); }

const std::string& Index::name() const { return terms().front().atom->name; }

const Index& Index::extent() const { return terms().front().atom->left; }

Index operator+(const Index& left, const Index& right) {
  const int64_t offset = wrap(Wide{left.offset_} + right.offset_);
  if (!left.linear_ || !right.linear_) return {offset, left.linear_ ? left.linear_ : right.linear_};
  Index sum = recent(mix(mix(left.linear_->hash, right.linear_->hash), 2), [&] {
    std::vector<Term> terms(std::from_range, left.terms());
    terms.append_range(right.terms());
    return terms;
  });
  sum.offset_ = offset;
  return sum;
}

Index operator-(const Index& operand) { return scaled(operand, -1); }

Index operator-(const Index& left, const Index& right) { return left + -right; }

Index operator*(const Index& left, const Index& right) {
  if (right.constant()) return scaled(left, right.offset());
  if (left.constant()) return scaled(right, left.offset());
  Index result = scaled(left, right.offset()) + scaled(right.variable_part(), left.offset());
  for (const Term& a : left.terms()) {
    for (const Term& b : right.terms()) {
      const Index both = make_commutative(Kind::product, Index::sum({{1, a.atom}}), Index::sum({{1, b.atom}}),
                                          a.atom->bounds * b.atom->bounds);
      result = result + scaled(scaled(both, a.coefficient), b.coefficient);
    }
  }
  return result;
}

Index operator/(const Index& left, const Index& right) {
  if (left.constant() && right.constant()) return floor_div(left.offset(), right.offset());
  if (right == 0 || left == 0) return 0;
  if (right.constant() && right.offset() > 0) return divide_by_positive(left, right.offset());
  if (right.constant() && right.offset() != everything.low) return divide_by_positive(-left, -right.offset());
  const bool natural = left.bounds().low >= 0 && right.bounds().low >= 0;
  return make_compound(Kind::quotient, left, right, natural ? Interval{0, left.bounds().high} : everything);
}

Index operator%(const Index& left, const Index& right) {
  if (left.constant() && right.constant()) return floor_mod(left.offset(), right.offset());
  if (right == 0 || left == 0) return 0;
  if (right.constant() && right.offset() > 0) return remainder_by_positive(left, right.offset());
  if (right.constant() && right.offset() != everything.low) return -remainder_by_positive(-left, -right.offset());
  const Interval divisor = right.bounds();
  const int64_t most = divisor.high == everything.high ? divisor.high : std::max<int64_t>(divisor.high, 1) - 1;
  return make_compound(Kind::remainder, left, right, divisor.low >= 0 ? Interval{0, most} : everything);
}

Index min(const Index& left, const Index& right) {
  if (const auto nested = join_clamps(Kind::max, Kind::min, left, right)) return *nested;
  const Interval gap = (left - right).bounds();
  if (gap.high <= 0) return left;
  if (gap.low >= 0) return right;
  const Interval a = left.bounds();
  const Interval b = right.bounds();
  return make_commutative(Kind::min, left, right, {std::min(a.low, b.low), std::min(a.high, b.high)});
}

Index max(const Index& left, const Index& right) {
  if (const auto nested = join_clamps(Kind::min, Kind::max, left, right)) return *nested;
  const Interval gap = (left - right).bounds();
  if (gap.low >= 0) return left;
  if (gap.high <= 0) return right;
  const Interval a = left.bounds();
  const Interval b = right.bounds();
  return make_commutative(Kind::max, left, right, {std::max(a.low, b.low), std::max(a.high, b.high)});
}

Index ceil_div(const Index& left, const Index& right) { return (left + right - 1) / right; }

Index product(std::span<const Index> factors) { return std::ranges::fold_left(factors, Index(1), std::multiplies()); }

Index dot(std::span<const Index> left, std::span<const Index> right) {
  Index sum = 0;
  for (size_t at = 0; at < left.size(); ++at) sum = sum + left[at] * right[at];
  return sum;
}

Index combine(Kind kind, const Index& left, const Index& right) {
  switch (kind) {
    case Kind::quotient: return left / right;
    case Kind::remainder: return left % right;
    case Kind::min: return min(left, right);
    case Kind::max: return max(left, right);
    default: return left * right;
  }
}

int64_t floor_div(int64_t left, int64_t right) {
  if (right == 0) return 0;
  if (right == -1) return wrap(-Wide{left});
  return (left / right) - static_cast<int64_t>(left % right != 0 && (left < 0) != (right < 0));
}

int64_t floor_mod(int64_t left, int64_t right) {
  return right == 0 ? 0 : wrap(left - (Wide{floor_div(left, right)} * right));
}

std::uint64_t hash_of(std::span<const Index> indices) {
  std::uint64_t hash = mix(indices.size(), 0);  // Keys are built on it, so it is never a small number.
  for (const Index& index : indices) hash = mix(hash, index.hash());
  return hash;
}

std::string to_string(const Index& index) {
  std::vector<std::pair<int64_t, std::string>> parts;
  for (const auto& [coefficient, atom] : index.terms()) parts.emplace_back(coefficient, to_string(*atom));
  std::ranges::sort(
      parts, [](const auto& a, const auto& b) { return std::tie(b.first, a.second) < std::tie(a.first, b.second); });
  if (index.offset() != 0 || parts.empty()) parts.emplace_back(index.offset(), "");
  std::string text;
  for (const auto& [coefficient, name] : parts) {
    const std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (coefficient < 0)
      text += text.empty() ? "-" : " - ";
    else if (!text.empty())
      text += " + ";
    if (name.empty())
      text += magnitude;
    else
      text += magnitude == "1" ? name : fmt::format("{} * {}", magnitude, name);
  }
  return text;
}

}  // namespace ricci
