#include "search/kernel_search.h"

#include <gmock/gmock.h>

#include <utility>

#include "search/graph_search.h"
#include "support/graphs.h"

namespace ricci {
namespace {

const Target gpu = parse_target("cuda:sm_90");

/// A graph whose last tensor is one kernel's.
struct OneKernel {
  explicit OneKernel(const Graph& graph) : prepared(prepare(graph, {})) {}

  [[nodiscard]] KernelSearch search() const {
    return {KernelSpace(prepared, {prepared.find("Y")}, prepared.present(), gpu), 0};
  }

  Prepared prepared;
};

Graph product(std::int64_t side) {
  return graph_of("def f(float(I,K) A, float(K,J) B) -> Y { Y(i,j) max=! A(i,k) + B(k,j) }",
                  {{{side, side}}, {{side, side}}});
}

KernelSchedule kernel_of(const std::string& lines) { return parse_schedule("schedule 1\nkernel Y" + lines).kernels[0]; }

/// Every way to give the axes `i` and `j` these lanes, warps and vectors.
std::vector<KernelSchedule> all_schedules() {
  std::vector<KernelSchedule> all{kernel_of("\n axis i\n axis j")};
  const std::array options{std::pair(Level::lane, std::array{1, 4, 32}), std::pair(Level::warp, std::array{1, 2, 8}),
                           std::pair(Level::vector, std::array{1, 2, 4})};
  for (const size_t axis : {0, 1}) {
    for (const auto& [level, factors] : options) {
      for (const KernelSchedule& before : std::exchange(all, {})) {
        for (const int factor : factors) all.emplace_back(before).leader.splits[axis][level] = factor;
      }
    }
  }
  return all;
}

TEST(KernelSearch, MatchesAnExhaustiveSearch) {
  for (const std::string_view formula : {"Y(i,j) = X(j,i)", "Y(i) +=! X(i,j)", "Y(j) max=! X(i,j)"}) {
    const Graph graph = graph_of("def f(float(I,J) X) -> Y { " + std::string(formula) + " }", {{{1536, 2048}}});
    const OneKernel kernel(graph);
    KernelSearch exhaustive = kernel.search();
    exhaustive.weigh_all(all_schedules());
    ASSERT_GT(exhaustive.census.weighed, 300);
    GraphSearch search(graph, gpu);
    search.choose();
    EXPECT_LT(search.partitions.front().seconds(), 1.03 * exhaustive.best()->seconds()) << formula;
  }
}

TEST(KernelSearch, RemembersWhatAFreshWeighingGives) {
  const OneKernel kernel(product(256));
  KernelSearch remembering = kernel.search();
  for (int round = 0; round < 4; ++round) {
    remembering.explore(12, 12);
    const KernelSearch::Candidate best = *remembering.best();
    const std::int64_t weighed = remembering.census.weighed;
    ASSERT_TRUE(remembering.consider(best.schedule));
    EXPECT_EQ(remembering.census.weighed, weighed);

    KernelSearch fresh = kernel.search();
    ASSERT_TRUE(fresh.consider(best.schedule));
    EXPECT_EQ(fresh.best()->predicted, best.predicted);
    EXPECT_EQ(fresh.best()->traits, best.traits);
  }
}

std::string rule_broken_by(const Graph& graph, const std::string& lines, const Target& target = gpu) {
  const OneKernel kernel(graph);
  Census census;
  const Sketch sketch = sketch_of(Outline(kernel.search().space), kernel_of(lines), target);
  if (!is_pruned(sketch, {target, 6000}, false, census)) return "none";
  return std::string(rules.at(std::ranges::find(census.pruned, 1) - census.pruned.begin()).name);
}

TEST(Pruning, EachRuleHasItsNameAndItsCounter) {
  const Graph graph = product(2048);
  const std::string tile = "\n axis i: warp 8, vector 4\n axis j: lane 32, vector 4";
  EXPECT_EQ(rule_broken_by(graph, tile), "none");
  EXPECT_EQ(rule_broken_by(graph, "\n axis i: warp 64\n axis j: lane 32"), "threads");
  EXPECT_EQ(rule_broken_by(graph, tile + "\n shared B"), "shared memory");
  EXPECT_EQ(rule_broken_by(graph, tile + "\n axis k: vector 512"), "code size");
  EXPECT_EQ(rule_broken_by(graph, "\n axis i: warp 32, vector 16\n axis j: lane 32, vector 8"), "registers");
  EXPECT_EQ(rule_broken_by(graph, "\n axis j: lane 4"), "idle lanes");
  EXPECT_EQ(rule_broken_by(graph, "\n axis i: serial 2048\n axis j: lane 256"), "serial extent");
  const Graph chain = graph_of("def f(float(I,K) A, float(J) B) -> Y { S(i) +=! A(i,k)  Y(i,j) = S(i) * B(j) }",
                               {{{512, 999}}, {{512}}});
  EXPECT_EQ(rule_broken_by(chain, "\n axis j: lane 128"), "recomputation");
}

TEST(Pruning, UsesTheDevicesOwnLimits) {
  const std::string staged = "\n axis i: warp 16\n axis j: lane 16\n shared B";
  EXPECT_EQ(rule_broken_by(product(2048), staged), "none");
  EXPECT_EQ(rule_broken_by(product(2048), staged, parse_target("cuda:sm_75")), "shared memory");
}

TEST(Pruning, KeepsACpusLanesToOneVector) {
  const auto rule_for = [](const std::string& lanes) {
    return rule_broken_by(product(2048), "\n axis j: lane " + lanes, parse_target("cpu:avx2"));
  };
  EXPECT_EQ(rule_for("8"), "none");
  EXPECT_EQ(rule_for("16"), "threads");
  EXPECT_EQ(rule_for("6"), "threads");
}

}  // namespace
}  // namespace ricci
