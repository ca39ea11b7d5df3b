#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "emit/machine_test.h"

namespace ricci {
namespace {

/// The language's limit for one function: so many units in the last place, or an absolute error.
struct Limit {
  Op op;
  double ulps;
  double ulps_per_unit = 0;
  double absolute = 0;
};

constexpr double subnormal = std::numeric_limits<float>::min();
constexpr Limit limits[] = {{Op::exp, 8, 2, subnormal},
                            {Op::sigmoid, 8, 2, subnormal},
                            {Op::exp2, 3},
                            {Op::log, 4},
                            {Op::log2, 2},
                            {Op::log10, 2},
                            {Op::log1p, 2},
                            {Op::exp10, 2},
                            {Op::expm1, 2},
                            {Op::sinh, 2},
                            {Op::cosh, 2},
                            {Op::tanh, 4},
                            {Op::rsqrt, 2},
                            {Op::sqrt, 0},
                            {Op::erf, 3},
                            {Op::sin, 3},
                            {Op::cos, 3},
                            {Op::tan, 5},
                            {Op::asin, 3},
                            {Op::acos, 3},
                            {Op::atan, 3},
                            {Op::asinh, 4},
                            {Op::acosh, 4},
                            {Op::atanh, 4},
                            {Op::cbrt, 1},
                            {Op::rcbrt, 2},
                            {Op::erfc, 2},
                            {Op::normcdf, 2},
                            {Op::lgamma, 4},
                            {Op::sinpi, 3},
                            {Op::cospi, 3},
                            {Op::erfinv, 5},
                            {Op::erfcinv, 5},
                            {Op::normcdfinv, 5}};

/// Half cover every exponent, and half lie where the functions bend. The first are their poles and zeros.
HostTensor sample_points(int count, DType type) {
  HostTensor points({count}, {}, type);
  std::mt19937_64 random(1);
  const double widest = type == DType::float32 ? 150 : 1075;
  for (int at = 0; at < count; ++at) {
    const double unit = std::uniform_real_distribution(-1.0, 1.0)(random);
    const double spread = std::copysign(std::exp2(unit * widest), at % 8 < 4 ? 1 : -1);
    points.set(at, at % 2 == 0 ? spread : unit * std::array{1.0, 5.0, widest, 70'000.0}[at / 2 % 4]);
  }
  for (int at = 0; at <= 12; ++at) points.set(at, at / 2.0 - 3);
  return points;
}

class VectorMath : public OnEachMachine {
 protected:
  void expect_within_limits(DType type) const {
    constexpr int count = 1 << 15;
    const HostTensor points = sample_points(count, type);
    KernelBuilder k(target, count / threads, threads);
    const Index own = k.block * threads + k.thread;
    const Register x = k.load(k.input(points), own);
    for (const Limit& limit : limits) k.store(k.output(count, type), own, k.compute(limit.op, type, {x}));
    expect_as_simulated(k, [&](size_t argument, size_t at, double actual, double expected) {
      const Limit& limit = limits[argument - 1];
      const bool single = type == DType::float32;
      const int last_place = std::max(std::ilogb(expected), single ? -126 : -1022) - (single ? 23 : 52);
      const double ulps = limit.ulps + (single ? limit.ulps_per_unit * std::abs(points[at]) : 0);
      const double slack = std::max(std::ldexp(ulps, last_place), single ? limit.absolute : 0);
      const bool close = std::isfinite(expected) && std::abs(actual - expected) <= slack;
      EXPECT_TRUE(close) << name_of(limit.op) << " of " << testing::PrintToString(points[at]);
      return close;
    });
  }
};
INSTANTIATE_TEST_SUITE_P(On, VectorMath,
                         testing::Values(Machine{"cpu:avx512", 16}, Machine{"cpu:avx2", 8}, Machine{"cpu:neon", 4},
                                         Machine{"cpu:generic", 4}),
                         name_of_machine);

TEST_P(VectorMath, FloatsAreWithinTheLimits) { expect_within_limits(DType::float32); }

TEST_P(VectorMath, DoublesAreWithinTheLimits) { expect_within_limits(DType::float64); }

TEST_P(VectorMath, DecaysAreWithinTheLimitOfExp) {
  constexpr int count = 1 << 15;
  const HostTensor points = sample_points(count, DType::float32);
  KernelBuilder k(target, count / threads, threads);
  const Index own = k.block * threads + k.thread;
  const Register size = k.compute(Op::abs, DType::float32, {k.load(k.input(points), own)});
  for (const double rate : {-1.0, 1.0}) {
    const Register x = rate < 0 ? size : k.compute(Op::negate, DType::float32, {size});
    const Register factor = k.constant(rate * std::numbers::log2e);
    k.store(k.output(count), own, k.compute(Op::decay, DType::float32, {x, factor}));
  }
  expect_as_simulated(k, [&](size_t, size_t at, double actual, double expected) {
    const double ulps = 8 + 2 * std::abs(points[at]);
    return expected == 0 ? actual >= 0 && actual < 0x1p-126
                         : std::abs(actual - expected) <= std::ldexp(ulps, std::ilogb(expected) - 23);
  });
}

TEST_P(VectorMath, ExtremesOfThreeKeepEveryNan) {
  constexpr std::array values{-INFINITY, -1.0F, 2.0F, NAN};
  constexpr int count = 64;
  for (const DType type : {DType::float32, DType::float64}) {
    KernelBuilder k(target, count / threads, threads);
    const Index own = k.block * threads + k.thread;
    std::vector<Register> operands;
    for (const int period : {1, 4, 16}) {
      HostTensor points = sample_points(count, type);
      for (int at = 0; at < count; ++at) points.set(at, values[at / period % 4]);
      operands.push_back(k.load(k.input(points), own));
    }
    for (const Op op : {Op::min_of_three, Op::max_of_three})
      k.store(k.output(count, type), own, k.compute(op, type, operands));
    expect_as_simulated(k);
  }
}

TEST_P(VectorMath, RemaindersAreExact) {
  constexpr int count = 1 << 14;
  KernelBuilder k(target, count / threads, threads);
  const Index own = k.block * threads + k.thread;
  for (const DType type : {DType::float32, DType::float64}) {
    const BufferId in = k.input(sample_points(count, type));
    const Register x = k.load(in, own);
    const Register y = k.load(in, count - 1 - own);
    const Register multiple = k.compute(Op::multiply, type, {y, k.compute(Op::round, type, {x})});
    for (const Register dividend : {x, multiple})
      k.store(k.output(count, type), own, k.compute(Op::fmod, type, {dividend, y}));
  }
  expect_as_simulated(k);
}

TEST_P(VectorMath, ScalarsAndLanesGiveTheSameBits) {
  if (!can_run()) GTEST_SKIP() << "there is no " << target.name << " here";
  constexpr int count = 1024;
  KernelBuilder k(target, count, threads);
  const BufferId in = k.input(sample_points(count, DType::float32));
  const Register one = k.load(in, k.block);
  const Register each = k.load(in, k.block + k.thread / 2, below(k.thread, 2));
  for (const Limit& limit : limits) {
    for (const Register x : {one, each})
      k.store(k.output(count), k.block, k.compute(limit.op, DType::float32, {x}), below(k.thread, 1));
  }
  run_compiled(compile_afresh(k.plan()), k.arguments);
  for (size_t at = 1; at < k.arguments.size(); at += 2) {
    EXPECT_THAT(k.arguments[at].values().values(),
                testing::Pointwise(testing::NanSensitiveDoubleNear(0), k.arguments[at + 1].values().values()));
  }
}

TEST_P(VectorMath, EverySixteenBitFloatSurvivesARoundTripAndTiesGoToEven) {
  constexpr int count = 1 << 16;
  KernelBuilder k(target, count / threads, threads);
  const Index own = k.block * threads + k.thread;
  for (const DType type : {DType::float16, DType::bfloat16}) {
    HostTensor all({count}, {}, type);
    for (int bits = 0; bits < count; ++bits) all.set(bits, load_scalar(&bits, type));
    const Register x = k.load(k.input(all), own);
    k.store(k.output(count), own, x);
    k.store(k.output(count, type), own, k.compute(Op::multiply, DType::float32, {x, k.constant(1.5)}));
  }
  expect_as_simulated(k);
}

}  // namespace
}  // namespace ricci
