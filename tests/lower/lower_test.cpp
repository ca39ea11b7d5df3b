#include <fmt/format.h>

#include "lower/lowered.h"
#include "support/errors.h"

namespace ricci {
namespace {

using testing::HasSubstr;
using testing::SizeIs;

constexpr std::string_view twice = "def twice(float(N) X) -> Y { Y(i) = 2 * X(i) }";
constexpr std::string_view sum = "def sum(float(N) X) -> S { S() +=! X(i) }";
constexpr std::string_view softmax = R"(def softmax(float(R,C) X) -> Y {
  Top(r) max=! X(r,c)
  Total(r) +=! exp(X(r,c) - Top(r))
  Y(r,c) = exp(X(r,c) - Top(r)) / Total(r)
})";
constexpr std::string_view linear = "def linear<T>(T(M,K) X, T(N,K) W) -> Y { Y(m,n) +=! X(m,k) * W(n,k) }";
constexpr std::string_view attention = R"(def attention(bfloat16(N,D) Q, bfloat16(N,D) K, bfloat16(N,D) V) -> Out {
  Dot(i,j) +=! Q(i,d) * K(j,d)
  Score(i,j) = j <= i ? Dot(i,j) * 0.125 : -inf
  Top(i) max=! Score(i,j)
  P(i,j) = exp(Score(i,j) - Top(i))
  Total(i) +=! P(i,j)
  Out(i,d) +=! P(i,j) / Total(i) * V(j,d)
})";

TEST(Guards, SizesThatDivideNeedNone) {
  EXPECT_EQ(Lowered::tests_in(Lowered(twice, {floats({16})}, "\nkernel Y\naxis i: lane 4").plan.kernels[0].body), 0);
  EXPECT_EQ(Lowered::tests_in(Lowered(twice, {floats({17})}, "\nkernel Y\naxis i: lane 4").plan.kernels[0].body), 2);
}

TEST(Guards, OneTestPicksABodyThatHasNone) {
  const Lowered lowered(twice, {floats({1001})}, "\nkernel Y: split_edges\naxis i: register 4, lane 32, vector 4");
  const If choice = lowered.all<If>().front();
  EXPECT_THAT(choice.guard.tests(), SizeIs(1));
  EXPECT_EQ(Lowered::tests_in(choice.then_block), 0);
  EXPECT_THAT(Lowered::all_in<Load>(choice.then_block), SizeIs(4));
}

TEST(Guards, OnlyALoopsLastStepMasksItsTerms) {
  const std::vector<For> loops =
      Lowered(sum, {floats({1000})}, "\nkernel S\naxis i: lane 32, vector 4", 1e-4).all<For>();
  ASSERT_THAT(loops, SizeIs(2));
  EXPECT_EQ(Lowered::tests_in(loops[0].body), 0);
  EXPECT_GT(Lowered::tests_in(loops[1].body), 0);
}

TEST(Guards, AnUnevenSplitOfAnUnevenSplitVisitsEachPointOnce) {
  const Lowered lowered(sum, {HostTensor({15}, std::vector<double>(15, 1))}, "\nkernel S\naxis i: serial 2, lane 3", 0);
  EXPECT_THAT(lowered.plan.kernels, SizeIs(1));
}

TEST(Guards, TheBlocksOfAClusterAgreeOnWhetherTheyAreAtAnEdge) {
  const Lowered lowered("def rows(float(I,J) X) -> Y { Y(i) +=! X(i,j) }", {floats({3, 11})},
                        "\nkernel Y: split_edges\naxis j: cluster 3, lane 4");
  EXPECT_EQ(lowered.plan.kernels[0].cluster_size, 3);
}

TEST(Guards, TheBlocksOfAClusterTakeTheSameStepsUnderAMask) {
  constexpr std::string_view masked = R"(def masked(float(I,K) X, float(J,K) W) -> Y {
    Dot(i,j) +=! X(i,k) * W(j,k)
    Y(i) max=! j <= i ? Dot(i,j) : -inf
  })";
  const Lowered lowered(masked, {floats({12, 8}), floats({12, 8})}, "\nkernel Y\naxis j: cluster 2\naxis k: cluster 2");
  EXPECT_EQ(lowered.plan.kernels[0].cluster_size, 4);
}

TEST(Guards, ATestThatHoldsInOnePeeledLoopMayFailInTheNext) {
  constexpr std::string_view inside = R"(def inside(float(I,J) X) -> Y {
    Y(i,j) = X(i,j)
    Y(i,j) += 1 where i in 0:I, j in 1:J - 1
  })";
  const Lowered lowered(inside, {floats({9, 13})}, "\nkernel Y: split_edges\naxis i: lane 4\naxis j: serial 13");
  EXPECT_GT(lowered.all<For>().size(), 1);
}

TEST(Guards, AnAlignedOutputAxisMayBeReadInsideAReduction) {
  const Lowered lowered("def columns(float(I,J) X) -> Y { Y(j) +=! X(i,j) }", {floats({5, 19})},
                        "\nkernel Y\naxis j: lane 4, vector 4, align");
  EXPECT_THAT(lowered.all<For>(), testing::Not(testing::IsEmpty()));
}

TEST(Fusion, ARowThatFitsInRegistersIsLoadedOnce) {
  const Lowered lowered(softmax, {floats({3, 256})}, "\nkernel Y\naxis c: register 2, lane 32, vector 4");
  EXPECT_THAT(lowered.all<Load>(), SizeIs(2));
  EXPECT_THAT(lowered.all<Shuffle>(), SizeIs(10));
  EXPECT_EQ(lowered.plan.workspace_bytes, 0);
}

TEST(Fusion, DependentSumsShareTheLoopOfWhatTheyDependOn) {
  const auto loops = [](std::string_view source, const std::string& settings, HostTensor input) {
    return Lowered(source, {std::move(input)}, "factor\nkernel S: " + settings + "\naxis i: warp 2, lane 32, vector 2",
                   1e-4)
        .all<For>()
        .size();
  };
  constexpr std::string_view log_sum = "def f(float(N) X) -> S { S() logsumexp=! 10 * X(i) }";
  EXPECT_EQ(loops(log_sum, "", floats({1024})), 2);
  EXPECT_EQ(loops(log_sum, "one_pass", floats({1024})), 1);

  constexpr std::string_view variance =
      "def f(float(N) X) -> S { M() +=! X(i) / N  S() +=! (X(i) - M()) * (X(i) - M()) / N }";
  EXPECT_EQ(loops(variance, "one_pass", HostTensor::random({1024}, DType::float32, 1, 9999, 10001)), 1);
}

TEST(Fusion, TheCheapestOrderOfContractionComesFirst) {
  const Graph graph = graph_of("def f(float(M,K) A, float(K,N) B, float(N) V) -> Y { Y(m) +=! A(m,k) * B(k,n) * V(n) }",
                               {{{50, 60}}, {{60, 70}}, {{70}}});
  const Prepared prepared = prepare(graph, {.factor = true});
  EXPECT_EQ(prepared.graph[prepared.find("Y_2")].shape, std::vector<Index>{60});
}

TEST(Memory, OddRowsAreReadInAlignedVectors) {
  const Lowered lowered("def f(float(R,C) X) -> S { S(r) +=! X(r,c) }", {floats({5, 1001})},
                        "\nkernel S\naxis c: lane 32, vector 4, align", 1e-4);
  const auto is_wide = [](const For& loop) {
    return Lowered::tests_in(loop.body) == 0 && Lowered::all_in<Load>(loop.body).front().results.size() == 4;
  };
  EXPECT_TRUE(std::ranges::any_of(lowered.all<For>(), is_wide));
}

TEST(Memory, APipelineHasOneBarrierAStep) {
  const Lowered lowered(linear, {floats({16, 64}), floats({32, 64})},
                        "\nkernel Y: depth 3\naxis m: lane 4, vector 4\naxis n: register 4, lane 8\naxis k: serial 2, "
                        "vector 4\nshared X: at k\nshared W: at k");
  EXPECT_THAT(lowered.all<Barrier>(), SizeIs(1));
  EXPECT_THAT(lowered.all<AsyncCopy>(), SizeIs(6));
}

TEST(Memory, LoadsFinishBeforeTheCopyEngineRefillsTheirSlot) {
  const Lowered lowered(linear, {floats({32, 64}), floats({4, 64})},
                        "\nkernel Y: depth 2, tma\naxis m: lane 32\naxis k: vector 4\nshared X: at k");
  EXPECT_TRUE(lowered.all<Arrive>().front().follows_loads);
}

TEST(Memory, AProducerGivesItsRegistersAwayOnEveryTargetWithACopyEngine) {
  for (const char* target : {"cuda:sm_90", "cuda:sm_100", "cuda:sm_120"}) {
    const Lowered lowered(linear, {floats({256, 64}), floats({4, 64})},
                          "\nkernel Y: depth 2, tma\naxis m: warp 8, lane 32\naxis k: vector 4\nshared X: at k", 1e-4,
                          parse_target(target));
    EXPECT_GT(lowered.plan.kernels[0].body_registers, 0) << target;
  }
}

TEST(Memory, NoCopyIsLeftUnderWayIntoABoxThatNothingReads) {
  const Lowered lowered("def f(float(N,K) A, int32(M,K) I) -> Y { Y(m) +=! pad(A(N + m, I(m,k)), 1) }",
                        {floats({4, 4}), HostTensor::random({8, 4}, DType::int32, 1, 0, 3)},
                        "\nkernel Y\naxis m: lane 8\nshared I: at k");
  EXPECT_THAT(lowered.all<AsyncCopy>(), SizeIs(0));
}

TEST(Memory, TemporariesThatAreNotLiveTogetherShareTheWorkspace) {
  const Lowered lowered(
      "def f(float(N) X) -> D { A(i) = X(i) + 1  B(i) = A(i) * 2  C(i) = B(i) - 3  D(i) = C(i) * C(i) }",
      {floats({64})}, "\nkernel A\nkernel B\nkernel C\nkernel D");
  EXPECT_EQ(lowered.plan.workspace_bytes, 2 * 256);
}

TEST(TensorCores, AttentionChainsTwoProductsAndSkipsMaskedSteps) {
  const std::vector inputs(3, floats({200, 32}, DType::bfloat16));
  const std::string splits =
      "\naxis i: warp 4, register 2, lane 8\naxis d: register 4, lane 4, vector 2\naxis j: register 4, lane 4, vector "
      "2\nshared K: at j\nshared V: at j";
  const Lowered by_warps(attention, inputs, "factor\nkernel Out: one_pass, depth 2, mma" + splits, 1e-2);
  EXPECT_EQ(by_warps.plan.workspace_bytes, 0);
  EXPECT_THAT(by_warps.all<WarpProduct>(), testing::Not(testing::IsEmpty()));

  const Lowered by_groups(attention, inputs, "factor\nkernel Out: one_pass, depth 2, wgmma, tma" + splits, 1e-2);
  EXPECT_THAT(by_groups.all<Barrier>(), testing::IsEmpty());
  EXPECT_FALSE(Lowered::all_in<For>(by_groups.plan.kernels[0].producer).front().end.constant());
}

TEST(TensorCores, APlainProductSkipsMaskedSteps) {
  const std::vector inputs{floats({200, 152}, DType::bfloat16), floats({32, 152}, DType::bfloat16)};
  const std::string splits =
      "\naxis m: warp 4, register 2, lane 8\naxis n: register 4, lane 4, vector 2\naxis k: register 4, lane 4, vector 2"
      "\nshared W: at k";
  for (const std::string mask : {"k <= m", "m <= k", "k + 100 < m && m < k + 110"}) {
    const std::string source =
        "def f(bfloat16(M,K) X, bfloat16(N,K) W) -> Y { Y(m,n) +=! (" + mask + " ? X(m,k) : 0) * W(n,k) }";
    for (const std::string settings : {"mma", "depth 3, mma", "depth 2, wgmma", "depth 2, wgmma, tma"}) {
      const std::vector loops =
          Lowered(source, inputs, fmt::format("\nkernel Y: {}{}", settings, splits), 0.1).all<For>();
      EXPECT_FALSE(loops.back().begin.constant() && loops.back().end.constant()) << mask << ": " << settings;
    }
  }
}

TEST(Guards, ASoftmaxsWeightsAreSkippedUnlessARowMayBeAllMasked) {
  const auto is_skipped = [](const std::string& mask) {
    const std::string source = "def f(float(N,N) X) -> Y { S(i,j) = " + mask +
                               " ? X(i,j) : -inf  Top(i) max=! S(i,j)  Y(j) +=! exp(S(i,j) - Top(i)) }";
    return !Lowered(source, {floats({20, 20})}, "\nkernel Top\nkernel Y", 1e-4).all<For>().front().begin.constant();
  };
  EXPECT_TRUE(is_skipped("j <= i"));
  EXPECT_TRUE(is_skipped("j <= i && i < j + 3"));
  EXPECT_FALSE(is_skipped("j < i"));
}

TEST(TensorCores, FloatsInPiecesKeepTheirAccuracyAndInfinities) {
  HostTensor x = floats({32, 64});
  x.set(0, INFINITY);
  const Lowered lowered(linear, {x, floats({16, 64})},
                        "pieces\nkernel Y: mma\naxis m: register 2, lane 8\naxis n: lane 4, vector 2\naxis k: register "
                        "2, lane 4, vector 2",
                        2e-6);
  EXPECT_THAT(lowered.all<WarpProduct>(), SizeIs(6));
}

TEST(Teams, EachLoopHasItsOwnExchangeOfEqualPartials) {
  const Lowered lowered(
      "def f(float(I) X) -> Y { T(l) max=! X(i) where l in 0:3  All() +=! T(l)  Y(l) = T(l) - All() }", {floats({12})},
      "\nkernel Y\naxis l: serial 3\naxis i: lane 12");
  EXPECT_THAT(lowered.all<For>(), SizeIs(2));
}

TEST(Teams, LanesThatStoreNothingStillShuffle) {
  const Lowered lowered("def f(float(I) X, float(N,K) W) -> (Y, Z) { Y(i) = X(i)  Z(n) +=! W(n,k) }",
                        {floats({32}), floats({2, 2})},
                        "\nkernel Y\naxis i: lane 32\nalso Z\naxis n: vector 2\naxis k: lane 2");
  EXPECT_THAT(lowered.all<Shuffle>(), SizeIs(1));
}

TEST(Schedules, OneThatDoesNotFitIsRefusedWithTheReason) {
  const Graph graph = graph_of(linear, {{{512, 512}}, {{512, 512}}});
  const auto refusal = [&](const std::string& kernels, std::string_view target = "cuda:sm_90") {
    return report_of(
        [&] { std::ignore = lower(graph, parse_schedule("schedule 1\n" + kernels), parse_target(target)); });
  };
  EXPECT_THAT(refusal(""), HasSubstr("no kernel writes Y"));
  EXPECT_THAT(refusal("kernel Z"), HasSubstr("names a tensor Z, but linear has only X, W, Y"));
  EXPECT_THAT(refusal("kernel Y\naxis q: lane 2"), HasSubstr("no axis q; its axes are k, m, n"));
  EXPECT_THAT(refusal("kernel Y\naxis m: warp 64, lane 32"), HasSubstr("2048 threads"));
  EXPECT_THAT(refusal("kernel Y\naxis m: lane 256\nshared X"), HasSubstr("shared memory"));
  EXPECT_THAT(refusal("kernel Y\naxis k: cluster 2", "cuda:sm_80"), HasSubstr("no clusters"));
  EXPECT_THAT(refusal("kernel Y: depth 2, tma\naxis m: serial 2, lane 32\naxis k: cluster 2, vector 4\nshared X: at k"),
              HasSubstr("only after the last loop"));
  EXPECT_THAT(refusal("kernel Y: wgmma\naxis m: warp 4, lane 8", "cuda:sm_100"), HasSubstr("needs sm_90"));
}

}  // namespace
}  // namespace ricci
