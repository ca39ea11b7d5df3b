// Special functions in the common subset of C, C++ and CUDA: special.cpp compiles them, and the emitters print them.
// A function follows those that it calls.

RICCI_PORTABLE(sinpi, double sinpi(double x) {
  const double turn = remainder(x, 2.0);
  const double folded = fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn;
  return folded == 0 ? copysign(0.0, x) : sin(M_PI * folded);
})

RICCI_PORTABLE(cospi, double cospi(double x) { return sin(M_PI * (0.5 - fabs(remainder(x, 2.0)))); })

RICCI_PORTABLE(erfcx, double erfcx(double x) {
  if (x < -27) return INFINITY;
  if (x < 25) return exp(x * x) * (1 + fma(x, x, -(x * x))) * erfc(x);
  double sum = 1;
  for (int k = 8; k > 0; --k) sum = 1 - sum * (2 * k - 1) / (2 * x * x);
  return sum * (M_2_SQRTPI / 2) / x;
})

// Newton's method on erf, for |x| up to 0.5.
RICCI_PORTABLE(central_erfinv, double central_erfinv(double x) {
  double root = x;
  for (int step = 0; step < 6; ++step) root -= (erf(root) - x) * exp(root * root) / M_2_SQRTPI;
  return copysign(root, x);
})

// Newton's method on log(erfc), which does not underflow.
RICCI_PORTABLE(erfcinv, double erfcinv(double x) {
  if (x > 0.5 && x < 1.5) return central_erfinv(1 - x);
  const double tail = x > 1 ? 2 - x : x;
  double root = sqrt(-log(tail));
  for (int step = 0; step < 8 && tail != 0; ++step) {
    const double scaled = erfcx(root);
    root += (log(scaled) - root * root - log(tail)) * scaled / M_2_SQRTPI;
  }
  return x > 1 ? -root : root;
})

RICCI_PORTABLE(erfinv, double erfinv(double x) {
  return fabs(x) >= 0.5 ? copysign(erfcinv(1 - fabs(x)), x) : central_erfinv(x);
})

RICCI_PORTABLE(bessel_i, double bessel_i(int order, double x) {
  const double size = fabs(x);
  double sum = size;
  if (size < 30) {
    double term = sum = order == 0 ? 1 : size / 2;
    for (int k = 1; k < 64; ++k) sum += term *= size * size / (4 * k * (k + order));
  } else if (size < INFINITY) {
    double term = sum = 1;
    for (int k = 1; k < 20; ++k) sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum = sum * exp(size / 2) / sqrt(2 * M_PI) / sqrt(size) * exp(size / 2);
  }
  return order == 0 ? sum : copysign(sum, x);
})

// A recurrence up to where the asymptotic series converges.
RICCI_PORTABLE(positive_polygamma, double positive_polygamma(double order, double x) {
  const double bernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
  double sum = 0;
  while (x < 20 + 2 * order) sum += pow(x++, -order - 1);
  sum += (order == 0 ? -log(x) : pow(x, -order) / order) + pow(x, -order - 1) / 2;
  double factor = pow(x, -order);
  for (int k = 2; k <= 14; k += 2) {
    factor *= (k == 2 ? 1 : order + k - 2) * (order + k - 1) / (k * (k - 1) * x * x);
    sum += bernoulli[k / 2 - 1] * factor;
  }
  return (fmod(order, 2.0) == 0 ? -sum : sum) * tgamma(order + 1);
})

// A negative argument is reflected. Derivative n of pi * cot(pi * x) is the sum over the poles on either side.
RICCI_PORTABLE(polygamma, double polygamma(double order, double x) {
  const double largest_finite_factorial = 170;
  if (order < 0 || order > largest_finite_factorial || order != floor(order)) return NAN;
  if (x > 0) return positive_polygamma(order, x);
  const double sign = fmod(order, 2.0) == 0 ? 1 : -1;
  if (x == floor(x)) {
    if (order == 0) return x == 0 ? copysign((double)INFINITY, -x) : NAN;
    return -sign * INFINITY;
  }
  const double mirrored = sign * positive_polygamma(order, 1 - x);
  if (order == 0) return mirrored - M_PI * cospi(x) / sinpi(x);
  return mirrored + (positive_polygamma(order, x - floor(x)) - sign * positive_polygamma(order, ceil(x) - x));
})
