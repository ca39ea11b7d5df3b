// Special functions in the common subset of C, C++ and CUDA: special.cpp compiles them, and the emitters print them.
// A function follows those that it calls. Those that CUDA has itself are printed only for a `cpu`.

RICCI_PORTABLE(sinpi, cpu, double sinpi(double x) {
  const double turn = remainder(x, 2.0);
  const double folded = fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn;
  return folded == 0 ? copysign(0.0, x) : sin(M_PI * folded);
})

RICCI_PORTABLE(cospi, cpu, double cospi(double x) { return sin(M_PI * (0.5 - fabs(remainder(x, 2.0)))); })

RICCI_PORTABLE(erfcx, cpu, double erfcx(double x) {
  if (x < -27) return INFINITY;
  if (x < 25) return exp(x * x) * (1 + fma(x, x, -(x * x))) * erfc(x);
  double sum = 1;
  for (int k = 8; k > 0; --k) sum = 1 - sum * (2 * k - 1) / (2 * x * x);
  return sum * (M_2_SQRTPI / 2) / x;
})

// Newton's method on erf, for |x| up to 0.5.
RICCI_PORTABLE(central_erfinv, cpu, double central_erfinv(double x) {
  double root = x;
  for (int step = 0; step < 6; ++step) root -= (erf(root) - x) * exp(root * root) / M_2_SQRTPI;
  return copysign(root, x);
})

// Newton's method on log(erfc), which does not underflow.
RICCI_PORTABLE(erfcinv, cpu, double erfcinv(double x) {
  if (x > 0.5 && x < 1.5) return central_erfinv(1 - x);
  const double tail = x > 1 ? 2 - x : x;
  double root = sqrt(-log(tail));
  for (int step = 0; step < 8 && tail != 0; ++step) {
    const double scaled = erfcx(root);
    const double change = (log(scaled) - root * root - log(tail)) * scaled / M_2_SQRTPI;
    root += change;
    if (fabs(change) < 1e-9) break;
  }
  return x > 1 ? -root : root;
})

RICCI_PORTABLE(erfinv, cpu, double erfinv(double x) {
  return fabs(x) >= 0.5 ? copysign(erfcinv(1 - fabs(x)), x) : central_erfinv(x);
})

RICCI_PORTABLE(bessel_i, cpu, double bessel_i(int order, double x) {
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

// x^-exponent, far sooner than by pow.
RICCI_PORTABLE(polygamma_term, always, double polygamma_term(double x, int exponent) {
  double power = 1;
  for (x = 1 / x; exponent != 0; exponent /= 2, x *= x) power *= exponent % 2 != 0 ? x : 1;
  return power;
})

// A recurrence up to where the asymptotic series converges. Its terms are Bernoulli numbers over factorials.
RICCI_PORTABLE(positive_polygamma, always, double positive_polygamma(int order, double x) {
  const double series[] = {1.0 / 12,       -1.0 / 720,            1.0 / 30240,      -1.0 / 1209600,
                           1.0 / 47900160, -691.0 / 1307674368000, 1.0 / 74724249600};
  double sum = 0;
  while (x < 10 + 2 * order) sum += polygamma_term(x++, order + 1);
  double factor = polygamma_term(x, order);
  sum += (order == 0 ? -log(x) : factor / order) + factor / (2 * x);
  const double step = 1 / (x * x);
  for (int k = 2; k <= 14; k += 2) {
    factor *= (k == 2 ? 1 : order + k - 2) * (order + k - 1) * step;
    sum += series[k / 2 - 1] * factor;
  }
  for (int k = 1; k <= order; ++k) sum *= -k;
  return -sum;
})

// A negative argument is reflected. Derivative n of pi * cot(pi * x) is the sum over the poles on either side.
RICCI_PORTABLE(polygamma, always, double polygamma(double order, double x) {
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
