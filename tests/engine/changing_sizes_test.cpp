#include <malloc.h>

#include <cmath>
#include <random>

#include "engine/fixture.h"

namespace ricci {
namespace {

RICCI_TEST_ON_EACH_DEVICE(ChangingSizes);

TEST_P(ChangingSizes, AFewShapesStaySpecialised) {
  const Function sum = defs["sum"];
  TestTensor total = junk({});
  for (const std::int64_t size : {10, 20, 30, 10, 40, 20}) sum({filled({size}, 1)}, {total});
  EXPECT_EQ(sum.compile_count(), 4);
  for (std::int64_t size = 41; size < 60; ++size) {
    sum({filled({size}, 1)}, {total});
    EXPECT_THAT(total.values(), ElementsAre(size));
  }
  EXPECT_EQ(sum.compile_count(), 5);
  sum({junk({0})}, {total});
  EXPECT_THAT(total.values(), ElementsAre(0));
}

TEST_P(ChangingSizes, AStrideThatKeepsChangingBecomesAnArgument) {
  const Function rows = defs["rows"];
  TestTensor buffer = counting(100);
  TestTensor sums = junk({2});
  for (std::int64_t stride = 4; stride < 30; ++stride) {
    rows({buffer.strided({2, 3}, {stride, 1})}, {sums});
    EXPECT_THAT(sums.values(), ElementsAre(3, 3 * stride + 3));
  }
  EXPECT_EQ(rows.compile_count(), 5);
}

TEST_P(ChangingSizes, RandomSizesNeedFewCompiles) {
  const Function rows = defs["rows"];
  TestTensor ones = filled({1 << 22}, 1);
  TestTensor sums = junk({2048});
  std::mt19937_64 random(1);
  const auto size = [&] {
    return static_cast<std::int64_t>(std::exp2(std::uniform_real_distribution(0.0, 11.0)(random)));
  };
  for (int call = 0; call < 300; ++call) {
    const std::int64_t height = size();
    const std::int64_t width = size();
    rows({ones.strided({height, width}, {width, 1})}, {sums.strided({height}, {1})});
    const Numbers values = sums.values();
    ASSERT_THAT(std::span(values).first(height), Each(width)) << height << " by " << width;
  }
  EXPECT_LE(rows.compile_count(), 16);
}

RICCI_TEST_ON_EACH_DEVICE(Soak);

TEST_P(Soak, ManyCallsAndShapesLeaveMemoryFlat) {
  const Function copy = defs["copy"];
  const TestTensor buffer = junk({10'000});
  const auto call = [&](std::int64_t size, int times) {
    const Spec spec{{size}};
    const DLTensor tensor = view_of(spec, buffer.data(), device());
    for (int time = 0; time < times; ++time) copy({tensor}, {tensor});  // In place, so each takes scratch memory.
  };
  const auto free_device_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    synchronize();
    if (on_gpu()) RICCI_CUDA(cuMemGetInfo, &free, &total);
    return static_cast<double>(free);
  };
  for (std::int64_t size = 4096; size < 5200; ++size) call(size, 1);
  const double device_before = free_device_bytes();
  const auto host_before = static_cast<double>(mallinfo2().uordblks);
  for (std::int64_t size = 5200; size < 7200; ++size) call(size, on_gpu() ? 20 : 500);
  EXPECT_NEAR(free_device_bytes(), device_before, 64 << 20);
  EXPECT_NEAR(static_cast<double>(mallinfo2().uordblks), host_before, on_gpu() ? 4 << 20 : 16 << 10);
}

}  // namespace
}  // namespace ricci
