#pragma once

/// The builtins that C's library lacks, in double.
namespace ricci::special {

[[nodiscard]] double sinpi(double x);
[[nodiscard]] double cospi(double x);
[[nodiscard]] double erfcx(double x);
[[nodiscard]] double erfinv(double x);
[[nodiscard]] double erfcinv(double x);
/// The modified Bessel function of the first kind, of order 0 or 1.
[[nodiscard]] double bessel_i(int order, double x);
/// Derivative `order + 1` of `lgamma`. NaN unless the order is a whole number.
[[nodiscard]] double polygamma(double order, double x);

}  // namespace ricci::special
