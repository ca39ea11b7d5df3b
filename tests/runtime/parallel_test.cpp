#include "base/parallel.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "support/errors.h"
#include "support/sandbox.h"

namespace ricci {
namespace {

std::size_t sum_below(std::size_t count) {
  std::atomic<std::size_t> sum = 0;
  parallel_for(count, [&](std::size_t number) { sum += number; });
  return sum;
}

TEST(ThreadPool, ServesNestedAndConcurrentCalls) {
  std::atomic<std::size_t> total = 0;
  {
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 4; ++caller)
      callers.emplace_back([&] { parallel_for(50, [&](std::size_t) { total += sum_below(100); }); });
  }
  EXPECT_EQ(total, 4 * 50 * 4950);
}

TEST(ThreadPool, PassesAnErrorOnAndStillWorks) {
  const auto task = [](std::size_t number) {
    if (number == 77) fail("task {} failed", number);
  };
  EXPECT_EQ(report_of([&] { parallel_for(100, task); }), "task 77 failed");
  EXPECT_EQ(sum_below(100), 4950);
}

TEST(ThreadPool, TasksTakeEachCallersFloatingPointMode) {
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::atomic<int> alike = 0;
    parallel_for(20, [&](std::size_t) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      alike += std::fegetround() == mode ? 1 : 0;
    });
    EXPECT_EQ(alike, 20);
  }
}

TEST(ThreadPool, WorksInAForkedChild) {
  ASSERT_EQ(sum_below(100), 4950);
  EXPECT_TRUE(has_passed(start_child([] { return sum_below(100) == 4950; })));
}

}  // namespace
}  // namespace ricci
