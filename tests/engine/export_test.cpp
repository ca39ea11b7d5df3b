#include "engine/fixture.h"
#include "runtime/c_compiler.h"
#include "runtime/file.h"

namespace ricci {
namespace {

class Export : public OnEachDevice {
 protected:
  /// Builds the exported files with no flags of Ricci's.
  CpuCode build(const Executor& executor) {
    export_c(executor, "exported", sandbox / "generated");
    const std::vector<std::string> flags{"-Wall", "-Werror", "-I", sandbox / "generated"};
    return CpuCode(compile_c(read_file(sandbox / "generated/exported.c"), flags));
  }

  /// Calls the exported function, whose last parameters are the workspace and, on a GPU, the stream.
  template <typename... Arguments>
  static std::string call(const CpuCode& code, void* workspace, Arguments... arguments) {
    void* function = code.function("exported");
    const char* failure =
        on_gpu()
            ? reinterpret_cast<const char* (*)(Arguments..., void*, void*)>(function)(arguments..., workspace, nullptr)
            : reinterpret_cast<const char* (*)(Arguments..., void*)>(function)(arguments..., workspace);
    return failure ? failure : "";
  }
};
INSTANTIATE_TEST_SUITE_P(, Export, testing::Values(kDLCPU, kDLCUDA), device_name);

TEST_P(Export, ServesSeveralSizesAndChecksItsArguments) {
  const Function scaled = define("def f(float(N) A, float s) -> (S) { S() +=! A(i) * s }")["f"];
  const CpuCode code = build(scaled.compile({Spec{.shape = {1 << 22}, .dynamic = {0}}, 1.0}, {}, {.target = target()}));
  const auto workspace_bytes =
      reinterpret_cast<std::size_t (*)(std::int64_t)>(code.function("exported_workspace_bytes"));
  const TestTensor ones = filled({1 << 20}, 1);
  TestTensor total = junk({});
  const QueueMemory workspace(*queue, workspace_bytes(1 << 20));
  for (const std::int64_t size : {1, 1001, 1 << 20}) {
    EXPECT_EQ(call(code, workspace.data(), ones.data(), 0.5F, total.data(), size), "");
    EXPECT_THAT(total.values(), ElementsAre(0.5 * size));
  }
  EXPECT_THAT(call(code, workspace.data(), ones.data(), 1.0F, total.data(), std::int64_t{-1}),
              HasSubstr("N must be from"));
  EXPECT_EQ(call(code, workspace.data(), ones.data(), 1.0F, ones.data(), std::int64_t{9}), "S overlaps A");
  EXPECT_THAT(call(code, workspace.data(), nullptr, 1.0F, total.data(), std::int64_t{9}), HasSubstr("A is null"));
}

TEST_P(Export, ReportsABadSubscript) {
  const TestTensor table = tensor({3, 1}, {1, 2, 3});
  const TestTensor indices = tensor({2}, {2, 3}, DType::int32);
  TestTensor rows = junk({2, 1});
  const CpuCode code = build(defs["take"].compile({table, indices}));
  std::string failure = call(code, nullptr, table.data(), indices.data(), rows.data());
  EXPECT_THAT(rows.values(), ElementsAre(3, testing::IsNan()));
  if (on_gpu()) {
    const auto status = reinterpret_cast<const char* (*)()>(code.function("exported_status"));
    const char* fault = status();
    failure = fault ? fault : "";
    EXPECT_EQ(status(), nullptr);
  }
  EXPECT_THAT(failure, testing::ContainsRegex("\\bT\\b"));
}

TEST_P(Export, DescribesTensorsToTheCopyEngine) {
  const Function linear = define("def f(half(M,K) X, half(N,K) W) -> (Y) { Y(m,n) +=! X(m,k) * W(n,k) }")["f"];
  const Spec spec{{64, 128}, DType::float16};
  const char* const schedule = R"(schedule 1
kernel Y: depth 2, wgmma, tma
  axis m: warp 4, register 2, lane 8
  axis n: register 8, lane 4, vector 2
  axis k: register 8, lane 4, vector 2
  shared X: at k
  shared W: at k
)";
  const CpuCode code = build(linear.compile({spec, spec}, {}, {.schedule = schedule, .target = "cuda:sm_90"}));
  EXPECT_THAT(read_file(sandbox / "generated/exported.c"), HasSubstr("ricci_map(map_1"));
  if (!on_gpu() || queue->gpu()->target.sm != 90) GTEST_SKIP() << "built, but not run: it needs cuda:sm_90";
  const TestTensor twos = filled({64, 128}, 2, DType::float16);
  TestTensor sums = junk({64, 64}, DType::float16);
  EXPECT_EQ(call(code, nullptr, twos.data(), twos.data(), sums.data()), "");
  EXPECT_THAT(sums.values(), testing::Each(512));
}

TEST(ExportForAGpu, BuildsWithoutOne) {
  const Sandbox sandbox;
  const Executor softmax = common_defs()["softmax"].compile({Spec{{8, 100}}}, {}, {.target = "cuda:sm_90"});
  export_c(softmax, "soft", sandbox / ".");
  const std::vector<std::string> flags{"-Wall", "-Wextra", "-Werror", "-I", sandbox / "."};
  const CpuCode code(compile_c(read_file(sandbox / "soft.c"), flags));
  EXPECT_EQ(reinterpret_cast<const char* (*)()>(code.function("soft_status"))(), nullptr);
  EXPECT_THAT(read_file(sandbox / "soft.h"),
              HasSubstr("const char* soft(const float* in_X, float* out_Y, void* workspace, void* stream);"));
  EXPECT_THAT(report_of([&] { export_c(softmax, "../up", sandbox / "."); }), HasSubstr("must be a C identifier"));
  for (const char* name : {"int", "new", "select", "gamma"})
    EXPECT_THAT(report_of([&] { export_c(softmax, name, sandbox / "."); }), HasSubstr("has that name already"));
}

}  // namespace
}  // namespace ricci
