#include "base/scalar.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "ricci/value.h"

namespace ricci {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double real(Op op, const std::vector<double>& values, DType type = DType::float64) {
  std::vector<Scalar> operands;
  for (const double value : values) operands.push_back(Scalar::real(value, type));
  return evaluate(op, type, operands).as_real();
}

std::int64_t whole(Op op, std::int64_t left, std::int64_t right, DType type) {
  return evaluate(op, type, std::array{Scalar::integer(left, type), Scalar::integer(right, type)}).as_integer();
}

TEST(Ops, EachBuiltinIsFoundByItsName) {
  for (int number = static_cast<int>(Op::acos); number <= static_cast<int>(Op::rnorm4d); ++number) {
    const auto op = static_cast<Op>(number);
    EXPECT_EQ(builtin_named(name_of(op)), op);
    const double argument = op == Op::acosh || op == Op::polygamma ? 2 : 0.5;
    EXPECT_TRUE(std::isfinite(real(op, std::vector(arity_of(op), argument)))) << name_of(op);
  }
  EXPECT_EQ(builtin_named("fabs"), Op::abs);
  EXPECT_FALSE(builtin_named("approx_exp2"));
}

TEST(Scalars, FloatOperationsRoundOnce) {
  EXPECT_EQ(real(Op::add, {1, 0x1p-24}, DType::float32), 1);
  EXPECT_EQ(real(Op::fma, {1 + 0x1p-12, 1 + 0x1p-12, -1}, DType::float32), 0x1p-11 + 0x1p-24);
  EXPECT_EQ(real(Op::fma, {1 + 0x1p-12, 1 + 0x1p-12, 0x1p-80}, DType::float32), 1 + 0x1p-11 + 0x1p-23);
  EXPECT_EQ(real(Op::multiply, {0x1p-140, 0.5}, DType::float32), 0x1p-141);
  EXPECT_EQ(real(Op::nextafter, {1, 2}, DType::float32), 1 + 0x1p-23);
  EXPECT_EQ(Scalar::integer((1LL << 60) + (1LL << 36) + 1, DType::float32).as_real(), 0x1p60 + 0x1p37);
}

TEST(Scalars, IntegersWrapAndDivideDownwards) {
  EXPECT_EQ(whole(Op::add, 127, 1, DType::int8), -128);
  EXPECT_EQ(whole(Op::subtract, 0, 1, DType::uint16), 65535);
  EXPECT_EQ(whole(Op::divide, 27021597764222979, 3, DType::int64), 9007199254740993);
  EXPECT_EQ(whole(Op::divide, INT64_MIN, -1, DType::int64), INT64_MIN);
  EXPECT_EQ(whole(Op::modulo, -7, 2, DType::int32), 1);
  EXPECT_EQ(whole(Op::divide, -1, 2, DType::uint64), INT64_MAX);
  EXPECT_EQ(whole(Op::min, -1, 2, DType::uint64), 2);
}

TEST(Scalars, ReductionsStartFromTheirIdentity) {
  EXPECT_EQ(identity_of(Reducer::max, DType::bfloat16).as_real(), -infinity);
  EXPECT_EQ(identity_of(Reducer::argmin, DType::int16).as_integer(), 32767);
  EXPECT_EQ(identity_of(Reducer::max, DType::int64).as_integer(), INT64_MIN);
  EXPECT_EQ(identity_of(Reducer::min, DType::uint64).bits, UINT64_MAX);
  EXPECT_EQ(identity_of(Reducer::min, DType::boolean).bits, 1);
}

TEST(Scalars, SixteenBitFloatsRoundToNearestEven) {
  for (const DType type : {DType::float16, DType::bfloat16}) {
    const auto stored = [&](double value) {
      std::uint16_t bits = 0;
      store_scalar(&bits, type, Scalar::real(value, DType::float64));
      return bits;
    };
    const std::uint16_t top = type == DType::float16 ? 0x7c00 : 0x7f80;
    for (std::uint16_t low = 0, high = 1; high < top; ++low, ++high) {
      const double value = load_scalar(&low, type).as_real();
      const double middle = (value + load_scalar(&high, type).as_real()) / 2;
      ASSERT_EQ(stored(-value), low | 0x8000U);
      ASSERT_EQ(stored(middle), low % 2 == 0 ? low : high);
      ASSERT_EQ(stored(std::nextafter(middle, infinity)), high);
    }
    EXPECT_EQ(stored(1e39), top);
    EXPECT_EQ(load_scalar(&top, type).as_real(), infinity);
    EXPECT_EQ(stored(1), type == DType::float16 ? 0x3c00 : 0x3f80);
  }
  EXPECT_EQ(real(Op::round_to_half, {65519}), 65504);
  EXPECT_EQ(real(Op::round_to_half, {65520}), infinity);
}

// The expected values are from mpmath.
TEST(Scalars, SpecialFunctionsAreAccurateInDouble) {
  struct Case {
    Op op;
    std::vector<double> operands;
    double expected;
  };
  const Case cases[] = {
      {Op::erfinv, {1e-09}, 8.86226925452758e-10},
      {Op::erfinv, {-0.49}, -0.46586860023505733},
      {Op::erfinv, {0.999}, 2.3267537655135246},
      {Op::erfcinv, {1e-200}, 21.37478304902626},
      {Op::erfcinv, {0.5}, 0.4769362762044699},
      {Op::erfcinv, {1.7}, -0.7328690779592167},
      {Op::erfcx, {-3}, 16205.988853999586},
      {Op::erfcx, {20.3}, 0.027758990824408105},
      {Op::erfcx, {26}, 0.021683584850562907},
      {Op::normcdfinv, {0.01}, -2.326347874040841},
      {Op::cyl_bessel_i0, {29}, 292520631785.69086},
      {Op::cyl_bessel_i0, {-31}, 2089962966491.9038},
      {Op::cyl_bessel_i1, {-2.5}, -2.5167162452886984},
      {Op::cyl_bessel_i1, {700}, 1.5285003902339006e+302},
      {Op::polygamma, {0, 0.3}, -3.502524222200133},
      {Op::polygamma, {0, -2.25}, 4.158583564657972},
      {Op::polygamma, {1, 50}, 0.020201333226697125},
      {Op::polygamma, {2, -1.3}, 68.54941347116214},
      {Op::polygamma, {7, 4}, 0.09419965464907266},
      {Op::polygamma, {0, 10}, 2.251752589066721},
      {Op::polygamma, {60, 2.5}, -4.424195614523948e+57},
      {Op::sinpi, {-100.75}, -0.7071067811865476},
      {Op::cospi, {1.499}, -0.0031415874858792174},
  };
  for (const auto& [op, operands, expected] : cases) {
    EXPECT_NEAR(real(op, operands) / expected, 1, 1e-14) << name_of(op) << testing::PrintToString(operands);
  }
  EXPECT_EQ(real(Op::sinpi, {1e15 + 1}), 0);
  EXPECT_EQ(real(Op::erfinv, {-1}), -infinity);
  EXPECT_EQ(real(Op::normcdfinv, {1}), infinity);
  EXPECT_TRUE(std::isnan(real(Op::erfinv, {1.5})));
}

TEST(Types, SurviveDlpack) {
  for (int number = 0; number <= static_cast<int>(DType::float64); ++number) {
    EXPECT_EQ(from_dlpack(to_dlpack(static_cast<DType>(number))), static_cast<DType>(number));
  }
  EXPECT_FALSE(from_dlpack({kDLComplex, 64, 1}));
  EXPECT_FALSE(from_dlpack({kDLFloat, 32, 4}));
}

}  // namespace
}  // namespace ricci
