#include <gmock/gmock.h>

#include <locale>

#include "language/limits.h"
#include "language/program.h"
#include "support/errors.h"

namespace ricci {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string report(const std::string& source) {
  return report_of([&] { return parse(source, "ops.tc"); });
}

std::string refusal(const std::string& source) {
  return refusal_of([&] { return parse(source); });
}

std::string with_body(const std::string& body) { return "def f(float(N) X, int(N) Id, int s) -> (Y) { " + body + " }"; }
std::string refused(const std::string& body) { return refusal(with_body(body)); }
std::string canonical(const std::string& source) { return canonical_text(parse(source).defs.at(0)); }

std::string repeated(const std::string& text, size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(Errors, ShowThePlaceAndAWayOut) {
  EXPECT_EQ(report("def f(float(M,K) A) -> (S) {\r\n  # größe\r\n\tS(m) = A(m,k)\r\n}"),
            "ops.tc:3:13: error: index k is not on the left, and '=' does not reduce\n"
            "   S(m) = A(m,k)\n"
            "              ^\n"
            "help: write +=! to sum over k, or put k on the left");
}

TEST(Errors, StayShortAndValidWhateverTheSourceHolds) {
  EXPECT_LT(report(with_body("Y = " + repeated("1 + ", 500) + "$" + repeated(" + 1", 500))).size(), 600);
  EXPECT_THAT(report("def \xe9\x1b"), AllOf(HasSubstr("byte 0xE9 is not UTF-8"), HasSubstr("\n  def ? \n")));
}

TEST(Text, FilesAsPeopleSaveThemMeanTheSame) {
  const std::string clean = canonical("def f(float(N) X) -> (Y) {\n  Y(i) = X(i) * 1.5\n}\n");
  EXPECT_EQ(canonical("\xef\xbb\xbf"
                      "def f(float(N) X) -> (Y) {\r\n\tY(i) = X(i) * 1.5  # × −\r\n}"),
            clean);
  EXPECT_EQ(canonical("// \xe9\rdef f(float(N,) X,) -> Y { Y(i,) = +X(i) * 15E-1f; }"), clean);
  EXPECT_EQ(canonical("def g(float32(Size) In) -> Out { Out(at) = (In(at)) * 1.5 }"), clean);
  EXPECT_NE(canonical("def f(float(N) X) -> (Y) { Y(i) = X(i) * 1.25 }"), clean);
  EXPECT_NE(canonical("def f(float(N) X) -> (Y) { Y(i) += X(i) * 1.5 }"), clean);
  EXPECT_NE(canonical("def f(half(N) X) -> (Y) { Y(i) = X(i) * 1.5 }"), clean);
}

TEST(Text, TheLocaleChangesNothing) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::string source = with_body("Y(i) = X(i) * 12345.5");
  const std::string plain = canonical(source);
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  EXPECT_EQ(canonical(source), plain);
  std::locale::global(before);
}

TEST(Text, PastedCharactersAreNamed) {
  EXPECT_EQ(refused("Y(i) = \u2212X(i)"), "\u2212: unexpected typographic minus (U+2212)");
  EXPECT_EQ(refused("Y(i) =\u00a0X(i)"), "\u00a0: unexpected non-breaking space (U+00A0)");
  EXPECT_EQ(refused("Y(i) = X(i) * π"), "π: unexpected character 'π' (U+03C0)");
  EXPECT_THAT(report(with_body("Y[i] = X[i]")), HasSubstr("round brackets"));
  EXPECT_THAT(report(with_body("Y(i) = X(i) ** 2")), HasSubstr("pow(x, y)"));
  EXPECT_EQ(report("\xff\xfe"
                   "d"),
            "ops.tc is UTF-16; save it as UTF-8");
}

TEST(Syntax, MistakesSayWhatWasExpected) {
  EXPECT_EQ(refused("Y(i) = X(i"), "}: expected ',' or ')', not '}'");
  EXPECT_EQ(refused("Y(i) = "), "}: expected an expression, not '}'");
  EXPECT_EQ(refused("Y(i) -= X(i)"), "-: expected an assignment, not '-'");
  EXPECT_EQ(refused("Y max = X(i)"), "max: incomplete assignment");
  EXPECT_EQ(refused("Y argmax= X(i)"), "argmax: incomplete assignment");
  EXPECT_EQ(refused("Y(i) = X(2i)"), "2i: 2i is not a number");
  for (const std::string word : {"0xinf", "0xINF", "0XInfinity", "0xNaN"})
    EXPECT_EQ(refused("Y = " + word), fmt::format("{0}: {0} is not a number", word));
  EXPECT_EQ(refused("Y = 9223372036854775808"), "9223372036854775808: 9223372036854775808 does not fit in int64");
  EXPECT_EQ(refusal("def f() -> Y { Y = 1"), "1: expected a statement or '}' after this, but the text ends");
  EXPECT_EQ(refusal("def f(X) -> Y { Y = 1 }"), "X: input X has no type");
  EXPECT_EQ(refusal("def f(real(N) X) -> Y { Y = 1 }"), "real: unknown type real");
  EXPECT_EQ(refusal("def f(float(N+1) X) -> Y { Y = 1 }"), "N+1: an input's dimension must be a name or a number");
}

TEST(Syntax, EveryPrefixOfAProgramIsParsedOrRefused) {
  const std::string source =
      "def f<T>(T(N,3) X, int s) -> (T(N) Y, I) { Y(i) +=! X(i,k) > 0x1F ? pad(X(i-s,k), .5f) : -v <=> g(Y(i))"
      " where k in 0:X.1, v = 1e3, exists X(i,0); I argmin=! Y(i) }";
  for (size_t length = 1; length < source.size(); ++length) EXPECT_NE(refusal(source.substr(0, length)), "accepted");
  EXPECT_EQ(refusal(source), "accepted");
}

TEST(Names, MustBeDeclaredOnceAndUsedAsWhatTheyAre) {
  EXPECT_EQ(refused("T(i) = X(i)"), "Y: result Y is never written");
  EXPECT_EQ(refused("X(i) = 1"), "X: X is an input, so it cannot be written");
  EXPECT_EQ(refused("Y(i) += Y(i)"), "Y: Y is read before it is written");
  EXPECT_EQ(refused("Y(N) = X(N)"), "N: N is already a size, so it cannot be declared as an index");
  EXPECT_EQ(refused("Y = a where a = 1, a = 2"), "a: a is already a let, so it cannot be declared as a let");
  EXPECT_EQ(refused("Y(y0) = X(y0)"), "y0: y0 is a reserved name");
  EXPECT_EQ(refused("Y(i) = N(i)"), "N: N is a size, so it takes no subscripts");
  EXPECT_EQ(refused("Y(i) = X"), "X: X has rank 1 but is given 0 subscript(s)");
  EXPECT_EQ(refused("Y(i) = X(i)  Y(i,j) = X(i)"), "Y(i,j): Y has rank 1 but is given 2 subscript(s)");
  EXPECT_EQ(refused("Y = X.1"), "X.1: X has rank 1, so it has no such dimension");
  EXPECT_EQ(refused("Y(i) = pow(X(i))"), "pow(X(i)): pow takes 2 argument(s), not 1");
  EXPECT_THAT(report(with_body("Y(i) = sqr(X(i))")), HasSubstr("did you mean sqrt?"));
  EXPECT_EQ(refusal("def f() -> Y { Y = 1 } def f() -> Y { Y = 2 }"), "f: there are two defs named f");
  EXPECT_EQ(refusal("def f<T>(float x) -> Y { Y = x }"), "T: no input has the type T");
  EXPECT_EQ(report_of([] { return parse("def f() -> Y { Y = 1 }")["g"]; }),
            "there is no def named g; the program has f");
}

TEST(Names, NewOnesGiveWay) {
  EXPECT_EQ(refusal("def f(float(half) pad, float info) -> abs { abs(inf) = pad(inf) * half * info }"), "accepted");
  EXPECT_EQ(refused("argmax=X(0)  Y +=! X(true) * argmax"), "accepted");
}

TEST(Statements, MustHaveTheFormOfTheirReduction) {
  EXPECT_THAT(refused("Y argmin=! X(i) * X(j)"), HasSubstr("need one reduction index, but this statement has 2"));
  EXPECT_THAT(refused("Y(Id(i)) +=! X(i)"), HasSubstr("the shape of Y is unknown"));
  EXPECT_EQ(refused("Y(i) = X(i)  Y(Id(i)) logsumexp=! X(i)"), "Y(Id(i)): this reduction cannot scatter");
  EXPECT_EQ(refused("Y(i) +=! X(k) where k in 0:i"), "i: a range or a shape cannot depend on an index");
  EXPECT_EQ(refused("Y +=! X(k) where k in 0:Id(0)"), "Id(0): a range or a shape cannot depend on a tensor's values");
  EXPECT_EQ(refused("Y(i) = pad(-X(i), 0)"), "-X(i): the first argument of pad must be a read");
}

TEST(Types, AreCheckedBeforeAnyCall) {
  EXPECT_EQ(refused("Y(i) = X(X(i))"), "X(i): a subscript must be an integer, not float");
  EXPECT_EQ(refused("Y(i) = Id(i) ? 1 : 0"), "Id(i): a condition must be bool, not int32");
  EXPECT_EQ(refused("Y +=! X(i) where i in 0:2.5"), "2.5: a bound must be an integer, not float");
  EXPECT_EQ(refused("Y(i) = Id(i)  Y(i) += X(i)"), "X(i): Y holds int32, but this value is float");
  EXPECT_THAT(report(with_body("Y(i) = X(i) % 2")), HasSubstr("fmod"));
  EXPECT_EQ(refusal("def f<I>(float(N) X, I(N) Id) -> Y { Y(i) = X(Id(i) % 2) }"), "accepted");
  EXPECT_THAT(refusal("def f<T>(T(N) X) -> Y { Y = X(0.5) }"), HasSubstr("must be an integer"));
}

TEST(Scalars, ShapeARangeOnlyWhereInferenceUsesThem) {
  const auto shapes = [](const std::string& body) { return parse(with_body(body)).defs[0].inputs()[2].shapes_a_range; };
  EXPECT_TRUE(shapes("Y(i) = X(s * i)"));
  EXPECT_TRUE(shapes("Y +=! X(k) where k in 0:s"));
  EXPECT_TRUE(shapes("Y(i) +=! X(i + s * k) * Id(k)"));
  EXPECT_TRUE(shapes("Y(i) = X(i)  Y(i) +=! X(s * i + k)"));
  EXPECT_FALSE(shapes("Y(i) = X(i) * s + X(s)"));
  EXPECT_FALSE(shapes("Y(i) = X(i + s) where i in 0:4"));
  EXPECT_FALSE(shapes("Y(i) = X(i) + X((i + s) % N) + pad(X(i - s), 0)"));
  EXPECT_FALSE(shapes("Y(i,j) = X(i) * X(j) * X(i + j + s)"));
}

TEST(Limits, AreStatedInTheRefusal) {
  EXPECT_THAT(report(std::string(limits::source_bytes + 1, ' ')), HasSubstr("at most 1048576"));
  EXPECT_THAT(refused("Y = " + repeated("(", 100000)), HasSubstr("nested at most 200 deep"));
  EXPECT_THAT(refused("Y = " + repeated("-", 100000) + "1"), HasSubstr("nested at most 200 deep"));
  EXPECT_THAT(refused("Y = 1" + repeated("+1", 100000)), HasSubstr("at most 1000 operations deep"));
  EXPECT_THAT(refused("Y = b where a = 1" + repeated("+1", 600) + ", b = a" + repeated("+1", 600)),
              HasSubstr("operations deep"));
  EXPECT_THAT(refused(repeated("Y = 1;", limits::statements + 1)), HasSubstr("at most 4096 statements"));
  EXPECT_THAT(refusal("def f(float(" + repeated("N,", 17) + ") X) -> Y { Y = 1 }"), HasSubstr("the limit is 16"));
  EXPECT_THAT(refusal("def f(" + repeated("int a,", 300) + ") -> Y { Y = 1 }"),
              HasSubstr("at most 256 inputs and results"));
  std::string sum = "Y +=! 0";
  for (size_t index = 0; index <= limits::indices; ++index) sum += fmt::format(" + X(i{})", index);
  EXPECT_THAT(refused(sum), HasSubstr("at most 32 indices"));
  EXPECT_EQ(refused("Y = 1" + repeated("+1", limits::depth) + repeated(";Y += 1", limits::statements - 1)), "accepted");
}

}  // namespace
}  // namespace ricci
