#include "graph/programs.h"

namespace ricci {
namespace {

using testing::HasSubstr;

Numbers inferred(const std::string& body) {
  return result("float(N) X, float(K) W", body, {counting({10}), vector_of({1, 1, 1, 1})}).values();
}

std::string refused(const std::string& body, std::int64_t n = 10, std::int64_t k = 4) {
  return refusal("def f(float(N) X, float(K) W) -> (Y) { " + body + " }", {{{n}}, {{k}}});
}

TEST(Ranges, WindowsAndStrides) {
  EXPECT_THAT(inferred("Y(t) +=! X(t+k) * W(k)"), are({6, 10, 14, 18, 22, 26, 30}));
  EXPECT_THAT(inferred("Y(t) max=! X(3*t+k) where k in 0:2"), are({1, 4, 7}));
  EXPECT_THAT(inferred("Y(t) +=! X(t-k) * W(k)"), are({6, 10, 14, 18, 22, 26, 30}));
  EXPECT_THAT(inferred("Y(i) = X(2*i) + X(2*i+1)"), are({1, 5, 9, 13, 17}));
  EXPECT_THAT(inferred("Y(i) = X(i*K)"), are({0, 4, 8}));
  EXPECT_EQ(inferred("Y(i,j) = W(i) * W(j) * X(i+j)").size(), 16);
}

TEST(Ranges, ReversalsQuotientsAndExtremes) {
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(N-1-i)"), are({3, 2, 1}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(i/2)"), are({1, 1, 2, 2, 3, 3}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(abs(i-2))"), are({3, 2, 1, 2, 3}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(max(i-1,0))"), are({1, 1, 2, 3}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(i) * X(min(i+1,N-1))"), are({2, 6, 9}));
  EXPECT_THAT(over({10, 20, 30, 40}, "Y(i) = X((i-1) % N) where i in 0:N"), are({40, 10, 20, 30}));
}

TEST(Ranges, OnlyALeftIndexIsKeptFromGoingNegative) {
  EXPECT_THAT(inferred("Y(i) = X(i+7)"), are({7, 8, 9}));
  EXPECT_THAT(inferred("Y(i) = X(6-2*i)"), are({6, 4, 2, 0}));
  EXPECT_THAT(inferred("Y +=! X(i+7)"), are({45}));
}

TEST(Ranges, LaterStatementsReadATensorInItsOwnCoordinates) {
  EXPECT_THAT(over({1, 4, 9, 16}, "Y(i) = X(i) - X(i-1)"), are({3, 5, 7}));
  EXPECT_THAT(over({1, 4, 9, 16}, "D(i) = X(i) - X(i-1)  Y(i) = D(i) * X(i) + D.0"), are({15, 48, 115}));
  EXPECT_THAT(over({1}, "D(i) = i where i in -2:1  Y(i) = D(i-2)"), are({-2, -1, 0}));
}

TEST(Ranges, ClausesSetAndBorrowRanges) {
  EXPECT_THAT(inferred("Y +=! 1 where k in 0:4"), are({4}));
  EXPECT_THAT(inferred("Y(i) = 2 where exists W(i)"), are({2, 2, 2, 2}));
  EXPECT_THAT(inferred("Y(i) = X(j) where j = 3 * i + 1, unused = W(i + 3) + W(other)"), are({1, 4, 7}));
  EXPECT_THAT(inferred("Y(i) = X(i) where i in 0:9, i in K - 1:X.0 / 2"), are({3, 4}));
  EXPECT_THAT(inferred("Y(i) = X(i) where i in 0:int(N * 0.25) + (K > 3 ? 1 : 0)"), are({0, 1, 2}));
}

TEST(Ranges, PadTakesPartOnlyThroughBareIndices) {
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(i) + pad(X(i+1), 10)"), are({3, 5, 13}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = pad(X(i), 10)"), are({1, 2, 3}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = pad(X(i-1), -X(i))"), are({-1, 1, 2}));
  EXPECT_EQ(refused("Y(i) = pad(X(i+1), 0)"), "i: the range of index i cannot be inferred");
}

TEST(Ranges, AnEmptyRangeIsFineAndANegativeOneIsNot) {
  EXPECT_THAT(over({}, "Y +=! X(i)"), are({0}));
  EXPECT_THAT(over({}, "Y *=! X(i)"), are({1}));
  EXPECT_THAT(over({}, "Y max=! X(i)"), are({-infinity}));
  EXPECT_THAT(over({}, "Y logsumexp=! X(i)"), are({-infinity}));
  EXPECT_THAT(over({}, "Y(i) = X(i) + X(7)"), are({}));
  EXPECT_EQ(refused("Y(i) +=! X(i+k) * W(k)", 4, 5), "accepted");
  EXPECT_EQ(refused("Y(i) +=! X(i+k) * W(k)", 2, 5), "i: index i has the negative range 0:-2");
  EXPECT_EQ(refused("Y argmax=! X(i)", 0), "i: i has an empty range, so there is no extreme to find");
}

TEST(Ranges, AnIndexThatNothingBoundsIsRefused) {
  EXPECT_EQ(refused("Y(i) = 1"), "i: the range of index i cannot be inferred");
  EXPECT_EQ(refused("Y(t) +=! X(t+k)"), "t: the range of index t cannot be inferred");
  EXPECT_THAT(report_of([] { graph_of("def f(float(Count) X) -> Y { Y +=! X(i) / Cuont }", {{{3}}}); }),
              HasSubstr("did you mean Count?"));
  EXPECT_THAT(refused("Y +=! 1 where i in 0:4000000000, j in 0:4000000000"), HasSubstr("the limit is 2^56"));
}

TEST(Reads, OneThatIsProvedOutOfRangeIsRefused) {
  EXPECT_EQ(refused("Y(i,j) = W(i) * W(j) * X(i+j)", 4, 3),
            "X(i+j): subscript i+j reaches 4, but dimension 0 of X has the range 0:4");
  EXPECT_THAT(refused("Y(i) = i > 0 && X(i-1) > 0 where i in 0:N"), HasSubstr("reaches -1"));
  EXPECT_THAT(refused("Y(i) = X(i % 11) where i in 0:30"), HasSubstr("reaches 10"));
  EXPECT_THAT(refused("Y(i) = pad(X(int(W(i+1))), 0) where i in 0:K"), HasSubstr("W(i+1): subscript i+1 reaches 4"));
  EXPECT_EQ(refused("Y(i) = X(i - i % 4 + 1) where i in 0:12"), "accepted");
}

TEST(Reads, OnlyAChosenArmCanFault) {
  EXPECT_THAT(over({5, 6, 7}, "Y(i) = i > 0 ? X(i-1) : 0 where i in 0:N"), are({0, 5, 6}));
  EXPECT_THAT(over({1, 0, 7}, "Y(i) = X(i) < 5 ? X(int(X(i))) : 9"), are({0, 1, 9}));
  EXPECT_EQ(report_of([] { over({5, 6, 7}, "Y(i) = i < 2 ? X(i-1) : 0 where i in 0:N"); }),
            "subscript -1 is out of range for dimension 0 of X, whose size is 3");
}

TEST(Reads, AreCheckedOnlyWhereNothingProvesThem) {
  const auto outside = [](const std::string& value) {
    const Graph graph = graph_of("def f(float(N) X) -> Y { Y(i) = " + value + " where i in 0:N }", {{{8}}});
    return reads_in(graph.tensors.back().stage->body).back()->outside;
  };
  EXPECT_EQ(outside("pad(X(i), 0)"), Outside::never);
  EXPECT_EQ(outside("i % 2 == 0 ? X(i / 2) : 0"), Outside::never);
  EXPECT_EQ(outside("i == 0 ? 0 : X(i - 1)"), Outside::padded);
  EXPECT_EQ(outside("i >= 2 && i + 2 < N ? X(i - 2) + X(i + 2) : 0"), Outside::padded);
  EXPECT_EQ(outside("i >= 1 ? X(i - 2) : 0"), Outside::checked);
  EXPECT_EQ(outside("X(int(X(i)))"), Outside::checked);
}

TEST(Reads, ABadGatherGivesNanAndNamesTheTensor) {
  std::vector tensors{vector_of({1, 2, 3}), vector_of({2, 3, 0}, DType::int32), HostTensor({3})};
  const Graph graph =
      graph_of("def f(float(V) T, int(N) I) -> Y { Y(n) = T(I(n)) }", {tensors[0].spec(), tensors[1].spec()});
  EXPECT_THAT(report_of([&] { interpret(graph, views_of(tensors)); }),
              HasSubstr("3 is out of range for dimension 0 of T"));
  EXPECT_THAT(tensors[2].values(), are({3, not_a_number, 1}));
}

TEST(Ranges, AScalarCanShapeThemAfterTheTargetHas) {
  Spec step{.dtype = DType::int64, .by_value = true};
  step.value = 2;
  const Graph graph = graph_of("def f(float(N) X, int s) -> (float(3) Y) { Y(t) +=! X(s*t+k) }", {{{6}}, step});
  EXPECT_THAT(results_of(graph, {counting({6}), HostTensor({}, {2}, DType::int32)})[0].values(), are({1, 5, 9}));
}

TEST(Ranges, ABoolCountsAsZeroOrOne) {
  const auto with_flag = [](const std::string& body, bool is_set) {
    Spec flag{.dtype = DType::boolean, .by_value = true};
    flag.value = is_set ? 1 : 0;
    const Graph graph = graph_of("def f(float(N) X, bool flag) -> Y { " + body + " }", {{{4}}, flag});
    return results_of(graph, {counting({4}), HostTensor({}, {is_set ? 1.0 : 0.0}, DType::boolean)})[0].values();
  };
  EXPECT_THAT(with_flag("Y(i) = X(i + flag)", true), are({1, 2, 3}));
  EXPECT_THAT(with_flag("Y(i) = X(i + flag)", false), are({0, 1, 2, 3}));
  EXPECT_THAT(with_flag("Y(i) = X(i) + X(i + !flag)", false), are({1, 3, 5}));
  EXPECT_THAT(with_flag("Y(i) = X(i + 2 * flag + (N > 3))", true), are({3}));
}

TEST(Ranges, AnIntegerScalarCanShapeThem) {
  const std::string source = "def f(float(N) X, int step, int at) -> Y { Y(i) = X(step * i) + X(at) }";
  const Spec number{.dtype = DType::int64, .by_value = true};
  Spec step = number;
  step.value = 4;
  const HostTensor four({}, {4}, DType::int32);
  const HostTensor one({}, {1}, DType::int32);
  EXPECT_THAT(run(graph_of(source, {{{10}}, step, number}), {counting({10}), four, one})[0].values(), are({1, 5, 9}));
  EXPECT_EQ(refusal(source, {{{10}}, number, number}), "step: step shapes a range, so its value must be known");
}

}  // namespace
}  // namespace ricci
