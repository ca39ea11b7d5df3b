#include <csignal>
#include <filesystem>

#include "engine/database.h"
#include "engine/fixture.h"
#include "engine/tuning/worker.h"
#include "language/program.h"
#include "runtime/file.h"

namespace ricci {
namespace {

RICCI_TEST_ON_EACH_DEVICE(Tuning);

/// Tunes until a few candidates have been measured, however slow the machine is.
TuneOptions briefly(TuneProgress* last = nullptr) {
  return {.seconds = 60, .on_progress = [last](const TuneProgress& progress) {
            if (last != nullptr) *last = progress;
            return progress.measured < 3;
          }};
}

TEST_P(Tuning, LeavesTheUsersTensorsAlone) {
  TestTensor input = tensor({2}, {1, 2});
  TestTensor sums = tensor({2}, {10, 20});
  TuneProgress progress;
  defs["accumulate"].tune({input}, {sums}, briefly(&progress));
  EXPECT_GT(progress.measured, 0);
  EXPECT_EQ(progress.rejected, 0);
  for (int call = 0; call < 2; ++call) defs["accumulate"]({input}, {sums});
  EXPECT_THAT(sums.values(), ElementsAre(12, 24));
  EXPECT_THAT(input.values(), ElementsAre(1, 2));
  EXPECT_EQ(defs["accumulate"].compile_count(), 0);
}

TEST_P(Tuning, MakesUpDataForSpecsAndTakesEmptyTensors) {
  TuneProgress progress;
  TuneOptions options = briefly(&progress);
  options.target = target();
  defs["take"].tune({Spec{{3, 40}}, Spec{{100}, DType::int32}}, {}, options);
  EXPECT_GT(progress.measured, 1);
  EXPECT_EQ(progress.rejected, 0);
  synchronize();

  options.seconds = 0.5;
  defs["mm"].tune({Spec{{0, 4}}, Spec{{4, 3}}}, {}, options);
  TestTensor zeros = junk({2, 3});
  defs["mm"].tune({junk({2, 0}), junk({0, 3})}, {}, options)({junk({2, 0}), junk({0, 3})}, {zeros});
  EXPECT_THAT(zeros.values(), Each(0));
}

TEST_P(Tuning, IsKeptUpToRenamingAndLogged) {
  sandbox.set("RICCI_TUNE_LOG", sandbox / "log");
  const TestTensor input = filled({300, 200}, 1);
  const Executor tuned = defs["rows"].tune({input}, {}, briefly());
  ASSERT_EQ(tuning_records().size(), 1);
  EXPECT_EQ(tuning_records()[0].arguments, "float(300,200) -> float(300)");
  EXPECT_EQ(common_defs()["rows"].compile({input}).schedule(), tuned.schedule());
  const Executor renamed = define("def g(float(P,Q) X) -> (Y) { Y(p) +=! X(p,q) }")["g"].compile({input});
  EXPECT_EQ(renamed.schedule().size(), tuned.schedule().size());
  EXPECT_EQ(renamed.kernels().at(0).grid, tuned.kernels().at(0).grid);
  EXPECT_THAT(read_file(sandbox / "log"), HasSubstr("\"kernel_seconds\":["));

  StoredResult stale = find_results(canonical_text(parse("def g(float(P,Q) X) -> (Y) { Y(p) +=! X(p,q) }")["g"])).at(0);
  stale.choice = "nonsense";
  store_result(stale);
  TestTensor sums = junk({300});
  common_defs()["rows"]({input}, {sums});
  EXPECT_THAT(sums.values(), Each(200));
}

TEST_P(Tuning, ReturnsInTimeWithAScheduleThatFitsOtherSizes) {
  const Spec large{{2048, 2048}};
  const Function mm = defs["mm"];
  static_cast<void>(mm.compile({large, large}, {}, {.target = target()}));
  const Clock::time_point start = Clock::now();
  const std::string schedule = mm.tune({large, large}, {}, {.seconds = 1, .target = target()}).schedule();
  EXPECT_LT(seconds_since(start), 3);
  for (const auto [m, k, n] : {std::array<std::int64_t, 3>{1, 1, 1}, {33, 7, 65}}) {
    const TestTensor left = filled({m, k}, 1);
    const TestTensor right = filled({k, n}, 1);
    TestTensor product = junk({m, n});
    mm.compile({left, right}, {}, {.schedule = schedule})({left, right}, {product});
    EXPECT_THAT(product.values(), Each(k));
  }
}

/// Tries kernels that are written by hand. Each should copy 256 floats from `in` to `out`.
class Trials : public OnEachDevice {
 protected:
  static constexpr std::int64_t bytes = 1024;

  static Steps candidate(const std::string& body, std::int64_t shared_bytes = 0) {
    const std::string source =
        on_gpu()
            ? "extern \"C\" __global__ void k(const float* in, volatile float* out) {" + body + "}"
            : "void k(void** buffers) { const float* in = buffers[0]; volatile float* out = buffers[1];" + body + "}";
    const Target machine = on_gpu() ? gpu(0).target : parse_target("cpu");
    return {{{.kernel = compile_kernel({"k", source}, machine),
              .grid = 1,
              .shared_bytes = shared_bytes,
              .parameters = {{Parameter::Kind::tensor, 0}, {Parameter::Kind::tensor, 1}}}}};
  }
};
INSTANTIATE_TEST_SUITE_P(, Trials, testing::Values(kDLCPU, kDLCUDA), device_name);

TEST_P(Trials, RejectWhatIsWrongFaultsOrHangsAndGoOn) {
  const TrialLayout layout{{{Region::Role::input, "A", DType::float32, 0, bytes, 0},
                            {Region::Role::result, "B", DType::float32, bytes, 2 * bytes, bytes}},
                           2 * bytes,
                           tolerance_for(DType::float32)};
  Worker worker(device(), layout, [] { return true; });
  std::fill_n(reinterpret_cast<float*>(worker.data()), 256, 1.0F);
  const Steps right = candidate("for (int i = 0; i < 256; ++i) out[i] = in[i];");
  const auto rejection_of = [&](const Steps& steps, double limit_seconds = 60) {
    EXPECT_EQ(worker.try_out(right, 1, 60)->rejection, "");
    return worker.try_out(steps, 1, limit_seconds)->rejection;
  };
  EXPECT_EQ(rejection_of(candidate("for (int i = 0; i < 256; ++i) out[i] = in[i] * 1.000001f;")), "");
  EXPECT_THAT(rejection_of(candidate("for (int i = 0; i < 240; ++i) out[i] = in[i];")),
              HasSubstr("B has 16 elements unwritten"));
  EXPECT_NE(rejection_of(candidate("out[1LL << 44] = 1;")), "");
  EXPECT_THAT(rejection_of(candidate("for (;;) out[0] = 1;"), 0.2), HasSubstr("did not finish"));
  if (on_gpu()) {
    EXPECT_THAT(rejection_of(candidate("", 1 << 20)), HasSubstr("cuLaunchKernel"));
  }
  EXPECT_THAT(rejection_of(candidate("for (int i = 0; i < 256; ++i) out[i] = in[i] * 1.01f;")),
              HasSubstr("relative error of 0.01"));

  const std::vector<Trial> times =
      worker.race(std::array{right, candidate("for (int i = 0; i < 25600; ++i) out[i % 256] = 1;")}, 3, 1);
  EXPECT_GT(times.at(1).seconds(), 3 * times.at(0).seconds());
}

TEST_P(Trials, CompareEveryTypeWithinItsTolerance) {
  const auto how = [&](const Numbers& actual, const Numbers& expected, DType type, Tolerance tolerance) {
    const Shape shape{std::ssize(actual)};
    return disagreement(tensor(shape, actual, type).data(), tensor(shape, expected, type).data(), shape[0], type,
                        tolerance, *queue);
  };
  for (const DType type : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    EXPECT_EQ(how({NAN, HUGE_VAL, 0.0, 2}, {NAN, HUGE_VAL, -0.0, 2}, type, tolerance_for(type)), "");
    EXPECT_THAT(how({1, -HUGE_VAL}, {NAN, HUGE_VAL}, type, tolerance_for(type)), HasSubstr("2 elements"));
    EXPECT_EQ(how({3}, {2}, type, tolerance_for(type)), "has a relative error of 0.5");
  }
  const Numbers indices(1000, 5);
  Numbers near_tie = indices;
  near_tie[7] = 6;
  EXPECT_EQ(how(near_tie, indices, DType::int64, tolerance_for(DType::float32)), "");
  EXPECT_EQ(how(near_tie, indices, DType::int8, {}), "differs in 1 of 1000 elements");
  near_tie[7] = -1;
  EXPECT_THAT(how(near_tie, indices, DType::int64, tolerance_for(DType::float32)), HasSubstr("unwritten"));
}

TEST(Tuner, GoesOnPastCompilesThatFail) {
  Sandbox sandbox;
  write_file(sandbox / "cc",
             "#!/bin/sh\nprintf . >> \"$0.runs\"\n[ $(($(wc -c < \"$0.runs\") % 3)) != 0 ] && exec cc \"$@\"\n");
  std::filesystem::permissions(sandbox / "cc", std::filesystem::perms::owner_all);
  sandbox.set("CC", sandbox / "cc");
  TuneProgress last;
  const auto until_both = [&](const TuneProgress& progress) {
    return (last = progress).rejected == 0 || last.measured < 3;
  };
  const Executor rows = common_defs()["rows"].tune({Spec{{64, 64}}}, {}, {.seconds = 60, .on_progress = until_both});
  EXPECT_GT(last.rejected, 0);
  HostTensor ones({64, 64}, Numbers(4096, 1));
  HostTensor sums({64});
  rows({ones.view()}, {sums.view()});
  EXPECT_THAT(sums.values(), Each(64));
}

TEST(Tuner, KeepsItsBestBeforeCtrlCEndsTheProgram) {
  const Sandbox sandbox;
  const pid_t child = start_child([] {
    std::signal(SIGINT, SIG_DFL);
    const auto interrupt = [](const TuneProgress& progress) {
      return progress.measured < 3 || std::raise(SIGINT) == 0;
    };
    common_defs()["rows"].tune({Spec{{64, 64}}}, {}, {.seconds = 100, .on_progress = interrupt});
    return true;
  });
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
  EXPECT_EQ(tuning_records().size(), 1);
}

}  // namespace
}  // namespace ricci
