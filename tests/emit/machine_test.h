#pragma once
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/kernel_builder.h"
#include "support/machines.h"

namespace ricci {

/// A target, and the threads in a block.
using Machine = std::pair<std::string, int>;

/// Runs a hand-written kernel for real. Code for a machine that is not here is only compiled.
class OnEachMachine : public testing::TestWithParam<Machine> {
 protected:
  void SetUp() override {
    const bool is_wider_x86 = target.name == "cpu:avx512" && parse_target("cpu").name == "cpu:avx2";
    if (can_run() || target.is_gpu() || is_wider_x86) return;
    if (target.name != "cpu:neon" || !std::filesystem::exists(cross_compiler)) {
      GTEST_SKIP() << "this machine can neither run nor compile " << target.name;
    }
    const char* compiler = std::getenv("CC");
    own_compiler_ = compiler == nullptr ? "" : compiler;
    setenv("CC", cross_compiler, 1);
  }
  void TearDown() override {
    if (own_compiler_) setenv("CC", own_compiler_->c_str(), 1);
  }

  [[nodiscard]] bool can_run() const {
    if (target.is_gpu()) return gpu_count() > 0 && gpu(0).target.sm == target.sm;
    return std::ranges::contains(runnable_cpus(), target.name, &Target::name);
  }

  /// Every argument ends as it does on the simulator: exactly, unless `agree` says what is close enough.
  void expect_as_simulated(const KernelBuilder& builder,
                           const std::function<bool(size_t argument, size_t at, double, double)>& agree = {}) const {
    const Plan plan = builder.plan();
    std::vector<LaidOut> simulated = builder.arguments;
    simulate(plan, views_of(simulated));
    const Routine routine = compile_afresh(plan);
    if (!can_run()) GTEST_SKIP() << "compiled, but not run: there is no " << target.name << " here";
    std::vector<LaidOut> real = builder.arguments;
    run_compiled(routine, real);
    for (size_t argument = 0; argument < real.size(); ++argument) {
      EXPECT_TRUE(real[argument].junk_is_intact()) << "argument " << argument;
      const HostTensor expected = simulated[argument].values();
      const HostTensor actual = real[argument].values();
      for (size_t at = 0; at < actual.size(); ++at) {
        const bool same =
            actual.scalar(at) == expected.scalar(at) || (std::isnan(actual[at]) && std::isnan(expected[at]));
        if (same || (agree && agree(argument, at, actual[at], expected[at]))) continue;
        ADD_FAILURE() << "argument " << argument << " (" << name_of(actual.dtype()) << "), element " << at << " is "
                      << testing::PrintToString(actual[at]) << ", not " << testing::PrintToString(expected[at]);
        break;
      }
    }
  }

  Target target = parse_target(GetParam().first);
  int threads = GetParam().second;

 private:
  static constexpr const char* cross_compiler = "/usr/bin/aarch64-linux-gnu-gcc";
  std::optional<std::string> own_compiler_;
};

inline const auto machines =
    testing::Values(Machine{"cpu:avx512", 16}, Machine{"cpu:avx512", 4}, Machine{"cpu:avx2", 8}, Machine{"cpu:avx2", 2},
                    Machine{"cpu:neon", 4}, Machine{"cpu:generic", 4}, Machine{"cpu:generic", 1},
                    Machine{"cuda:sm_75", 32}, Machine{"cuda:sm_90", 32});

inline std::string name_of_machine(const testing::TestParamInfo<Machine>& info) {
  return info.param.first.substr(info.param.first.find(':') + 1) + "_x" + std::to_string(info.param.second);
}

inline std::vector<DType> all_types() {
  std::vector<DType> types;
  for (int type = 0; type <= static_cast<int>(DType::float64); ++type) types.push_back(static_cast<DType>(type));
  return types;
}

}  // namespace ricci
