#include "emit/indices.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "index/analysis.h"

namespace ricci::emitter {
namespace {

constexpr std::int64_t limit = (std::int64_t{1} << 31) - 1;

/// Holds the name of the latest variable that hid another. Names made before then are stale.
constexpr std::uint64_t era_key = 0;

bool fits(Interval bounds) { return bounds.low > -limit && bounds.high < limit; }

/// Whether the terms can be added in any order within 32 bits.
bool sums_in_32_bits(const Index& index) {
  double most = std::abs(static_cast<double>(index.offset()));
  for (const auto& [coefficient, atom] : index.terms()) {
    const double size = std::max({1.0, -static_cast<double>(atom->bounds.low), static_cast<double>(atom->bounds.high)});
    most += std::abs(static_cast<double>(coefficient)) * size;
  }
  return most < limit;
}

std::string number(std::int64_t value) {
  return fits({value, value}) ? std::to_string(value) : literal(Scalar::integer(value, DType::int64)).text;
}

/// `text + coefficient * factor`, as one would write it.
void add_term(std::string& text, std::int64_t coefficient, const std::string& factor) {
  const bool subtracts = coefficient < 0 && coefficient > -limit && !text.empty();
  if (!text.empty()) text += subtracts ? " - " : " + ";
  const std::string size = number(subtracts ? -coefficient : coefficient);
  if (factor.empty()) {
    text += size;
  } else {
    text += size == "1" ? factor : size + " * " + factor;
  }
}

Op operation_of(Atom::Kind kind) {
  switch (kind) {
    case Atom::Kind::quotient: return Op::divide;
    case Atom::Kind::remainder: return Op::modulo;
    case Atom::Kind::min: return Op::min;
    case Atom::Kind::max: return Op::max;
    default: return Op::multiply;
  }
}

/// Unsigned division needs no correction to round down, and by a power of two it is a shift.
Value combine(const Atom& atom, const Value& left, const Value& right) {
  const Op op = operation_of(atom.kind);
  if (op == Op::multiply) return {left.grouped() + " * " + right.grouped(), left.type};
  const bool natural = atom.left.bounds().low >= 0 && atom.right.bounds().low >= 0;
  if (op == Op::min || op == Op::max || !natural) return call(name_of(op), left.type, {left, right});
  const Type type = left.type.as_unsigned();
  const Value dividend = convert(left, type);
  if (atom.right.bounds().low == 0) return call(name_of(op), type, {dividend, convert(right, type)});
  const std::string divisor = atom.right.constant() ? number(atom.right.offset()) : convert(right, type).grouped();
  return {fmt::format("{} {} {}", dividend.grouped(), op == Op::divide ? '/' : '%', divisor), type};
}

}  // namespace

bool fits_32_bits(const Index& index) { return fits(index.bounds()); }

Type Indices::type_of(const Index& index, int lanes) const {
  if (!fits_32_bits(index)) return {DType::int64, lanes};
  return {lanes > 1 ? DType::int32 : narrowest_, lanes};
}

void Indices::define(const Index& leaf, const Value& value) {
  bind(leaf, out_.name(leaf.name(), convert(value, type_of(leaf, value.type.lanes))));
}

void Indices::bind(const Index& leaf, const Value& name) {
  if (out_.recall(leaf.atom()->hash) != nullptr) out_.remember(era_key, name);
  out_.remember(leaf.atom()->hash, name);
}

const Value& Indices::once(std::uint64_t key, const std::function<Value()>& make) {
  if (const Value* era = out_.recall(era_key)) key = mix(key, hash_text(era->text));
  const Value* known = out_.recall(key);
  return known != nullptr ? *known : out_.remember(key, make());
}

const Value& Indices::leaf(const Atom& atom) const {
  const Value* known = out_.recall(atom.hash);
  if (known == nullptr) fail("internal error: a kernel uses the index {} where it has no value", atom.name);
  return *known;
}

int Indices::lanes_of(const Index& index) const {
  int lanes = 1;
  for_each_leaf(index, [&](const Atom& atom) { lanes = std::max(lanes, leaf(atom).type.lanes); });
  return lanes;
}

Indices::Parts Indices::parts_of(const Index& index) const {
  std::vector<Term> varying;
  const LeafFilter is_vector = [this](const Atom& atom) { return leaf(atom).type.is_vector(); };
  for (const Term& term : index.terms()) {
    if (mentions(*term.atom, is_vector)) varying.push_back(term);
  }
  if (varying.empty()) return {index - index.offset(), 0};
  const Index vector = Index::sum(std::move(varying));
  return {index - index.offset() - vector, vector};
}

Value Indices::atom(const Term& term) {
  const Atom& atom = *term.atom;
  if (atom.is_leaf()) return leaf(atom);
  return once(atom.hash, [&] {
    const Index whole = Index::sum({{1, term.atom}});
    const Type result = type_of(whole, lanes_of(whole));
    const Type type = fits_32_bits(atom.left) && fits_32_bits(atom.right) ? result : result.of(DType::int64);
    const auto operand = [&](const Index& index) {
      // The helper is safe inside a minimum or maximum; see its definition for CUDA.
      const bool is_extreme = atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max;
      const bool is_negation =
          index.offset() == 0 && index.terms().size() == 1 && index.terms().front().coefficient == -1;
      return is_extreme && is_negation ? call("negate", type, {convert(value(-index), type)})
                                       : convert(value(index), type);
    };
    const Value left = operand(atom.left);
    return out_.name("i", convert(combine(atom, left, operand(atom.right)), result));
  });
}

Value Indices::sum(const Index& index) {
  // Outer variables come first, so that the compiler finds the part that a loop does not change.
  std::vector<std::pair<int, const Term*>> order;
  for (const Term& term : index.terms()) {
    int depth = 0;
    for_each_leaf(Index::sum({term}), [&](const Atom& atom) { depth = std::max(depth, out_.depth_of(atom.hash)); });
    order.emplace_back(depth, &term);
  }
  std::ranges::sort(order);

  const Type result = type_of(index, lanes_of(index));
  const Type type = sums_in_32_bits(index) ? result : result.of(DType::int64);
  std::string text;
  for (const auto& [depth, term] : order) add_term(text, term->coefficient, convert(atom(*term), type).grouped());
  return out_.name("i", convert({text, type}, result));
}

Value Indices::value(const Index& index) {
  if (index.constant()) return literal(Scalar::integer(index.offset(), type_of(index).element));
  const Index rest = index - index.offset();
  Value named = rest.atom() != nullptr ? atom(rest.terms().front()) : once(rest.hash(), [&] { return sum(rest); });
  if (index.offset() == 0) return named;
  if (!fits_32_bits(index) || !fits_32_bits(index.offset())) named = convert(named, named.type.of(DType::int64));
  add_term(named.text, index.offset(), "");
  return named;
}

Value Indices::test(const Index& index) {
  const auto [uniform, varying] = parts_of(index);
  if (varying == 0) {
    const bool rises = std::ranges::all_of(uniform.terms(), [](const Term& term) { return term.coefficient > 0; });
    if (rises) return {value(uniform).text + " >= " + number((uniform - index).offset()), {DType::boolean}};
    return {value(-uniform).text + " <= " + number(index.offset()), {DType::boolean}};
  }
  // Clamping the scalar side keeps the comparison as narrow as the vector side.
  const Interval range = varying.bounds();
  Index bound = varying - index;
  if (!fits_32_bits(bound) && fits(range)) bound = min(max(bound, range.low), range.high + 1);
  const Value vector = value(varying);
  const Type type = fits_32_bits(bound) ? vector.type : vector.type.of(DType::int64);
  return apply(Op::less_equal, DType::boolean, {convert(value(bound), type), convert(vector, type)});
}

Value Indices::test(const Guard& guard) {
  if (guard.always_holds() || guard.never_holds()) return {guard.always_holds() ? "1" : "0", {DType::boolean}};
  return once(guard.hash(), [&] {
    Value all = test(guard.tests().front());
    for (const Index& next : std::span(guard.tests()).subspan(1)) {
      all = apply(Op::logical_and, DType::boolean, {all, test(next)});
    }
    return out_.name("holds", all);
  });
}

}  // namespace ricci::emitter
