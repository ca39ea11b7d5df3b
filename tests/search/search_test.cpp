#include "search/search.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "graph/gradient/gradient.h"
#include "lower/lower.h"
#include "ricci/error.h"
#include "search/graph_search.h"
#include "search/model/correction.h"
#include "support/graphs.h"

namespace ricci {
namespace {

const Target gpu = parse_target("cuda:sm_90");

Graph closest(std::int64_t points) {
  return graph_of(
      "def closest(float(N,D) X, float(M,D) Y) -> Least { Gap(n,m) +=! abs(X(n,d) - Y(m,d))  Least(n) min=! Gap(n,m) }",
      {{{points, 3}}, {{points, 3}}});
}

TEST(Search, GivesTheSameScheduleEveryTime) {
  EXPECT_EQ(choose_schedule(closest(300), gpu), choose_schedule(closest(300), gpu));
}

TEST(Search, NeverStoresAPairwiseTensorAndBeatsThePlainSchedule) {
  const Graph graph = closest(100'000);
  const Schedule schedule = choose_schedule(graph, gpu);
  EXPECT_LE(lower(graph, schedule, gpu).workspace_bytes.offset(), 7 * 4 * 100'000);
  EXPECT_LT(5 * predicted_seconds(graph, schedule, gpu), predicted_seconds(graph, plain_schedule(graph, gpu), gpu));
}

TEST(Search, KeepsOnlyTheRowStatisticsBetweenTheKernelsOfANormsGradient) {
  const Graph forward = graph_of(R"(
    def norm(float(M,N) X, float(N) W) -> Y {
      Total(m) +=! X(m,n)
      Centred(m,n) = X(m,n) - Total(m) / N
      Spread(m) +=! Centred(m,n) * Centred(m,n)
      Y(m,n) = Centred(m,n) * rsqrt(Spread(m) / N) * W(n)
    })",
                                 {{{8000, 1280}}, {{1280}}});
  const Graph graph = gradient(forward, {{0, 1}, {0}});
  for (const Target& target : {gpu, parse_target("cpu:avx2")})
    EXPECT_LT(lower(graph, choose_schedule(graph, target), target).workspace_bytes.offset(), 8000 * 1280)
        << target.name;
}

TEST(Search, FillsTheMachineWithOneLongSum) {
  const Graph graph = graph_of("def sum(float(N) X) -> S { S() +=! X(i) }", {{{100'000'007}}});
  EXPECT_GE(lower(graph, choose_schedule(graph, gpu), gpu).kernels.front().block.extent().offset(), gpu.cores / 2);
}

TEST(Search, PutsA16BitProductOnTensorCores) {
  const Graph graph = graph_of("def f(half(M,K) A, half(K,N) B) -> C { C(m,n) +=! A(m,k) * B(k,n) }",
                               {{{1000, 520}, DType::float16}, {{520, 1000}, DType::float16}});
  EXPECT_TRUE(choose_schedule(graph, gpu).kernels.back().uses_tensor_cores());
  EXPECT_FALSE(choose_schedule(graph, parse_target("cuda:sm_75")).kernels.back().uses_tensor_cores());
}

TEST(Search, PutsAGatheredFactorOnTensorCores) {
  const Graph graph = graph_of("def f(half(M,K) A, int32(R) I, half(K,N) B) -> C { C(r,n) +=! A(I(r),k) * B(k,n) }",
                               {{{1000, 512}, DType::float16}, {{3000}, DType::int32}, {{512, 768}, DType::float16}});
  EXPECT_TRUE(choose_schedule(graph, gpu).kernels.back().uses_tensor_cores());
}

TEST(Search, TakesAnotherScheduleIfTheFirstSpillsOrDoesNotCompile) {
  const Graph graph = closest(2000);
  const Schedule first = choose_schedule(graph, gpu);
  const auto reporting = [&](const std::function<Compiled()>& of_first) -> Inspector {
    return [&first, of_first](const Schedule& schedule) {
      return std::vector(schedule.kernels.size(), schedule == first ? of_first() : Compiled{16, 0});
    };
  };
  EXPECT_EQ(choose_schedule(graph, gpu, reporting([] { return Compiled{16, 0}; })), first);
  EXPECT_NE(choose_schedule(graph, gpu, reporting([] { return Compiled{16, 600}; })), first);
  EXPECT_NE(choose_schedule(graph, gpu, reporting([]() -> Compiled { throw Error("no"); })), first);
}

TEST(Search, WeighsNoMoreSchedulesForEachStageOfALongerPipeline) {
  const auto weighed_for_each = [](int stages) {
    std::string source = fmt::format("def f(float(N) S0) -> S{} {{", stages);
    for (int stage = 0; stage < stages; ++stage)
      source += fmt::format(" S{0}(i) = S{1}(i) * S{1}(i + 2)", stage + 1, stage);
    const Graph graph = graph_of(source + " }", {{{1 << 20}}});
    GraphSearch search(graph, gpu);
    EXPECT_LT(search.choose().kernels.size(), stages / 3);
    return static_cast<double>(search.census().weighed) / stages;
  };
  EXPECT_LT(weighed_for_each(200), 1.2 * weighed_for_each(50));
}

TEST(Explorer, ProposesEachScheduleOnce) {
  const Graph graph = closest(64);
  Explorer explorer(graph, gpu);
  std::set<std::string> seen;
  for (int round = 0; round < 3; ++round) {
    for (const Schedule& schedule : explorer.propose(6)) {
      EXPECT_TRUE(seen.insert(to_string(schedule)).second);
      explorer.observe(schedule, std::vector(schedule.kernels.size(), 1e-5));
    }
  }
  EXPECT_GE(seen.size(), 18);
}

TEST(Correction, LearnsWhereTheModelIsWrongAndIsSureOnlyThere) {
  Correction correction;
  for (const double trait : {0.0, 0.2, 0.4, 8.0, 8.2, 8.4}) correction.add({trait}, trait < 4 ? 0.5 : -0.2);
  EXPECT_NEAR(correction(std::array{0.3}).mean, 0.5, 0.03);
  EXPECT_NEAR(correction(std::array{8.1}).mean, -0.2, 0.03);
  EXPECT_GT(correction(std::array{4.0}).spread, 3 * correction(std::array{0.3}).spread);
}

}  // namespace
}  // namespace ricci
