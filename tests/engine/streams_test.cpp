#include <bit>

#include "engine/fixture.h"
#include "runtime/gpu_code.h"
#include "runtime/nvrtc.h"

namespace ricci {
namespace {

class Streams : public OnEachDevice {
 protected:
  void TearDown() override {
    for (CUstream stream : streams_) RICCI_CUDA(cuStreamDestroy, stream);
  }

  CUstream new_stream() {
    RICCI_CUDA(cuStreamCreate, &streams_.emplace_back(), CU_STREAM_NON_BLOCKING);
    return streams_.back();
  }

  static void fill(const TestTensor& tensor, float value, CUstream stream) {
    RICCI_CUDA(cuMemsetD32Async, device_address(tensor.data()), std::bit_cast<unsigned>(value), count, stream);
  }

  /// Long enough that its sum needs a workspace.
  static constexpr std::int64_t count = 1 << 22;

 private:
  std::vector<CUstream> streams_;
};
INSTANTIATE_TEST_SUITE_P(, Streams, testing::Values(kDLCUDA), device_name);

TEST_P(Streams, KeepTheirOrderAndShareNoScratch) {
  const GpuCode code(compile_cuda({R"(extern "C" __global__ void delay() {
    for (const long long start = clock64(); clock64() - start < 100000000;) {}
  })"},
                                  gpu(0).target.sm)
                         .image);
  const TestTensor threes = junk({count});
  const TestTensor fives = junk({count});
  TestTensor first = junk({});
  TestTensor second = junk({});
  defs["sum"]({threes}, {first});
  synchronize();

  const auto queue_sum = [&](const TestTensor& input, float value, const TestTensor& total) {
    CUstream stream = new_stream();
    launch(code.kernel(gpu(0), "delay"), {}, nullptr, stream);
    fill(input, value, stream);
    defs["sum"]({input}, {total}, stream);
  };
  queue_sum(threes, 3, first);
  queue_sum(fives, 0.5, second);
  EXPECT_THAT(first.values(), ElementsAre(3 * count));
  EXPECT_THAT(second.values(), ElementsAre(count / 2));
}

TEST_P(Streams, ACapturedCallIsReplayedEvenIfItWasColdAndItsFunctionHasGone) {
  const TestTensor input = filled({count}, 1);
  const TestTensor table = tensor({3, 1}, {1, 2, 3});
  const TestTensor index = filled({1}, 2, DType::int32);
  TestTensor total = junk({});
  TestTensor row = junk({1, 1});
  defs["sum"]({input}, {total});
  synchronize();

  CUstream stream = new_stream();
  RICCI_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  defs["sum"]({input}, {total}, stream);
  common_defs()["take"]({table, index}, {row}, stream);
  EXPECT_THAT(report_of([&] { defs["sum"].tune({input}, {}, {.stream = stream}); }), HasSubstr("captured"));
  CUgraph graph = nullptr;
  RICCI_CUDA(cuStreamEndCapture, stream, &graph);
  CUgraphExec replay = nullptr;
  RICCI_CUDA(cuGraphInstantiate, &replay, graph, 0);

  fill(input, 2, stream);
  for (int run = 0; run < 2; ++run) {
    RICCI_CUDA(cuGraphLaunch, replay, stream);
    EXPECT_THAT(total.values(), ElementsAre(2 * count));
  }
  EXPECT_THAT(row.values(), ElementsAre(3));
  RICCI_CUDA(cuGraphExecDestroy, replay);
  RICCI_CUDA(cuGraphDestroy, graph);
}

TEST_P(Streams, AForkedChildIsRefusedClearly) {
  const TestTensor input = filled({8}, 1);
  const TestTensor total = junk({});
  defs["sum"]({input}, {total});
  EXPECT_TRUE(
      has_passed(start_child([&] { return report_of([&] { defs["sum"]({input}, {total}); }).contains("forked"); })));
}

}  // namespace
}  // namespace ricci
