#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "ricci/environment.h"
#include "runtime/gpu_code.h"
#include "runtime/nvrtc.h"
#include "runtime/queue.h"
#include "support/errors.h"

namespace ricci {
namespace {

TEST(Driver, AMissingGpuIsAClearError) {
  EXPECT_THAT(report_of([] { return gpu(gpu_count()); }), testing::ContainsRegex("no CUDA driver|no GPU|cuInit"));
}

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
  }

  /// What a kernel called `probe` stores through its one parameter.
  static int probe(const std::string& body, const LaunchShape& shape, const std::string& attributes = {}) {
    const Queue queue({kDLCUDA, 0}, nullptr);
    const std::string source = "extern \"C\" __global__ void " + attributes + " probe(int* out) {" + body + "}";
    const GpuCode code(compile_cuda({source}, queue.gpu()->target.sm).image);
    const QueueMemory memory(queue, sizeof(int));
    void* address = memory.data();
    std::array<void*, 1> parameters{static_cast<void*>(&address)};
    launch(code.kernel(*queue.gpu(), "probe"), shape, parameters.data(), nullptr);
    int result = 0;
    queue.copy(&result, address, sizeof result);
    queue.wait();
    return result;
  }
};

TEST_F(OnGpu, AKernelMayUseAllOfSharedMemory) {
  const auto bytes = static_cast<unsigned>(gpu(0).target.max_shared_bytes);
  const std::string last = "tile[" + std::to_string(bytes - 1) + "]";
  EXPECT_EQ(
      probe("extern __shared__ volatile char tile[];" + last + "= 7; *out =" + last + ";", {.shared_bytes = bytes}), 7);
}

TEST_F(OnGpu, AClusterMayHaveSixteenBlocks) {
  if (gpu(0).target.sm != 90) GTEST_SKIP() << "this GPU is not sm_90";
  EXPECT_EQ(probe(R"(asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(*out));)", {.grid = {16, 1, 1}},
                  "__cluster_dims__(16, 1, 1)"),
            16);
}

TEST_F(OnGpu, ANewThreadGetsTheContextAndIsLeftAsItWas) {
  std::jthread([] {
    EXPECT_EQ(probe("*out = 3;", {}), 3);
    CUcontext current = nullptr;
    RICCI_CUDA(cuCtxGetCurrent, &current);
    EXPECT_EQ(current, nullptr);
  }).join();
}

TEST_F(OnGpu, RunningOutOfMemoryCanBeCaught) {
  const Queue queue({kDLCUDA, 0}, nullptr);
  EXPECT_THAT(report_of([&] { const QueueMemory memory(queue, std::size_t{1} << 44U); }),
              testing::HasSubstr("out of memory"));
  EXPECT_EQ(probe("*out = 3;", {}), 3);
}

}  // namespace
}  // namespace ricci
