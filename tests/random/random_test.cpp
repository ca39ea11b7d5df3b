#include <fmt/core.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "base/parallel.h"
#include "random/trial.h"
#include "support/machines.h"

namespace ricci::random_tests {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

/// `RICCI_RANDOM_SEED` is the first seed and `RICCI_RANDOM_CASES` their number. A seed picks its target.
/// With `RICCI_RANDOM_VERBOSE`, a failure shows its plan too.
void expect_the_interpreters_results(const std::vector<Target>& targets, Runner runner, int usual_cases,
                                     TensorCoverage* products = nullptr) {
  constexpr int most_reports = 5;
  const std::uint64_t first = setting("RICCI_RANDOM_SEED", 0);
  std::atomic<int> failures = 0;
  parallel_for(setting("RICCI_RANDOM_CASES", usual_cases), [&](std::size_t number) {
    if (failures >= most_reports) return;
    const Trial trial{first + number, targets[(first + number) % targets.size()], runner, products};
    if (const auto failure = failure_of(trial)) {
      ++failures;
      ADD_FAILURE() << shrunk_failure(trial, *failure);
    }
  });
}

std::vector<Target> gpus() {
  return {parse_target("cuda:sm_90"), parse_target("cuda:sm_75"), parse_target("cuda:sm_90"),
          parse_target("cuda:sm_86")};
}

TEST(RandomPrograms, OnASimulatedGpu) { expect_the_interpreters_results(gpus(), Runner::simulator, 1500); }

/// The random tensors are small, and only those that outgrow the cache are prefetched or blocked.
std::vector<Target> with_tiny_caches(std::vector<Target> cpus) {
  for (Target& cpu : cpus) cpu.l1_bytes = cpu.l2_bytes = 192;
  return cpus;
}

TEST(RandomPrograms, OnASimulatedCpu) {
  const std::vector cpus{parse_target("cpu:avx512"), parse_target("cpu:avx2"), parse_target("cpu:neon")};
  expect_the_interpreters_results(with_tiny_caches(cpus), Runner::simulator, 600);
}

TEST(RandomPrograms, OnThisCpu) {
  expect_the_interpreters_results(with_tiny_caches(runnable_cpus()), Runner::hardware, 120);
}

TEST(RandomPrograms, CompileForGpus) { expect_the_interpreters_results(gpus(), Runner::compiler_only, 40); }

TEST(RandomPrograms, OnThisGpu) {
  if (gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
  expect_the_interpreters_results({gpu(0).target}, Runner::hardware, 300);
}

void expect_right_products(const std::vector<Target>& targets, Runner runner, int usual_cases) {
  TensorCoverage coverage;
  expect_the_interpreters_results(targets, runner, usual_cases, &coverage);
  fmt::print("kernels with mma: {}, wgmma: {}, tma: {}\n", coverage.mma.load(), coverage.wgmma.load(),
             coverage.tma.load());
  if (std::getenv("RICCI_RANDOM_CASES") != nullptr) return;
  EXPECT_GT(coverage.mma, 0);
  if (targets.front().sm == 90) {
    EXPECT_GT(coverage.wgmma, 0);
    EXPECT_GT(coverage.tma, 0);
  }
}

std::vector<Target> tensor_core_gpus() {
  const Target hopper = parse_target("cuda:sm_90");
  return {hopper, hopper, hopper, parse_target("cuda:sm_80"), hopper, hopper, hopper, parse_target("cuda:sm_100")};
}

TEST(RandomProducts, OnASimulatedGpu) { expect_right_products(tensor_core_gpus(), Runner::simulator, 100); }

TEST(RandomProducts, CompileForGpus) { expect_right_products(tensor_core_gpus(), Runner::compiler_only, 32); }

TEST(RandomProducts, OnThisGpu) {
  if (gpu_count() == 0 || gpu(0).target.sm < 80) GTEST_SKIP() << "there is no GPU with tensor cores";
  expect_right_products({gpu(0).target}, Runner::hardware, 100);
}

}  // namespace
}  // namespace ricci::random_tests
