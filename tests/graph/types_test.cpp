#include "graph/programs.h"

namespace ricci {
namespace {

/// The type of an expression of a scalar `a` of one type and `b` of another.
std::string type_of(const std::string& expression, DType a = DType::float32, DType b = DType::float32,
                    const std::string& assignment = "=") {
  const std::string source = "def f<A,B>(A a, B b) -> Y { Y " + assignment + " " + expression + " }";
  return std::string(name_of(run(source, {HostTensor({}, {1}, a), HostTensor({}, {1}, b)})[0].dtype()));
}

double value_of(const std::string& expression) { return result("", "Y = " + expression)[0]; }

TEST(Types, PromoteAsInTensorComprehensions) {
  EXPECT_EQ(type_of("a + b", DType::int64, DType::float32), "float");
  EXPECT_EQ(type_of("a + b", DType::uint32, DType::int8), "int32");
  EXPECT_EQ(type_of("a + b", DType::uint64, DType::int8), "int64");
  EXPECT_EQ(type_of("a + b", DType::uint8, DType::uint16), "uint16");
  EXPECT_EQ(type_of("a + b", DType::boolean, DType::uint8), "uint8");
  EXPECT_EQ(type_of("a + b", DType::boolean, DType::boolean), "int32");
  EXPECT_EQ(type_of("max(a, b)", DType::boolean, DType::boolean), "bool");
  EXPECT_EQ(type_of("a + b", DType::float16, DType::bfloat16), "float");
  EXPECT_EQ(type_of("a + 1", DType::uint8), "int32");
  EXPECT_EQ(type_of("a + 3000000000", DType::int32), "int64");
  EXPECT_EQ(type_of("a > b ? 1 : 2.5"), "float");
  EXPECT_EQ(type_of("B(a)", DType::float32, DType::int16), "int16");
}

TEST(Types, BuiltinsGiveFloatsAndReductionsWiden) {
  EXPECT_EQ(type_of("fmax(a, 0)", DType::bfloat16), "bfloat16");
  EXPECT_EQ(type_of("fabs(a)", DType::int8), "float");
  EXPECT_EQ(type_of("clamp(abs(a), a, b)", DType::int8, DType::int16), "int16");
  EXPECT_EQ(type_of("a where k in 0:2", DType::uint8, DType::uint8, "+=!"), "int32");
  EXPECT_EQ(type_of("a where k in 0:2", DType::uint8, DType::uint8, "max=!"), "uint8");
  EXPECT_EQ(type_of("a where k in 0:2", DType::uint8, DType::uint8, "logsumexp=!"), "float");
  EXPECT_EQ(type_of("a where k in 0:2", DType::float16, DType::uint8, "argmax=!"), "int64");
}

TEST(Literals, TakeTheTypeOfTheFloatThatTheyMeet) {
  const auto times = [](const std::string& factor) {
    return result("double(N) X", "Y(i) = X(i) * " + factor, {vector_of({3}, DType::float64)})[0];
  };
  EXPECT_EQ(times("0.1"), 3 * 0.1);
  EXPECT_EQ(times("-(1.0 / 3 + sqrt(2))"), 3 * -(1.0 / 3 + std::sqrt(2)));
  EXPECT_EQ(times("c where c = 0.1"), 3 * 0.1);
  EXPECT_EQ(times("float(0.1)"), 3.0 * 0.1F);
  EXPECT_EQ(type_of("a * -inf", DType::float16), "half");
  EXPECT_EQ(type_of("a * 0.5", DType::int64), "float");
  EXPECT_THAT(over({1}, "Y(i) = X(i) * 1.0000001"), are({1 + 0x1p-23}));
}

TEST(Literals, AreSpelledAsInC) {
  EXPECT_EQ(value_of("1E-3"), 1e-3F);
  EXPECT_EQ(value_of("0x1e + 010"), 40);
  EXPECT_EQ(value_of("1.5f + .25 + 7. + 0x1.8p1"), 11.75);
  EXPECT_EQ(value_of("+true + true"), 2);
  EXPECT_EQ(value_of("-inf"), -infinity);
  EXPECT_EQ(value_of("-9223372036854775807 - 1"), -0x1p63);
}

TEST(Operators, BindAsDocumented) {
  const auto with = [](const std::string& value) {
    return over({8, 4, 2}, "Y = " + value + " where a = X(0), b = X(1), c = X(2)")[0];
  };
  EXPECT_EQ(with("a - (b - c)"), 6);
  EXPECT_EQ(with("a - b - c"), 2);
  EXPECT_EQ(with("a / (b * c)"), 1);
  EXPECT_EQ(with("a - -b"), 12);
  EXPECT_EQ(with("(a > b ? b : c) + 1"), 5);
  EXPECT_EQ(with("a < b ? 1 : b < c ? 2 : 3"), 3);
  EXPECT_EQ(with("a == a < c"), 1);
  EXPECT_EQ(with("a > b || a > b && !(a >= b)"), 1);
}

TEST(Integers, DivideDownwardsAndByZeroToZero) {
  const std::vector inputs{vector_of({-7, 7, -7, 7, 5, -0x1p31}, DType::int32),
                           vector_of({2, -2, -2, 2, 0, -1}, DType::int32)};
  EXPECT_THAT(result("int(N) A, int(N) B", "Y(i) = A(i) / B(i)", inputs).values(), are({-4, -4, 3, 3, 0, -0x1p31}));
  EXPECT_THAT(result("int(N) A, int(N) B", "Y(i) = A(i) % B(i)", inputs).values(), are({1, -1, -1, 1, 0, 0}));
  EXPECT_EQ(value_of("-7 / 2"), -4);
  EXPECT_EQ(value_of("7 % -2"), -1);
}

TEST(Integers, WrapExceptInSizesAndSubscripts) {
  EXPECT_EQ(value_of("float(65536 * 65536)"), 0);
  EXPECT_EQ(value_of("uint8(200) + uint8(100)"), 44);
  EXPECT_THAT(over({0, 0, 0}, "Y(i) = float(i * 1073741824) where i in 0:N"), are({0, 0x1p30, -0x1p31}));
  EXPECT_THAT(over({0, 0, 0}, "Y(i) = int64(i) * 1073741824 where i in 0:N"), are({0, 0x1p30, 0x1p31}));
  EXPECT_THAT(over({0, 0}, "Y = float(N * 1073741824 * 2)"), are({0x1p32}));
  EXPECT_THAT(over({5, 6, 1}, "Y = X(int(X(2)) * 65536 * 65536 / 65536 / 65536)"), are({6}));
}

TEST(SixteenBits, RoundOnlyAtStoresAndCasts) {
  const std::vector x{vector_of({256}, DType::bfloat16)};
  EXPECT_EQ(result("bfloat16(N) X", "T(i) = X(i) + 1  Y(i) = T(i) - X(i)", x)[0], 1);
  EXPECT_EQ(result("bfloat16(N) X", "Y(i) = bfloat16(X(i) + 1) - X(i)", x)[0], 0);
  EXPECT_EQ(result("bfloat16(N) X", "Y(i) = X(i) + 3", x)[0], 260);
}

TEST(Floats, KeepNanAndInfinityAsWritten) {
  EXPECT_THAT(over({infinity, not_a_number, 1}, "Y(i) = X(i) * 0"), are({not_a_number, not_a_number, 0}));
  EXPECT_THAT(over({-1, 0, 1}, "Y(i) = X(i) > 0 ? log(X(i)) : 0"), are({0, 0, 0}));
  EXPECT_THAT(over({not_a_number}, "Y(i) = fmax(X(i), 2)"), are({2}));
  EXPECT_THAT(over({not_a_number}, "Y(i) = clamp(X(i), 0, 2)"), are({not_a_number}));
  EXPECT_THAT(over({0}, "Y(i) = 1 / -X(i)"), are({-infinity}));
}

TEST(Pad, PromotesItsTensorAndItsFill) {
  const std::vector x{vector_of({1, 2}, DType::uint8)};
  EXPECT_THAT(result("byte(N) X", "Y(i) = pad(X(i+1), 7) where i in 0:N", x).values(), are({2, 7}));
  EXPECT_THAT(result("byte(N) X", "Y(i) = pad(X(i+1), -1) where i in 0:N", x).values(), are({2, -1}));
  EXPECT_THAT(result("byte(N) X", "Y(i) = pad(X(i-1), 0.5) where i in 0:N", x).values(), are({0.5, 1}));
}

TEST(Types, ALaterValueIsConvertedToItsTargets) {
  const std::vector x{vector_of({200, 100}, DType::uint8)};
  EXPECT_THAT(result("byte(N) X", "Y = X(0)  Y += X(i)", x).values(), are({244}));
  EXPECT_THAT(result("byte(N) X", "Y = 0.5  Y += X(i)", x).values(), are({300.5}));
}

TEST(Interpreter, CanCarryEveryFloatInDouble) {
  const Graph graph = graph_of("def f(float(N) X) -> Y { T(i) = X(i) + 1  Y(i) = T(i) - X(i) }", {{{1}}});
  EXPECT_EQ(results_of(graph, {vector_of({0x1p30})})[0][0], 0);
  EXPECT_EQ(results_of(graph, {vector_of({0x1p30})}, Arithmetic::in_double)[0][0], 1);
}

}  // namespace
}  // namespace ricci
