#include "emit/emit.h"

#include <gmock/gmock.h>

#include <cmath>

#include "emit/kernels.h"
#include "emit/library.h"

namespace ricci {
namespace {

using testing::HasSubstr;
using testing::Not;

class Emitted : public OnEachMachine {};
INSTANTIATE_TEST_SUITE_P(On, Emitted, machines, name_of_machine);

TEST_P(Emitted, ArithmeticIsExactOnEveryType) {
  const OperationTable table = arithmetic_table(target, threads);
  expect_as_simulated(table, [&](size_t argument, size_t, double actual, double expected) {
    const bool either_zero = table.ops[argument] == Op::min || table.ops[argument] == Op::max;
    return either_zero && actual == 0 && expected == 0;
  });
}

TEST_P(Emitted, EveryBuiltinAgreesWithTheReference) {
  const OperationTable table = builtin_table(target, threads);
  expect_as_simulated(table, [&](size_t argument, size_t at, double actual, double expected) {
    const Op op = table.ops[argument];
    const bool single = table.kernel.buffers[argument].dtype == DType::float32;
    // At 65519, a float's phase is too coarse for the Bessel functions.
    const bool oscillates = op == Op::j0 || op == Op::j1 || op == Op::y0 || op == Op::y1;
    const double relative = op == Op::approx_tanh ? 1e-3 : 4e-6;
    const double slack =
        single ? relative * std::abs(expected) + (oscillates ? 3e-6 : 1e-38) : 1e-12 * std::abs(expected);
    const bool close = std::abs(actual - expected) <= slack && std::isfinite(expected);
    EXPECT_TRUE(close) << name_of(op) << " of pair " << at;
    return close;
  });
}

TEST_P(Emitted, AccessesFollowTheirPatternsAndGuards) { expect_as_simulated(access_patterns(target, threads)); }

TEST_P(Emitted, LanesMayLieAnyDistanceApart) { expect_as_simulated(lane_patterns(target, threads)); }

TEST_P(Emitted, MergesLoseNothing) { expect_as_simulated(merges(target, threads)); }

TEST_P(Emitted, IndicesRoundDownAndWidenWhereTheyMust) {
  KernelBuilder k(target, 5, threads);
  const Index own = k.block * threads + k.thread;
  const Index far = own * 3'000'000'001;
  const Index named = Index::variable("named", 1000);
  k.add(Let{named, own + 7});
  for (const Index& index :
       {(own - 9) / 4, (own - 9) % 7, far % 11, far / 5 - own, 100 / (own - 2), 50 % (own - 2), 99 / own, own * own,
        min(own, 3 * k.block), max(far, 5), named / 3, named * k.thread + 2'147'483'647}) {
    k.store(k.output(5 * threads, DType::int64), own, k.index(index, DType::int64));
  }
  for (const Index& test : {far - 4'000'000'000, k.block * 3'000'000'000 - k.thread - 3'000'000'001, own % 3 - 1}) {
    k.store(k.output(5 * threads, DType::boolean), own, k.test(Guard().require(test)));
  }
  expect_as_simulated(k);
}

TEST_P(Emitted, RegistersOutliveTheirBlocksAndVariablesAreDefinedAgain) {
  KernelBuilder k(target, 3, threads);
  const Index own = k.block * threads + k.thread;
  const BufferId in = k.input(HostTensor::random({200}, DType::int32, 4, 0, 100));
  const Index step = Index::variable("step", 4);
  const Index row = Index::variable("row", 9);
  const Register total = k.fresh(DType::int32);
  const auto accumulate = [&](const Index& offset) { k.add(Compute{total, Op::add, {total, k.load(in, offset)}}); };
  k.add(If{below(k.block, 1), {Constant{total, Scalar::integer(5, DType::int32)}}, {IndexValue{total, k.block}}});
  k.add(Let{row, k.block});
  accumulate(row * 3 + own);
  k.add(For{step, k.block, 4, k.nested([&] {
              k.add(Let{row, step + 5});
              accumulate(row * 3 + own);
            }),
            2});
  accumulate(row * 3 + own);
  k.store(k.output(3 * threads, DType::int32), own, total);
  expect_as_simulated(k);
}

class EmittedForGpu : public OnEachMachine {};
INSTANTIATE_TEST_SUITE_P(On, EmittedForGpu, testing::Values(Machine{"cuda:sm_90", 64}, Machine{"cuda:sm_120", 64}),
                         name_of_machine);

TEST_P(EmittedForGpu, WideAccessesAndCopiesKeepEveryElementInPlace) {
  KernelBuilder k(target, 1, threads);
  for (const DType type : all_types()) {
    for (int count = 2; count * bytes_of(type) <= 16; count *= 2) {
      const int size = count * threads;
      const Index own = k.thread * count;
      const Guard guard = below(k.thread, threads - 3);
      const BufferId in = k.input(HostTensor::random({size}, type, 5, -3, 100));
      const BufferId tile = k.shared(size, type);
      if (count * bytes_of(type) < 4) {
        k.add(Store{k.load_many(in, own, count), tile, own});
      } else {
        k.add(AsyncCopy{tile, own, in, own, count, count == 4 ? Guard() : guard});
      }
      k.add(CommitCopies{});
      k.add(AwaitCopies{0});
      k.add(Barrier{});
      k.add(Store{k.load_many(tile, size - count - own, count, guard), k.output(size, type), own});
      k.add(Store{k.load_many(in, own, count, guard), k.output(size, type), own, Guard().require(k.thread - 1)});
    }
  }
  expect_as_simulated(k);
}

TEST_P(EmittedForGpu, ClustersShareMemoryAndSumVectors) {
  KernelBuilder k(target, 8, threads);
  k.kernel.cluster_size = 4;
  const BufferId tile = k.shared(4 * threads);
  for (int part = 0; part < 4; ++part) {
    k.store(tile, k.thread * 4 + part, k.compute(Op::convert, DType::float32, {k.index(k.block * k.thread + part)}));
  }
  k.add(Barrier{true});
  for (const int count : {1, 2, 4}) {
    const std::vector<Register> values = k.load_many(tile, k.thread * count, count, {}, (k.block + count) % 3);
    k.add(Store{values, k.output(4 * threads), k.thread * count, {}, Reducer::sum, true});
  }
  k.add(Barrier{true});
  expect_as_simulated(k);
}

TEST(Source, ANarrowRemainderIsNotWorkedOutInSignedIntegers) {
  for (const char* target : {"cuda:sm_90", "cpu:generic"}) {
    EXPECT_THAT(emitter::helpers_for("modulo_i16", parse_target(target)),
                HasSubstr("(u32)a - (u32)divide_i16(a, b) * (u32)b"));
  }
}

TEST(Source, HasOnlyTheHelpersThatItUsesAndNoneOfTheUsersText) {
  KernelBuilder k(parse_target("cuda:sm_90"), 1, 32);
  const BufferId out = k.output(32);
  k.kernel.buffers[out].name = "*/ #error \n";
  k.store(out, k.thread, k.compute(Op::max, DType::float32, {k.constant(1.5), k.constant(2)}));
  const std::string source = emit(k.plan());
  EXPECT_THAT(source, HasSubstr("max.NaN.f32"));
  for (const char* absent : {"min.NaN", "#include", "#error", "*/", "i64"}) EXPECT_THAT(source, Not(HasSubstr(absent)));
}

}  // namespace
}  // namespace ricci
