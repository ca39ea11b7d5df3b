#include "lower/lowered.h"
#include "lower/print.h"
#include "ricci/error.h"

namespace ricci {
namespace {

using testing::HasSubstr;
using testing::Not;

/// With a cache so small that every tensor is worth prefetching.
Target small_cpu() {
  Target target = parse_target("cpu:avx2");
  target.l1_bytes = target.l2_bytes = 2048;
  return target;
}

std::string lowered(std::string_view source, std::vector<HostTensor> inputs, const std::string& schedule) {
  return to_string(Lowered(source, std::move(inputs), "\n" + schedule, 1e-4, small_cpu()).plan);
}

constexpr std::string_view blur_thrice = R"(def blur_thrice(float(H,W) X) -> Y {
  A(y,x) = X(y,x) + X(y + 2,x + 1)
  B(y,x) = A(y,x + 1) * A(y + 1,x) + A(y + 3,x)
  Y(y,x) = B(y,x) - B(y + 2,x + 2)
})";

TEST(Casts, AreLeftToTheStoreOnlyFromFloat) {
  constexpr std::string_view narrow = "def narrow<T>(T(N) X) -> Y { Y(i) = bfloat16(X(i)) }";
  const auto rounds = [&](DType type) {
    const Lowered cast(narrow, {floats({40}, type)}, "\nkernel Y\naxis i: lane 8", 0, small_cpu());
    return std::ranges::contains(cast.all<Compute>(), Op::round_to_bfloat16, &Compute::op);
  };
  EXPECT_FALSE(rounds(DType::float32));
  EXPECT_TRUE(rounds(DType::float64));
}

TEST(SlidingWindows, EachStepFillsOnlyTheNewRowsOfEveryStage) {
  for (const std::string rows : {"1", "2", "3"}) {
    const Lowered pipeline(blur_thrice, {floats({40, 29})},
                           "\nkernel Y\naxis y: serial 7, vector " + rows +
                               "\naxis x: serial 2, lane 8\nshared X: at y\nshared A: at y\naxis y: vector 2\n"
                               "shared B: at y",
                           1e-4, small_cpu());
    const auto resumes = [](const For& loop) { return loop.counter.name().starts_with("row") && loop.begin != 0; };
    EXPECT_GE(std::ranges::count_if(pipeline.all<For>(), resumes), 3) << rows;
  }
}

TEST(SlidingWindows, ABoxWhoseRowsLieAlongTheLanesIsFilledWhole) {
  EXPECT_THAT(lowered(blur_thrice, {floats({40, 29})}, "kernel Y\naxis y: serial 5, lane 8\nshared B: at y"),
              Not(HasSubstr("min(")));
}

TEST(Prefetching, FollowsTheLoopThatRunsLongEnough) {
  constexpr std::string_view columns = "def columns(float(R,C) X) -> Y { Y(c) +=! X(r,c) }";
  const std::string split = "\naxis c: register 4, lane 8";
  EXPECT_THAT(lowered(columns, {floats({100, 64})}, "kernel Y: depth 2" + split), HasSubstr("prefetch X"));
  EXPECT_THAT(lowered(columns, {floats({100, 64})}, "kernel Y" + split), Not(HasSubstr("prefetch")));
}

TEST(Prefetching, ReadsNoSubscriptPastTheLastStep) {
  constexpr std::string_view bags = "def bags(float(V,D) T, int32(B,L) Row) -> Y { Y(b,d) +=! T(Row(b,l), d) }";
  for (const std::int64_t length : {3, 21}) {
    EXPECT_THAT(lowered(bags, {floats({50, 32}), HostTensor::random({9, length}, DType::int32, 1, 0, 50)},
                        "kernel Y: depth 2\naxis d: register 4, lane 8\naxis l: vector 2"),
                HasSubstr("prefetch T"));
  }
}

TEST(BlockedSums, OneCopyServesTheWholeTile) {
  constexpr std::string_view layer = R"(def layer(float(K,M) A, float(K,N) B) -> (Y, Least) {
    Sum(m,n) +=! A(k,m) * B(k,n)
    Least(m,n) min=! A(k,m) - B(k,n)
    Y(m,n) = tanh(Sum(m,n))
  })";
  const Lowered blocked(layer, {floats({21, 11}), floats({21, 19})},
                        "\nkernel Y\naxis m: serial 3, vector 2\naxis n: serial 2, lane 8\naxis k: serial 5\n"
                        "also Least\nshared B: at k",
                        1e-4, small_cpu());
  EXPECT_THAT(blocked.all<For>().front().counter.name(), testing::StartsWith("k"));
}

TEST(BlockedSums, NothingIsReducedFromAPartialResult) {
  constexpr std::string_view spread = R"(def spread(float(M,K) A, float(K,N) B) -> Y {
    Top(m,n) max=! A(m,k) + B(k,n)
    Y(m,n) +=! abs(A(m,k) + B(k,n) - Top(m,n))
  })";
  const Lowered plain(spread, {floats({6, 20}), floats({20, 8})},
                      "\nkernel Y\naxis m: serial 3\naxis n: lane 8\naxis k: serial 5\nshared B: at k", 1e-4,
                      small_cpu());
  EXPECT_THAT(plain.all<For>().front().counter.name(), testing::StartsWith("m"));
}

TEST(Followers, OneThatIsEmptyMayStillShareItsSumAmongTheLanes) {
  constexpr std::string_view both = R"(def both(float(I,J) X, float(I,K,L) Z) -> (Y, S) {
    Y(i,j) = X(i,j)
    S(i,k) +=! Z(i,k,l)
  })";
  EXPECT_THAT(lowered(both, {floats({3, 8}), floats({3, 0, 8})}, "kernel Y\naxis j: lane 8\nalso S\naxis l: lane 8"),
              HasSubstr("Y["));
}

TEST(CodeLength, IsLimitedWhereACCompilerWouldCrawl) {
  const Graph graph = graph_of("def f(double(N) X) -> Y { Y(i) = sigmoid(X(i)) }", {{{1 << 20}, DType::float64}});
  const Prepared prepared = prepare(graph, {});
  const auto lower_for = [&](std::string_view target) {
    const Schedule schedule = parse_schedule("schedule 1\nkernel Y\naxis i: register 128, lane 16");
    return lower_kernel(prepared, schedule.kernels[0], prepared.present(), parse_target(target), 6000).threads();
  };
  EXPECT_EQ(lower_for("cuda:sm_90"), 16);
  EXPECT_THAT([&] { lower_for("cpu:avx512"); }, testing::ThrowsMessage<Error>(HasSubstr("too long for a C compiler")));
}

}  // namespace
}  // namespace ricci
