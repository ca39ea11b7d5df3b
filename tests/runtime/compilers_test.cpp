#include <fmt/core.h>
#include <gmock/gmock.h>

#include <chrono>
#include <filesystem>
#include <list>
#include <thread>

#include "runtime/c_compiler.h"
#include "runtime/file.h"
#include "runtime/nvrtc.h"
#include "support/errors.h"
#include "support/sandbox.h"

namespace ricci {
namespace {

using testing::HasSubstr;

int call(const CpuCode& code) { return reinterpret_cast<int (*)()>(code.function("answer"))(); }

TEST(CCompiler, LibrariesWithTheSameNamesStayApart) {
  std::list<CpuCode> libraries;
  for (int number = 0; number < 3; ++number)
    libraries.emplace_back(compile_c(fmt::format("int answer(void) {{ return {}; }}", number), {}));
  for (int number = 0; const CpuCode& code : libraries) EXPECT_EQ(call(code), number++);
}

TEST(CCompiler, CCMayHaveOptionsButMeetsNoShell) {
  Sandbox sandbox;
  const std::string before = c_compiler_version();
  sandbox.set("CC", "cc -DANSWER=(6*7);");
  EXPECT_EQ(call(CpuCode(compile_c("int answer(void) { return ANSWER }", {}))), 42);
  EXPECT_NE(c_compiler_version(), before);
}

TEST(CCompiler, FailuresNameTheirCause) {
  Sandbox sandbox;
  EXPECT_THAT(report_of([] { return compile_c("int f(void) { return mystery; }", {}); }), HasSubstr("mystery"));
  sandbox.set("CC", "no-such-cc");
  EXPECT_THAT(report_of([] { return compile_c("", {}); }), HasSubstr("'no-such-cc' is not on the PATH"));
}

TEST(CCompiler, CanBeCancelled) {
  Sandbox sandbox;
  write_file(sandbox / "slow cc", "#!/bin/sh\nsleep 100\n");
  std::filesystem::permissions(sandbox / "slow cc", std::filesystem::perms::owner_all);
  sandbox.set("CC", sandbox / "slow cc");
  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(report_of([&] { return compile_c("", {}, stop.get_token()); }), "the compile was cancelled");
}

TEST(Nvrtc, ReportsRegistersAndSpills) {
  const std::string source = R"(
    extern "C" __global__ void light(float* x) { *x = 1; }
    extern "C" __global__ void heavy(volatile float* x) {
      float held[80];
      #pragma unroll
      for (int at = 0; at < 80; ++at) held[at] = x[at];
      #pragma unroll
      for (int at = 0; at < 80; ++at) x[at] = held[79 - at];
    })";
  const Cubin cubin = compile_cuda({.text = source, .options = {"--ptxas-options=-v", "--maxrregcount=32"}}, 90);
  EXPECT_THAT(cubin.log, HasSubstr("sm_90a"));
  EXPECT_THAT(usage_of(cubin, "light").registers, testing::AllOf(testing::Gt(0), testing::Lt(32)));
  EXPECT_EQ(usage_of(cubin, "light").spilled_bytes, 0);
  EXPECT_EQ(usage_of(cubin, "heavy").registers, 32);
  EXPECT_GT(usage_of(cubin, "heavy").spilled_bytes, 100);
}

TEST(Nvrtc, ItsVersionTellsPatchReleasesApart) {
  EXPECT_THAT(nvrtc_version(), HasSubstr(fmt::format(", {} bytes", std::filesystem::file_size(nvrtc_location()))));
}

TEST(Nvrtc, AnErrorCarriesTheLog) {
  const auto compile = [] { return compile_cuda({"\n__global__ void f() { mystery; }", "mine.cu"}, 80); };
  EXPECT_THAT(report_of(compile), testing::AllOf(HasSubstr("mine.cu(2)"), HasSubstr("mystery")));
}

}  // namespace
}  // namespace ricci
