#pragma once
#include <bit>
#include <cstdint>
#include <span>

#include "base/dtype.h"
#include "base/op.h"

namespace ricci {

/// One value of a computed type. A float is held as a double, and an integer as an int64.
struct Scalar {
  DType type = DType::int32;
  std::uint64_t bits = 0;

  /// The nearest value of `computed(type)`; integers wrap.
  static Scalar real(double value, DType type);
  static Scalar integer(std::int64_t value, DType type);

  [[nodiscard]] double as_real() const;
  [[nodiscard]] std::int64_t as_integer() const;
  bool operator==(const Scalar&) const = default;
};

/// The one definition of every operation, for the interpreter, the simulator and constant folding.
[[nodiscard]] Scalar evaluate(Op op, DType result, std::span<const Scalar> operands);

/// The start value of a reduction; for `argmin` and `argmax`, of its extreme.
[[nodiscard]] Scalar identity_of(Reducer reducer, DType type);

/// Reads or writes one element in memory. A store to a 16-bit float rounds to nearest even.
[[nodiscard]] Scalar load_scalar(const void* address, DType stored);
void store_scalar(void* address, DType stored, Scalar value);

}  // namespace ricci
