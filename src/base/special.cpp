#include "base/special.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace ricci::special {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// `polygamma` for positive x: a recurrence up to where the asymptotic series converges.
double positive_polygamma(int order, double x) {
  constexpr double bernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
  double sum = 0;
  while (x < 20 + 2 * order) sum += std::pow(x++, -order - 1);
  sum += (order == 0 ? -std::log(x) : std::pow(x, -order) / order) + std::pow(x, -order - 1) / 2;
  double factor = std::pow(x, -order);
  for (int k = 2; const double number : bernoulli) {
    factor *= (k == 2 ? 1 : order + k - 2) * (order + k - 1.0) / (k * (k - 1) * x * x);
    sum += number * factor;
    k += 2;
  }
  return (order % 2 == 0 ? -sum : sum) * std::tgamma(order + 1);
}

/// Derivative `order` of `pi * cot(pi * x)`, which is a polynomial in the cotangent.
double cotangent_derivative(int order, double x) {
  std::vector<double> polynomial{0, pi};
  for (int step = 0; step < order; ++step) {
    std::vector<double> next(polynomial.size() + 1);
    for (size_t power = 1; power < polynomial.size(); ++power) {
      const double term = -pi * static_cast<double>(power) * polynomial[power];
      next[power - 1] += term;
      next[power + 1] += term;
    }
    polynomial = next;
  }
  const double cotangent = cospi(x) / sinpi(x);
  double value = 0;
  for (size_t power = polynomial.size(); power-- > 0;) value = value * cotangent + polynomial[power];
  return value;
}

}  // namespace

double sinpi(double x) {
  const double turn = std::remainder(x, 2);
  const double folded = std::abs(turn) > 0.5 ? std::copysign(1, turn) - turn : turn;
  return folded == 0 ? std::copysign(0, x) : std::sin(pi * folded);
}

double cospi(double x) { return std::sin(pi * (0.5 - std::abs(std::remainder(x, 2)))); }

double erfcx(double x) {
  if (x < -27) return infinity;
  if (x < 25) return std::exp(x * x) * (1 + std::fma(x, x, -(x * x))) * std::erfc(x);
  double sum = 1;
  for (int k = 8; k > 0; --k) sum = 1 - sum * (2 * k - 1) / (2 * x * x);
  return sum * inv_sqrtpi / x;
}

double erfinv(double x) {
  if (std::abs(x) >= 0.5) return std::copysign(erfcinv(1 - std::abs(x)), x);
  double root = x;
  for (int step = 0; step < 6; ++step) root -= (std::erf(root) - x) * std::exp(root * root) / (2 * inv_sqrtpi);
  return std::copysign(root, x);
}

double erfcinv(double x) {
  if (x == 0) return infinity;
  if (x >= 1.5) return -erfcinv(2 - x);
  if (x > 0.5) return erfinv(1 - x);
  // Newton's method on log(erfc), which does not underflow.
  double root = std::sqrt(-std::log(x));
  for (int step = 0; step < 8; ++step) {
    const double scaled = erfcx(root);
    root += (std::log(scaled) - root * root - std::log(x)) * scaled / (2 * inv_sqrtpi);
  }
  return root;
}

double bessel_i(int order, double x) {
  const double size = std::abs(x);
  double sum = size;
  if (size < 30) {
    double term = sum = order == 0 ? 1 : size / 2;
    for (int k = 1; k < 64; ++k) sum += term *= size * size / (4 * k * (k + order));
  } else if (std::isfinite(size)) {
    double term = sum = 1;
    for (int k = 1; k < 20; ++k) sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum = sum * std::exp(size / 2) / std::sqrt(2 * pi) / std::sqrt(size) * std::exp(size / 2);
  }
  return order == 0 ? sum : std::copysign(sum, x);
}

double polygamma(double order, double x) {
  constexpr double largest_finite_factorial = 170;
  if (order < 0 || order > largest_finite_factorial || order != std::floor(order)) return not_a_number;
  const int n = static_cast<int>(order);
  if (x > 0) return positive_polygamma(n, x);
  if (x == std::floor(x)) {
    if (n == 0) return x == 0 ? std::copysign(infinity, -x) : not_a_number;
    return n % 2 == 0 ? -infinity : infinity;
  }
  return (n % 2 == 0 ? 1 : -1) * positive_polygamma(n, 1 - x) - cotangent_derivative(n, x);
}

}  // namespace ricci::special
