#pragma once
#include <functional>

#include "emit/writer.h"
#include "index/guard.h"

namespace ricci::emitter {

/// Whether every value lies within int32, with room to negate it or add one.
[[nodiscard]] bool fits_32_bits(const Index& index);

/// Prints indices and guards. The part of each that is not constant gets a name, once in a scope,
/// so that the accesses of an unrolled tile differ only in their immediate offsets.
class Indices {
 public:
  /// Scalar indices are no narrower than `narrowest`; they and vectors have 32 bits only where bounds allow.
  Indices(Writer& out, DType narrowest) : out_(out), narrowest_(narrowest) {}

  /// The type that holds `index`.
  [[nodiscard]] Type type_of(const Index& index, int lanes = 1) const;

  /// Gives a variable or symbol its value for the rest of the scope.
  void define(const Index& leaf, const Value& value);
  /// Likewise, when the value already has a name.
  void bind(const Index& leaf, const Value& name);

  [[nodiscard]] Value value(const Index& index);
  /// A boolean: scalar, unless the guard mentions a vector.
  [[nodiscard]] Value test(const Guard& guard);

  /// The result of `make`, which runs once for each key, scope and meaning of the variables.
  const Value& once(std::uint64_t key, const std::function<Value()>& make);

  /// `index` without its constant, and split into scalar terms and vector terms.
  struct Parts {
    Index uniform;
    Index varying;
  };
  [[nodiscard]] Parts parts_of(const Index& index) const;

 private:
  [[nodiscard]] const Value& leaf(const Atom& atom) const;
  [[nodiscard]] int lanes_of(const Index& index) const;
  [[nodiscard]] Value atom(const Term& term);
  [[nodiscard]] Value sum(const Index& index);
  [[nodiscard]] Value test(const Index& index);

  Writer& out_;
  DType narrowest_;
};

}  // namespace ricci::emitter
