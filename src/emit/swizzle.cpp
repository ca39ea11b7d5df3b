#include "emit/swizzle.h"

#include <bit>

namespace ricci::emitter {
namespace {

/// The bits that may be set in a sum of terms.
std::uint64_t possible_bits(const Index& index) {
  std::uint64_t bits = 0;
  for (const Term& term : index.terms()) {
    const Interval bounds = Index::sum({term}).bounds();
    const std::uint64_t from_lowest = ~std::uint64_t{0}
                                      << std::countr_zero(static_cast<std::uint64_t>(term.coefficient));
    const auto width = std::bit_width(static_cast<std::uint64_t>(bounds.high));
    const std::uint64_t own = bounds.low < 0 ? from_lowest : from_lowest & ((std::uint64_t{1} << width) - 1);
    const std::uint64_t carries = bits & own;
    bits |= own | -carries | carries;
  }
  return bits;
}

}  // namespace

SwizzledOffset::SwizzledOffset(const Buffer& buffer, const Index& offset)
    : mask((buffer.swizzle - 16) / bytes_of(buffer.dtype)), immediate(offset.offset()) {
  const std::int64_t period = 8 * buffer.swizzle / bytes_of(buffer.dtype);
  for (const Term& term : offset.terms()) {
    Index& part = term.coefficient % period == 0 ? outer : inner;
    part = part + Index::sum({term});
  }
  const std::int64_t within = floor_mod(immediate, period);
  if ((possible_bits(inner) & static_cast<std::uint64_t>(within)) != 0) {
    inner = inner + within;
    immediate -= within;
    return;
  }
  // Without carries a sum is an XOR, over which the swizzle distributes.
  flips = (within ^ within >> 3) & mask;
  immediate -= within & mask;
}

}  // namespace ricci::emitter
