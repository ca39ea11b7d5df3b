#include "graph/programs.h"

namespace ricci {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view matmul = "def mm(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }";

std::vector<std::string> texts_of(std::span<const Index> indices) {
  std::vector<std::string> texts;
  for (const Index& index : indices) texts.push_back(to_string(index));
  return texts;
}

std::vector<std::string> strides_of(const Spec& spec) {
  return texts_of(graph_of("def f(float(M,N) X) -> Y { Y +=! X(m,n) }", {spec}).arguments[0].strides);
}

TEST(Arguments, DisagreeingSizesAreBothReported) {
  EXPECT_EQ(report_of([] { graph_of(matmul, {{{8, 64}}, {{1, 4}}}); }),
            R"(<source>:1:28: error: size K is 64 in A but 1 in B
  def mm(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }
                             ^
<source>:1:16: note: K took its value here
  def mm(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }
                 ^
help: sizes never broadcast; if these dimensions are unrelated, give each its own name)");
}

TEST(Arguments, MustMatchTheSignatureExactly) {
  const Spec square{{2, 2}};
  EXPECT_THAT(refusal(matmul, {square}), HasSubstr("mm has 2 input(s) but was given 1"));
  EXPECT_EQ(refusal(matmul, {{{2, 2, 2}}, square}), "A: A has rank 2 but was given shape (2, 2, 2)");
  EXPECT_EQ(refusal(matmul, {{{2, 2}, DType::float64}, square}), "A: A has type float but was given double");
  EXPECT_EQ(refusal(matmul, {{{2, -2}}, square}), "A: A cannot have the shape (2, -2)");
  EXPECT_EQ(refusal(matmul, {square, square}, {{{2, 3}}}), "C: result C is float(2, 2) but its output is float(2, 3)");
  EXPECT_EQ(refusal("def f(float(3) X) -> Y { Y = X(0) }", {{{4}}}), "3: dimension 0 of X must be 3 but is 4");
}

TEST(Arguments, TensorsBindTypeVariablesBeforeNumbersDo) {
  const std::string source = "def f<T>(T s, T(N) X, T(N) Z) -> Y { Y(i) = s * X(i) }";
  const Spec number{.dtype = DType::float64, .by_value = true};
  const Spec halves{{4}, DType::float16};
  const Spec integers{{4}, DType::int32};
  EXPECT_EQ(graph_of(source, {number, halves, halves}).arguments[0].dtype, DType::float16);
  EXPECT_EQ(refusal(source, {number, halves, integers}), "Z: type T is half in X but int32 in Z");
  EXPECT_EQ(refusal(source, {number, integers, integers}), "s: s has type int32 but was given double");
  EXPECT_EQ(refusal("def f<T>(T(N) X) -> Y { Y(i) = X(i) % 2 }", {halves}), "X(i) % 2: '%' needs integers, not half");
}

TEST(Strides, AreKeptButForAxesOfSizeOne) {
  EXPECT_THAT(strides_of({{3, 4}, DType::float32, {0, -1}}), ElementsAre("0", "-1"));
  EXPECT_THAT(strides_of({{1, 4}, DType::float32, {999, 1}}), ElementsAre("4", "1"));
  EXPECT_THAT(strides_of({{1, 4}, DType::float32, {999, 2}}), ElementsAre("4", "2"));
}

TEST(Strides, VaryWithTheSizesInsideThem) {
  const auto dynamic = [](const Shape& strides) { return strides_of({{3, 4}, DType::float32, strides, 16, {0, 1}}); };
  EXPECT_THAT(dynamic({}), ElementsAre("N", "1"));
  EXPECT_THAT(dynamic({1, 3}), ElementsAre("1", "M"));
  EXPECT_THAT(dynamic({8, -2}), ElementsAre("2 * N", "-2"));
  EXPECT_THAT(dynamic({7, 1}), ElementsAre("X_stride0", "1"));
}

TEST(Strides, AreHonouredByTheInterpreter) {
  std::vector tensors{counting({3, 4}), HostTensor({3})};
  std::vector<DLTensor> views = views_of(tensors);
  Shape strides{4, -1};
  views[0].strides = strides.data();
  views[0].byte_offset = 3 * sizeof(float);
  interpret(graph_of("def f(float(M,N) X) -> Y { Y(m) = X(m,0) }", {{{3, 4}, DType::float32, strides}}), views);
  EXPECT_THAT(tensors[1].values(), are({3, 7, 11}));
}

TEST(DynamicSizes, OneGraphServesManySizes) {
  const Spec dynamic{.shape = {8}, .dynamic = {0}};
  const Graph graph =
      graph_of("def f(float(N) X, float(K) W) -> Y { Y(t) +=! X(2*t+k) * W(k) / N }", {dynamic, dynamic});
  EXPECT_THAT(run(graph, {counting({4}), vector_of({4, 4})})[0].values(), are({1, 5}));
  EXPECT_THAT(run(graph, {counting({8}), vector_of({8})})[0].values(), are({0, 2, 4, 6}));
  EXPECT_THAT(report_of([&] { run(graph, {counting({2}), counting({5})}); }),
              HasSubstr("f was compiled for sizes with"));
}

TEST(DynamicSizes, StayFreeBesideARunTimeScalar) {
  const Graph graph = graph_of("def f(float(N) X, int s) -> Y { Y = X(N-1-s) }",
                               {{.shape = {8}, .dynamic = {0}}, {.dtype = DType::int32}});
  EXPECT_THAT(results_of(graph, {counting({5}), HostTensor({}, {1}, DType::int32)})[0].values(), are({3}));
}

TEST(DynamicSizes, NeedNoAssumptionInPlainPrograms) {
  const Graph graph = graph_of(matmul, {{.shape = {5, 6}, .dynamic = {0}}, {.shape = {6, 7}, .dynamic = {0}}});
  EXPECT_THAT(texts_of(graph.arguments[0].shape), ElementsAre("M", "K"));
  EXPECT_THAT(texts_of(graph.arguments[2].shape), ElementsAre("M", "7"));
  EXPECT_TRUE(graph.assumptions.empty());
}

TEST(DynamicSizes, AGraphAgreesWithTheSpecialisedOneWhereverItsAssumptionsHold) {
  for (const std::string body :
       {"Y(i) = X(i) + W(i)", "Y(i) = X(i*K) - X(N-1-i)", "Y(i) = X(i/K) where i in 0:N", "Y(i) = X(i)  Y(i) += W(i-1)",
        "Y(i) = X(min(i+K, N-1)) * W(i)", "Y(i) = i >= K ? X(i-K) : W(i) where i in 0:N",
        "Y(i) = X(i) where i in 0:int(N * 0.5)", "Y(i) +=! pad(X(i+k-K/2), 0) * W(k) where i in 0:N",
        "Y(i) = X(i*(K+1))"}) {
    const std::string source = "def f(float(N) X, float(K) W) -> Y { " + body + " }";
    const Graph graph = graph_of(source, {{.shape = {6}, .dynamic = {0}}, {.shape = {3}, .dynamic = {0}}});
    int served = 0;
    for (std::int64_t sizes = 0; sizes < 64; ++sizes) {
      std::vector inputs{counting({1 + sizes / 8}), counting({1 + sizes % 8})};
      if (report_of([&] { outputs_for(graph, inputs); }) != "accepted") continue;
      EXPECT_THAT(run(graph, inputs)[0].values(), are(run(source, inputs)[0].values())) << body;
      ++served;
    }
    EXPECT_GE(served, 8) << body;
  }
}

}  // namespace
}  // namespace ricci
