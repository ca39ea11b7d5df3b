#include "base/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "base/special.h"

namespace ricci {
namespace {

using std::int64_t;
using std::uint64_t;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// A 16-bit float format.
struct Format {
  int fraction_bits;
  int max_exponent;

  explicit Format(DType type)
      : fraction_bits(type == DType::float16 ? 10 : 7), max_exponent(type == DType::float16 ? 15 : 127) {}

  /// The exponent of the last place of `value`.
  [[nodiscard]] int last_place(double value) const {
    return std::max(std::ilogb(value), 1 - max_exponent) - fraction_bits;
  }
  [[nodiscard]] unsigned infinity_bits() const { return (2U * max_exponent + 1) << fraction_bits; }

  [[nodiscard]] double round(double value) const {
    if (!std::isfinite(value) || value == 0) return value;
    const int place = last_place(value);
    const double nearest = std::ldexp(std::nearbyint(std::ldexp(value, -place)), place);
    return std::ilogb(nearest) > max_exponent ? std::copysign(infinity, value) : nearest;
  }

  [[nodiscard]] std::uint16_t encode(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const double size = std::abs(round(value));
    const unsigned sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(size)) return sign | infinity_bits();
    const int place = last_place(size);
    const unsigned binades = place + fraction_bits + max_exponent - 1;  // The leading bit adds the last one.
    return sign | ((binades << fraction_bits) + static_cast<unsigned>(std::ldexp(size, -place)));
  }

  [[nodiscard]] double decode(std::uint16_t bits) const {
    const unsigned magnitude = bits & 0x7fffU;
    if (magnitude > infinity_bits()) return std::numeric_limits<double>::quiet_NaN();
    const int binades = std::max(static_cast<int>(magnitude >> fraction_bits), 1) - 1;
    const double size = magnitude == infinity_bits() ? infinity
                                                     : std::ldexp(magnitude - (binades << fraction_bits),
                                                                  binades + 1 - max_exponent - fraction_bits);
    return bits == magnitude ? size : -size;
  }
};

/// The value as a double that rounds to any narrower float as the value itself would.
double without_double_rounding(Scalar value) {
  if (is_float(value.type)) return value.as_real();
  const bool negative = is_signed_integer(value.type) && value.as_integer() < 0;
  uint64_t size = negative ? -value.bits : value.bits;
  if (size >> 53U != 0 && size % 2048 != 0) size = size / 2048 * 2048 | 2048U;
  return negative ? -static_cast<double>(size) : static_cast<double>(size);
}

Scalar convert(Scalar value, DType type) {
  if (type == DType::float64) return Scalar::real(value.as_real(), type);
  if (is_float(type)) return Scalar::real(without_double_rounding(value), type);
  return is_float(value.type) ? Scalar::real(value.as_real(), type) : Scalar::integer(value.as_integer(), type);
}

bool is_less(Scalar left, Scalar right) {
  if (is_float(left.type)) return left.as_real() < right.as_real();
  return left.type == DType::uint64 ? left.bits < right.bits : left.as_integer() < right.as_integer();
}

bool is_equal(Scalar left, Scalar right) {
  return is_float(left.type) ? left.as_real() == right.as_real() : left.bits == right.bits;
}

uint64_t floor_quotient(Scalar left, Scalar right) {
  if (right.bits == 0) return 0;
  if (!is_signed_integer(left.type)) return left.bits / right.bits;
  const int64_t a = left.as_integer();
  const int64_t b = right.as_integer();
  return b == -1 ? -left.bits : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Unsigned, so that it wraps.
uint64_t integer_operation(Op op, Scalar a, Scalar b) {
  switch (op) {
    case Op::add: return a.bits + b.bits;
    case Op::subtract: return a.bits - b.bits;
    case Op::multiply: return a.bits * b.bits;
    case Op::divide: return floor_quotient(a, b);
    case Op::modulo: return b.bits == 0 ? 0 : a.bits - floor_quotient(a, b) * b.bits;
    case Op::negate: return -a.bits;
    case Op::min: return is_less(b, a) ? b.bits : a.bits;
    case Op::max: return is_less(a, b) ? b.bits : a.bits;
    case Op::abs: return is_signed_integer(a.type) && a.as_integer() < 0 ? -a.bits : a.bits;
    case Op::logical_and: return a.bits != 0 && b.bits != 0;
    case Op::logical_or: return a.bits != 0 || b.bits != 0;
    case Op::logical_not: return a.bits == 0;
    default: fail("internal error: {} does not apply to {}", name_of(op), name_of(a.type));
  }
}

double flush(double value) {
  return std::abs(value) < std::numeric_limits<float>::min() ? std::copysign(0, value) : value;
}

/// glibc's is out by several ulp in double.
double cube_root(double x) { return static_cast<double>(std::cbrt(static_cast<long double>(x))); }

double unary_operation(Op op, double x) {
  using std::numbers::sqrt2;
  int sign = 0;
  switch (op) {
    case Op::negate: return -x;
    case Op::abs: return std::abs(x);
    case Op::acos: return std::acos(x);
    case Op::acosh: return std::acosh(x);
    case Op::asin: return std::asin(x);
    case Op::asinh: return std::asinh(x);
    case Op::atan: return std::atan(x);
    case Op::atanh: return std::atanh(x);
    case Op::cbrt: return cube_root(x);
    case Op::ceil: return std::ceil(x);
    case Op::cos: return std::cos(x);
    case Op::cosh: return std::cosh(x);
    case Op::cospi: return special::cospi(x);
    case Op::cyl_bessel_i0: return special::bessel_i(0, x);
    case Op::cyl_bessel_i1: return special::bessel_i(1, x);
    case Op::erf: return std::erf(x);
    case Op::erfc: return std::erfc(x);
    case Op::erfcinv: return special::erfcinv(x);
    case Op::erfcx: return special::erfcx(x);
    case Op::erfinv: return special::erfinv(x);
    case Op::exp: return std::exp(x);
    case Op::exp10: return std::pow(10, x);
    case Op::exp2: return std::exp2(x);
    case Op::expm1: return std::expm1(x);
    case Op::floor: return std::floor(x);
    case Op::j0: return ::j0(x);
    case Op::j1: return ::j1(x);
    case Op::lgamma: return ::lgamma_r(x, &sign);
    case Op::log: return std::log(x);
    case Op::log10: return std::log10(x);
    case Op::log1p: return std::log1p(x);
    case Op::log2: return std::log2(x);
    case Op::logb: return std::logb(x);
    case Op::normcdf: return std::erfc(-x / sqrt2) / 2;
    case Op::normcdfinv: return 0 - sqrt2 * special::erfcinv(2 * x);
    case Op::rcbrt: return 1 / cube_root(x);
    case Op::round: return std::round(x);
    case Op::rsqrt: return 1 / std::sqrt(x);
    case Op::sigmoid: return 1 / (1 + std::exp(-x));
    case Op::sin: return std::sin(x);
    case Op::sinh: return std::sinh(x);
    case Op::sinpi: return special::sinpi(x);
    case Op::sqrt: return std::sqrt(x);
    case Op::tan: return std::tan(x);
    case Op::tanh: return std::tanh(x);
    case Op::tgamma: return std::tgamma(x);
    case Op::trunc: return std::trunc(x);
    case Op::y0: return ::y0(x);
    case Op::y1: return ::y1(x);
    case Op::approx_exp2: return flush(std::exp2(flush(x)));
    case Op::approx_log2: return std::log2(flush(x));
    case Op::approx_reciprocal: return flush(1 / flush(x));
    case Op::approx_rsqrt: return 1 / std::sqrt(flush(x));
    case Op::approx_sqrt: return std::sqrt(flush(x));
    case Op::approx_tanh: return std::tanh(flush(x));
    default: fail("internal error: {} does not apply to one float", name_of(op));
  }
}

/// Rounding a double result of `+`, `-`, `*`, `/` or `sqrt` to float gives the correctly rounded float.
double real_operation(Op op, bool single, const std::array<double, 4>& operands) {
  const auto [x, y, z, w] = operands;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  switch (op) {
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::divide: return x / y;
    case Op::min: return std::isnan(y) || y < x ? y : x;
    case Op::max: return std::isnan(y) || y > x ? y : x;
    case Op::min_of_three: return real_operation(Op::min, single, {real_operation(Op::min, single, operands), z});
    case Op::max_of_three: return real_operation(Op::max, single, {real_operation(Op::max, single, operands), z});
    case Op::decay: return real_operation(Op::approx_exp2, single, {x * y});
    case Op::atan2: return std::atan2(x, y);
    case Op::copysign: return std::copysign(x, y);
    case Op::fdim: return std::fdim(x, y);
    case Op::fmax: return std::fmax(x, y);
    case Op::fmin: return std::fmin(x, y);
    case Op::fmod: return std::fmod(x, y);
    case Op::hypot: return std::hypot(x, y);
    case Op::nextafter: return single ? std::nextafter(narrow(x), narrow(y)) : std::nextafter(x, y);
    case Op::polygamma: return special::polygamma(x, y);
    case Op::pow: return std::pow(x, y);
    case Op::remainder: return std::remainder(x, y);
    case Op::rhypot: return 1 / std::hypot(x, y);
    case Op::fma: return single ? std::fma(narrow(x), narrow(y), narrow(z)) : std::fma(x, y, z);
    case Op::norm3d:
    case Op::norm4d: return std::hypot(std::hypot(x, y), std::hypot(z, w));
    case Op::rnorm3d:
    case Op::rnorm4d: return 1 / std::hypot(std::hypot(x, y), std::hypot(z, w));
    default: return unary_operation(op, x);
  }
}

template <typename Value>
Value read(const void* address) {
  Value value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename Value>
void write(void* address, Value value) {
  std::memcpy(address, &value, sizeof value);
}

}  // namespace

Scalar Scalar::real(double value, DType type) {
  if (type == DType::float64) return {type, std::bit_cast<uint64_t>(value)};
  if (is_float(type)) return {DType::float32, std::bit_cast<uint64_t>(double{static_cast<float>(value)})};
  if (type == DType::boolean) return {type, value != 0};
  if (value >= 0x1p63 && value < 0x1p64) return integer(static_cast<int64_t>(static_cast<uint64_t>(value)), type);
  return integer(value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : 0, type);
}

Scalar Scalar::integer(int64_t value, DType type) {
  if (is_float(type)) return convert({DType::int64, static_cast<uint64_t>(value)}, type);
  if (type == DType::boolean) return {type, value != 0};
  const int spare = 64 - 8 * bytes_of(type);
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return {type, is_signed_integer(type) ? static_cast<uint64_t>(static_cast<int64_t>(high) >> spare) : high >> spare};
}

double Scalar::as_real() const {
  if (is_float(type)) return std::bit_cast<double>(bits);
  return type == DType::uint64 ? static_cast<double>(bits) : static_cast<double>(static_cast<int64_t>(bits));
}

int64_t Scalar::as_integer() const {
  return static_cast<int64_t>(is_float(type) ? real(as_real(), DType::int64).bits : bits);
}

Scalar evaluate(Op op, DType result, std::span<const Scalar> operands) {
  const Scalar first = operands.front();
  const Scalar last = operands.back();
  switch (op) {
    case Op::less: return Scalar::integer(is_less(first, last), result);
    case Op::less_equal: return Scalar::integer(is_less(first, last) || is_equal(first, last), result);
    case Op::equal: return Scalar::integer(is_equal(first, last), result);
    case Op::not_equal: return Scalar::integer(!is_equal(first, last), result);
    case Op::select: return first.bits != 0 ? operands[1] : last;
    case Op::convert: return convert(first, result);
    case Op::round_to_half: return Scalar::real(Format(DType::float16).round(without_double_rounding(first)), result);
    case Op::round_to_bfloat16:
      return Scalar::real(Format(DType::bfloat16).round(without_double_rounding(first)), result);
    default: break;
  }
  if (!is_float(result)) return Scalar::integer(static_cast<int64_t>(integer_operation(op, first, last)), result);
  std::array<double, 4> reals{};
  std::ranges::transform(operands, reals.begin(), &Scalar::as_real);
  return Scalar::real(real_operation(op, result != DType::float64, reals), result);
}

Scalar identity_of(Reducer reducer, DType type) {
  if (reducer == Reducer::none || reducer == Reducer::sum) return Scalar::integer(0, type);
  if (reducer == Reducer::product) return Scalar::integer(1, type);
  const bool highest = merge_op(reducer) == Op::min;
  if (is_float(type)) return Scalar::real(highest ? infinity : -infinity, type);
  const int64_t lowest = is_signed_integer(type) ? std::numeric_limits<int64_t>::min() >> (64 - 8 * bytes_of(type)) : 0;
  return Scalar::integer(highest ? ~lowest : lowest, type);
}

static_assert(std::endian::native == std::endian::little, "integers are copied by their low bytes");

Scalar load_scalar(const void* address, DType stored) {
  if (stored == DType::float64) return Scalar::real(read<double>(address), stored);
  if (stored == DType::float32) return Scalar::real(read<float>(address), stored);
  if (is_float(stored)) return Scalar::real(Format(stored).decode(read<std::uint16_t>(address)), stored);
  int64_t value = 0;
  std::memcpy(&value, address, bytes_of(stored));
  return Scalar::integer(value, stored);
}

void store_scalar(void* address, DType stored, Scalar value) {
  if (is_16_bit_float(stored)) {
    write(address, Format(stored).encode(without_double_rounding(value)));
  } else if (stored == DType::float32) {
    write(address, static_cast<float>(without_double_rounding(value)));
  } else {
    const uint64_t bits = convert(value, stored).bits;
    std::memcpy(address, &bits, bytes_of(stored));
  }
}

}  // namespace ricci
