#include <gmock/gmock.h>

#include "emit/emit.h"
#include "lower/lower.h"
#include "search/search.h"
#include "support/graphs.h"

namespace ricci {
namespace {

using testing::HasSubstr;
using testing::Not;

Plan untuned(std::string_view source, const std::vector<Spec>& inputs, std::string_view target = "cpu:avx512") {
  const Graph graph = graph_of(source, inputs);
  return lower(graph, choose_schedule(graph, parse_target(target)), parse_target(target));
}

TEST(UntunedForCpu, ATransposeMovesRunsAndGathersNothing) {
  const std::string source = emit(untuned("def f(float(M,N) X) -> (Y) { Y(n,m) = X(m,n) }", {{{1024, 2048}}}));
  EXPECT_THAT(source, HasSubstr("__builtin_shufflevector"));
  EXPECT_THAT(source, Not(HasSubstr("gather")));
}

TEST(UntunedForCpu, TinyMatricesFillTheLanesFromTheirBatch) {
  const Plan plan = untuned("def f(float(B,N,N) X, float(B,N,N) Y) -> (Z) { Z(b,i,j) min=! X(b,i,k) + Y(b,k,j) }",
                            {{{65536, 3, 3}}, {{65536, 3, 3}}}, "cpu:avx2");
  EXPECT_EQ(plan.kernels.front().threads(), 8);
}

TEST(UntunedForCpu, AStencilOfAnySizeIsFused) {
  const Plan plan = untuned(R"(def f(float(H,W) X) -> (Y) {
                                 Edge(y,x) = X(y,x) - X(y + 2,x + 1)
                                 Y(y,x) +=! Edge(y + r,x + s) * Edge(y + r,x + s) where r in 0:3, s in 0:3
                               })",
                            {{.shape = {4000, 4000}, .dynamic = {0, 1}}});
  EXPECT_EQ(plan.kernels.size(), 1);
}

TEST(UntunedForCpu, ALargeProductIsBlockedInPiecesThatDivideItsSum) {
  const Graph graph = graph_of("def f(float(M,K) A, float(K,N) B) -> (C) { C(m,n) +=! A(m,k) * B(k,n) }",
                               {{{3072, 2048}}, {{2048, 4096}}});
  const Nest nest = choose_schedule(graph, parse_target("cpu:avx2")).kernels.at(0).leader;
  EXPECT_GT(nest.split_of("k").tile(), 1);
  EXPECT_EQ(2048 % nest.split_of("k").tile(), 0);
}

TEST(UntunedForCpu, SpecialCasesOfMathTakeTheShortWay) {
  const auto source = [](const std::string& value) {
    return emit(untuned("def f(float(N) X) -> (Y) { Y(i) = " + value + " }", {{{4096}}}, "cpu:avx2"));
  };
  EXPECT_THAT(source("exp(-X(i) * X(i))"), HasSubstr("decay"));
  EXPECT_THAT(source("exp(-X(i))"), Not(HasSubstr("decay")));
  EXPECT_THAT(source("rsqrt(X(i) * X(i) + 1)"), Not(HasSubstr("is_tiny")));
  EXPECT_THAT(source("rsqrt(X(i) + 1)"), HasSubstr("is_tiny"));
}

TEST(UntunedForCpu, DoublesTakeHalfAsManyLanes) {
  const Plan plan = untuned("def f(double(N) X) -> (Y) { Y(i) = exp(X(i)) }", {{{1 << 20}, DType::float64}});
  EXPECT_EQ(plan.kernels.front().threads(), 8);
}

}  // namespace
}  // namespace ricci
