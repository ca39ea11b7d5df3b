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

TEST(UntunedForCpu, DoublesTakeHalfAsManyLanes) {
  const Plan plan = untuned("def f(double(N) X) -> (Y) { Y(i) = exp(X(i)) }", {{{1 << 20}, DType::float64}});
  EXPECT_EQ(plan.kernels.front().threads(), 8);
}

}  // namespace
}  // namespace ricci
