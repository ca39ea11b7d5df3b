#pragma once
#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"

namespace ricci {

/// The integers from `low` to `high`, both included. An end at the limit of int64 is unbounded.
struct Interval {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();
};

struct Atom;

struct Term {
  std::int64_t coefficient;
  std::shared_ptr<const Atom> atom;
};

/// An immutable integer expression in normal form: a constant plus multiples of distinct atoms.
/// Every operation simplifies, with what it knows of its operands' bounds and divisors.
class Index {
 public:
  Index(std::int64_t constant = 0) : offset_(constant) {}  // NOLINT(google-explicit-constructor)

  /// A variable that runs over `0:extent`. Variables with one name and one range are the same.
  static Index variable(std::string name, const Index& extent);
  /// A variable of which only bounds are known, such as a size that is given at call time.
  static Index symbol(std::string name, Interval bounds = {});
  /// The terms may repeat atoms and come in any order.
  static Index sum(std::vector<Term> terms, std::int64_t offset = 0);

  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] std::span<const Term> terms() const { return linear_ ? linear_->terms : std::span<const Term>(); }
  [[nodiscard]] std::optional<std::int64_t> constant() const { return linear_ ? std::nullopt : std::optional(offset_); }
  /// All but the offset.
  [[nodiscard]] Index variable_part() const { return {0, linear_}; }
  [[nodiscard]] Interval bounds() const;
  /// The largest number known to divide every value; 0 for the constant 0.
  [[nodiscard]] std::int64_t divisor() const;
  [[nodiscard]] std::uint64_t hash() const { return mix(linear_ ? linear_->hash : 0, offset_); }

  /// The atom, if this is one atom and nothing more.
  [[nodiscard]] const Atom* atom() const {
    const bool alone = offset_ == 0 && terms().size() == 1 && terms().front().coefficient == 1;
    return alone ? terms().front().atom.get() : nullptr;
  }
  /// The name and extent of a variable.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const Index& extent() const;

  bool operator==(const Index& other) const { return hash() == other.hash(); }
  friend Index operator+(const Index& left, const Index& right);

 private:
  struct Linear {
    std::vector<Term> terms;  // Sorted by their atoms' hashes.
    Interval bounds{0, 0};
    std::int64_t divisor = 0;
    std::uint64_t hash = 0;
  };

  Index(std::int64_t offset, std::shared_ptr<const Linear> linear) : offset_(offset), linear_(std::move(linear)) {}

  std::int64_t offset_;
  std::shared_ptr<const Linear> linear_;  // Shared by indices that differ by a constant.
};

/// What a sum cannot look into.
struct Atom {
  enum class Kind : std::uint8_t { variable, symbol, quotient, remainder, min, max, product };
  Kind kind;
  std::string name;  ///< Of a variable or symbol.
  Index left;        ///< A variable's extent, or the first operand.
  Index right;
  Interval bounds;
  std::uint64_t hash;

  [[nodiscard]] bool is_leaf() const { return kind == Kind::variable || kind == Kind::symbol; }
};

[[nodiscard]] Index operator-(const Index& operand);
[[nodiscard]] Index operator-(const Index& left, const Index& right);
[[nodiscard]] Index operator*(const Index& left, const Index& right);
/// Division rounds down and the remainder has the divisor's sign. By zero, both are 0.
[[nodiscard]] Index operator/(const Index& left, const Index& right);
[[nodiscard]] Index operator%(const Index& left, const Index& right);
[[nodiscard]] Index min(const Index& left, const Index& right);
[[nodiscard]] Index max(const Index& left, const Index& right);
[[nodiscard]] Index ceil_div(const Index& left, const Index& right);
[[nodiscard]] Index product(std::span<const Index> factors);
[[nodiscard]] Index dot(std::span<const Index> left, std::span<const Index> right);

/// Applies the operation of a compound atom.
[[nodiscard]] Index combine(Atom::Kind kind, const Index& left, const Index& right);

[[nodiscard]] std::int64_t floor_div(std::int64_t left, std::int64_t right);
[[nodiscard]] std::int64_t floor_mod(std::int64_t left, std::int64_t right);
[[nodiscard]] inline std::int64_t ceil_div(std::int64_t left, std::int64_t right) { return -floor_div(-left, right); }

/// The operation of a compound atom, on numbers. A product wraps.
[[nodiscard]] inline std::int64_t evaluate(Atom::Kind kind, std::int64_t left, std::int64_t right) {
  switch (kind) {
    case Atom::Kind::quotient: return floor_div(left, right);
    case Atom::Kind::remainder: return floor_mod(left, right);
    case Atom::Kind::min: return std::min(left, right);
    case Atom::Kind::max: return std::max(left, right);
    default: return static_cast<std::int64_t>(static_cast<std::uint64_t>(left) * static_cast<std::uint64_t>(right));
  }
}

[[nodiscard]] std::uint64_t hash_of(std::span<const Index> indices);

/// In the notation of the language.
[[nodiscard]] std::string to_string(const Index& index);

}  // namespace ricci
