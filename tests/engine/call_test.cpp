#include <thread>

#include "engine/fixture.h"

namespace ricci {
namespace {

RICCI_TEST_ON_EACH_DEVICE(Calls);

TEST_P(Calls, AMovedPointerGetsAKernelForItsAlignment) {
  TestTensor buffer = counting(1025);
  TestTensor total = junk({});
  defs["sum"]({buffer.strided({1024}, {1})}, {total});
  EXPECT_THAT(total.values(), ElementsAre(523776));
  defs["sum"]({buffer.strided({1024}, {1}, 1)}, {total});
  EXPECT_THAT(total.values(), ElementsAre(524800));
}

TEST_P(Calls, TakeAnyStrides) {
  TestTensor buffer = counting(12, 1);
  TestTensor sums = junk({3});
  const auto rows_with = [&](const Shape& strides, std::int64_t first = 0) {
    defs["rows"]({buffer.strided({3, 4}, strides, first)}, {sums});
    return sums.values();
  };
  EXPECT_THAT(rows_with({4, 1}), ElementsAre(10, 26, 42));
  EXPECT_THAT(rows_with({0, 1}), ElementsAre(10, 10, 10));
  EXPECT_THAT(rows_with({1, 3}), ElementsAre(22, 26, 30));
  EXPECT_THAT(rows_with({-4, -1}, 11), ElementsAre(42, 26, 10));
}

TEST_P(Calls, TakeElementsAtOddAddresses) {
  TestTensor bytes = tensor({12}, {9, 1, 0, 2, 0, 9, 9, 7, 7, 7, 7, 9}, DType::uint8);
  DLTensor source = bytes.strided({2}, {1}, 1);
  DLTensor target = bytes.strided({2}, {1}, 7);
  source.dtype = target.dtype = to_dlpack(DType::int16);
  defs["copy"]({source}, {target});
  EXPECT_THAT(bytes.values(), ElementsAre(9, 1, 0, 2, 0, 9, 9, 1, 0, 2, 0, 9));

  TestTensor mixed = filled({9}, 9, DType::uint8);
  DLTensor even = mixed.strided({2}, {2}, 1);
  DLTensor odd = mixed.strided({2}, {2}, 3);
  even.dtype = odd.dtype = source.dtype;
  define("def f(int16(N) A) -> (int16(N) B, int16(N) C) { B(i) = A(i)  C(i) = 3 * A(i) }")["f"]({source}, {even, odd});
  EXPECT_THAT(mixed.values(), ElementsAre(9, 1, 0, 3, 0, 2, 0, 6, 0));
}

TEST_P(Calls, AnOutputMayOverlapAnInput) {
  TestTensor square = tensor({2, 2}, {1, 2, 3, 4});
  defs["mm"]({square, square}, {square});
  EXPECT_THAT(square.values(), ElementsAre(7, 10, 15, 22));

  constexpr std::int64_t count = 1 << 20;
  TestTensor buffer = counting(count + 1, 0, DType::int32);
  defs["copy"]({buffer.strided({count}, {1})}, {buffer.strided({count}, {1}, 1)});
  Numbers shifted(count + 1);
  std::iota(shifted.begin() + 1, shifted.end(), 0);
  EXPECT_TRUE(buffer.values() == shifted);
}

TEST_P(Calls, OutputsMayInterleaveButNotOverlap) {
  const Function both = define("def both(float(N) A) -> (B, C) { B(i) = A(i)  C(i) = -A(i) }")["both"];
  const TestTensor input = counting(2, 1);
  TestTensor buffer = junk({5});
  EXPECT_EQ(report_of([&] { both({input}, {buffer.strided({2}, {2}), buffer.strided({2}, {2}, 2)}); }),
            "both: the outputs B and C overlap");
  EXPECT_THAT(report_of([&] { defs["copy"]({input}, {buffer.strided({2}, {0})}); }), HasSubstr("B overlaps itself"));
  EXPECT_THAT(buffer.values(), Each(-77));
  both({input}, {buffer.strided({2}, {2}), buffer.strided({2}, {2}, 1)});
  EXPECT_THAT(buffer.values(), ElementsAre(1, -1, 2, -2, -77));
}

TEST_P(Calls, TakeEmptyTensors) {
  TestTensor zeros = junk({2, 3});
  defs["mm"]({junk({2, 0}), junk({0, 3})}, {zeros});
  EXPECT_THAT(zeros.values(), Each(0));
  defs["mm"]({junk({0, 4}), junk({4, 3})}, {junk({0, 3})});
}

TEST_P(Calls, AllocateThroughTheCaller) {
  TestTensor result = junk({2});
  defs["accumulate"]({counting(2, 1)}, [&](std::size_t position, const DLTensor& wanted) {
    EXPECT_EQ(position, 0);
    EXPECT_EQ(to_string(spec_of(wanted, "B")), "float(2)");
    EXPECT_EQ(wanted.device.device_type, GetParam());
    return result.data();
  });
  EXPECT_THAT(result.values(), ElementsAre(1, 2));
  defs["accumulate"]({counting(2, 1)}, {result});
  EXPECT_THAT(result.values(), ElementsAre(2, 4));
}

TEST_P(Calls, ANumberIsConvertedAndCausesNoCompile) {
  const Function f = define("def f(float(N) A, float s, int8 k) -> (B) { B(i) = A(i) / s + k }")["f"];
  const TestTensor one = filled({1}, 1);
  TestTensor result = junk({1});
  f({one, 0.0, 1}, {result});
  EXPECT_THAT(result.values(), ElementsAre(HUGE_VAL));
  f({one, -0.0, 1}, {result});
  EXPECT_THAT(result.values(), ElementsAre(-HUGE_VAL));
  f({one, 2, -128}, {result});
  EXPECT_THAT(result.values(), ElementsAre(-127.5));
  EXPECT_EQ(f.compile_count(), 1);
  f({one, filled({}, 4), 1}, {result});
  EXPECT_THAT(result.values(), ElementsAre(1.25));
  EXPECT_EQ(report_of([&] { f({one, 1, 128}, {result}); }), "k is 128, which does not fit its type, int8");
  EXPECT_THAT(report_of([&] { f({one, 1, 1.5}, {result}); }), HasSubstr("k has type int8 but was given float"));
  EXPECT_THAT(report_of([&] { f({one, filled({}, 1, DType::float64), 1}, {result}); }), HasSubstr("double"));
}

TEST_P(Calls, ANumberMayShapeARange) {
  const Function head = define("def head(float(N) A, int k) -> (S) { S() +=! A(i) where i in 0:k }")["head"];
  TestTensor total = junk({});
  head({counting(5, 1), 2}, {total});
  EXPECT_THAT(total.values(), ElementsAre(3));
  head({counting(5, 1), filled({}, 4, DType::int32)}, {total});
  EXPECT_THAT(total.values(), ElementsAre(10));
}

TEST_P(Calls, ABadSubscriptIsReportedOnce) {
  const TestTensor table = tensor({3, 1}, {1, 2, 3});
  TestTensor row = junk({1, 1});
  const auto take = [&](double index) { defs["take"]({table, filled({1}, index, DType::int32)}, {row}); };
  const auto names_the_table = testing::ContainsRegex("\\bT\\b");
  EXPECT_THAT(report_of([&] { take(3), synchronize(); }), names_the_table);
  EXPECT_THAT(report_of([&] { take(-1), synchronize_gpus(), take(0); }), names_the_table);
  take(2);
  synchronize();
  EXPECT_THAT(row.values(), ElementsAre(3));
}

TEST_P(Calls, NewThreadsShareOneCompile) {
  const Function sum = defs["sum"];
  const auto check = [&](int value) {
    TestTensor total = junk({});
    sum({filled({100}, value)}, {total});
    EXPECT_THAT(total.values(), ElementsAre(100 * value));
  };
  {
    std::vector<std::jthread> threads;
    for (int value = 0; value < 8; ++value) threads.emplace_back(check, value);
  }
  std::jthread(check, 1).join();
  EXPECT_EQ(sum.compile_count(), 1);
}

RICCI_TEST_ON_EACH_DEVICE(Executors);

TEST_P(Executors, RefuseWhatTheyWereNotCompiledFor) {
  TestTensor buffer = counting(9);
  TestTensor total = junk({});
  const Executor sum = defs["sum"].compile({buffer.strided({4}, {1})});
  const auto refusal = [&](const DLTensor& input) { return report_of([&] { sum({input}, {total}); }); };
  EXPECT_EQ(refusal(buffer.strided({5}, {1})),
            "this executor of sum was compiled for A as float(4), but was given float(5)");
  EXPECT_THAT(refusal(buffer.strided({4}, {2})), HasSubstr("float(4) with strides (2)"));
  EXPECT_THAT(refusal(buffer.strided({4}, {1}, 1)), HasSubstr("aligned to 4 bytes"));
  EXPECT_THAT(report_of([&] { sum({Spec{{4}}}, {total}); }), HasSubstr("A is a spec"));
  EXPECT_THAT(report_of([&] { defs["accumulate"].compile({buffer})({buffer}, {junk({9})}); }),
              HasSubstr("compiled with them"));
  sum({buffer.strided({4}, {1}, 4)}, {total});
  EXPECT_THAT(total.values(), ElementsAre(22));
}

TEST_P(Executors, RunUncheckedAndProfile) {
  const TestTensor input = counting(100);
  TestTensor total = junk({});
  const Executor sum = defs["sum"].compile({input});
  sum.run_unchecked(std::array{input.data(), total.data()});
  EXPECT_THAT(total.values(), ElementsAre(4950));
  const Profile profile = sum.profile({input});
  EXPECT_EQ(profile.kernel_seconds.size(), sum.kernels().size());
  EXPECT_THAT(profile.seconds, testing::AllOf(testing::Gt(0), testing::Lt(1e-3)));
}

void expect_agreement(const Function& function, const Executor& executor, std::vector<HostTensor> inputs,
                      DLDevice device) {
  const std::vector<DLTensor> views = views_of(inputs);
  const std::vector<Value> on_host(std::from_range, views);
  HostTensor expected(function.infer(on_host).at(0).shape);
  function.interpret(on_host, {expected.view()});
  std::list<TestTensor> on_device;
  for (const HostTensor& input : inputs) on_device.emplace_back(device, input);
  TestTensor result(device, HostTensor::random(expected.shape(), DType::float32, 0));
  executor(std::vector<Value>(std::from_range, on_device), {result});
  EXPECT_THAT(result.values(), testing::Pointwise(testing::DoubleNear(1e-4), expected.values()));
}

TEST_P(Executors, OneSoftmaxServesSeveralSizes) {
  const Executor softmax =
      defs["softmax"].compile({Spec{.shape = {64, 256}, .dynamic = {0, 1}}}, {}, {.target = target()});
  EXPECT_THAT(softmax.symbols(), ElementsAre("R", "C"));
  for (const Shape& shape : {Shape{1, 1}, {3, 31}, {64, 256}, {65, 257}, {2, 5000}})
    expect_agreement(defs["softmax"], softmax, {HostTensor::random(shape, DType::float32, 1)}, device());
}

TEST_P(Executors, OneMatmulServesSeveralSizes) {
  const Spec any{.shape = {128, 128}, .dynamic = {0, 1}};
  const Executor mm = defs["mm"].compile({any, any}, {}, {.target = target()});
  for (const auto [m, k, n] : {std::array<std::int64_t, 3>{1, 1, 1}, {33, 7, 65}, {64, 64, 64}, {5, 300, 129}}) {
    expect_agreement(defs["mm"], mm,
                     {HostTensor::random({m, k}, DType::float32, 1), HostTensor::random({k, n}, DType::float32, 2)},
                     device());
  }
  EXPECT_THAT(report_of([&] { mm({junk({2, 3}), junk({4, 2})}, {junk({2, 2})}); }), HasSubstr("float(4,2)"));
}

TEST(NamedTargets, CompileAndSimulateForAGpuWithoutOne) {
  const Sandbox sandbox;
  HostTensor input({2, 2}, {1, 2, 3, 4});
  HostTensor sums({2});
  const Executor rows = common_defs()["rows"].compile({input.view()}, {}, {.target = "cuda:sm_90"});
  EXPECT_GT(rows.kernels().at(0).registers, 0);
  EXPECT_THAT(rows.source(), HasSubstr(rows.kernels().at(0).name));
  rows.simulate({input.view()}, {sums.view()});
  EXPECT_THAT(sums.values(), ElementsAre(3, 7));
  EXPECT_THAT(report_of([&] { rows({input.view()}, {sums.view()}); }), HasSubstr("its tensors are on the CPU"));
}

TEST(Arguments, OnDifferentDevicesAreRefused) {
  HostTensor square({2, 2});
  DLTensor elsewhere = square.view();
  elsewhere.device = {kDLCUDA, 0};
  EXPECT_EQ(report_of([&] { common_defs()["mm"]({square.view(), elsewhere}, {square.view()}); }),
            "mm: A is on the CPU but B is on GPU 0");
}

}  // namespace
}  // namespace ricci
