#include "simulate/simulate.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/kernel_builder.h"

namespace ricci {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// Two blocks of four threads, which read eight numbers and write eight.
struct Simulator : testing::Test, KernelBuilder {
  Simulator() : KernelBuilder(parse_target("cuda:sm_90"), 2, 4) {}

  std::string outcome() {
    return report_of([&] { simulate(plan(), std::vector{arguments[0].view(), arguments[1].view()}); });
  }
  std::vector<double> results() {
    EXPECT_EQ(outcome(), "accepted");
    return arguments[1].values().values();
  }

  Index own = block * 4 + thread;
  BufferId in = input(HostTensor({8}, {1, 2, 3, 4, 5, 6, 7, 8}));
  BufferId out = output(8);
  BufferId tile = shared(4);
};

TEST_F(Simulator, ThreadsExchangeValuesAcrossABarrier) {
  store(tile, thread, load(in, own));
  add(Barrier{});
  store(out, own, load(tile, 3 - thread));
  EXPECT_THAT(results(), ElementsAre(4, 3, 2, 1, 8, 7, 6, 5));
}

TEST_F(Simulator, AMissingBarrierIsARace) {
  store(tile, thread, load(in, own));
  store(out, own, load(tile, 3 - thread));
  EXPECT_EQ(
      outcome(),
      "kernel test_0, thread 0 (0 of block 0), at `r1 = tile[-thread + 3]`: its read races with a write by thread 3");
}

TEST_F(Simulator, OverwritingWhatAnyOtherThreadReadIsARace) {
  store(tile, thread, load(in, own));
  add(Barrier{});
  store(out, own, load(tile, 3));
  store(tile, 3, constant(0), Guard().require(thread - 3));
  EXPECT_THAT(outcome(), HasSubstr("its write races with a read"));
}

TEST_F(Simulator, ABarrierDoesNotOrderBlocks) {
  add(Barrier{});
  store(out, thread, load(in, own));
  EXPECT_THAT(outcome(), AllOf(HasSubstr("of block 1"), HasSubstr("races with a write by thread 0")));
}

TEST_F(Simulator, ContendedMergesAllCount) {
  add(Store{{load(in, own)}, out, thread % 2, {}, Reducer::sum, true});
  EXPECT_THAT(results(), ElementsAre(16, 20, 0, 0, 0, 0, 0, 0));
  kernel.body.back().as<Store>()->contended = false;
  EXPECT_THAT(outcome(), HasSubstr("races"));
}

TEST_F(Simulator, AGuardKeepsAnAccessInRange) {
  store(out, own, load(in, own + 1, below(own, 7)));
  EXPECT_THAT(results(), ElementsAre(2, 3, 4, 5, 6, 7, 8, 0));
  load(in, own + 1);
  EXPECT_THAT(outcome(), HasSubstr("offset 8 is out of range: in has 0:8"));
}

TEST_F(Simulator, WideAccessesAreAligned) {
  load_many(in, thread, 2);
  EXPECT_THAT(outcome(), HasSubstr("offset 1 of in is misaligned for 8 bytes"));
}

TEST_F(Simulator, ABarrierNeedsTheWholeBlock) {
  add(If{below(thread, 3), {Barrier{}}});
  EXPECT_THAT(outcome(), HasSubstr("only part of a block gets here"));
}

TEST_F(Simulator, AShuffleNeedsTheWholeWarp) {
  store(out, own, shuffle(load(in, own), 1));
  EXPECT_THAT(results(), ElementsAre(2, 1, 4, 3, 6, 5, 8, 7));
  add(If{Guard().require(thread - 1), nested([&] { shuffle(constant(1), 1); })});
  EXPECT_THAT(outcome(), HasSubstr("only part of a warp gets here"));
}

TEST_F(Simulator, AnUndefinedValueMayBeDiscardedButNotStored) {
  store(tile, thread, load(in, own), below(thread, 2));
  const Register doubled = compute(Op::add, DType::float32, {load(tile, thread), load(tile, thread)});
  store(out, own, compute(Op::select, DType::float32, {test(below(thread, 2)), doubled, constant(-1)}));
  EXPECT_THAT(results(), ElementsAre(2, 4, -1, -1, 10, 12, -1, -1));
  store(out, own, doubled);
  EXPECT_THAT(outcome(), AllOf(HasSubstr("thread 2"), HasSubstr("it stores an undefined value")));
}

TEST_F(Simulator, AnUndefinedValueIsNoAddress) {
  const Register junk = load(shared(4, DType::int32), thread);
  const Index row = Index::variable("row", 8);
  add(LetFromValue{row, compute(Op::modulo, DType::int32, {junk, constant(8, DType::int32)})});
  const Register loaded = load(in, row);
  EXPECT_EQ(outcome(), "accepted");
  store(out, own, loaded);
  EXPECT_THAT(outcome(), HasSubstr("it stores an undefined value"));
  kernel.body.back() = Store{{loaded}, out, row};
  EXPECT_THAT(outcome(), HasSubstr("an undefined value decides where or whether it stores"));
  kernel.body[3] = LetFromValue{row, junk};
  EXPECT_THAT(outcome(), HasSubstr("outside 0 to 7"));
}

TEST_F(Simulator, AVariableStaysWithinItsBounds) {
  add(Let{Index::variable("row", 7), own});
  EXPECT_THAT(outcome(), HasSubstr("row is 7, outside 0 to 6"));
}

TEST_F(Simulator, ACopyArrivesWhenItsGroupIsAwaited) {
  add(AsyncCopy{tile, thread, in, own, 1, below(thread, 3)});
  add(CommitCopies{});
  add(AwaitCopies{0});
  store(out, own, load(tile, thread));
  EXPECT_THAT(results(), ElementsAre(1, 2, 3, 0, 5, 6, 7, 0));
  kernel.body[2] = AwaitCopies{1};
  EXPECT_THAT(outcome(), HasSubstr("has not been awaited"));
}

TEST_F(Simulator, OtherThreadsSeeACopyOnlyAfterALaterBarrier) {
  add(AsyncCopy{tile, thread, in, own, 1});
  add(CommitCopies{});
  add(Barrier{});
  add(AwaitCopies{0});
  load(tile, 3 - thread);
  EXPECT_THAT(outcome(), HasSubstr("races"));
}

TEST_F(Simulator, BlocksOfAClusterStayUntilTheyHaveBeenRead) {
  kernel.cluster_size = 2;
  store(tile, thread, load(in, own));
  add(Barrier{true});
  store(out, own, load_many(tile, thread, 1, {}, 1 - block).front());
  EXPECT_THAT(outcome(), HasSubstr("a block may end while thread 4 reads its shared memory"));
  add(Barrier{true});
  EXPECT_THAT(results(), ElementsAre(5, 6, 7, 8, 1, 2, 3, 4));
}

TEST_F(Simulator, LoopsMayDifferBetweenBlocks) {
  const Register total = constant(0);
  const Index step = Index::variable("step", 8);
  add(For{step, block, 2 + 2 * block, nested([&] { add(Compute{total, Op::add, {total, load(in, step)}}); })});
  store(out, own, total);
  EXPECT_THAT(results(), ElementsAre(3, 3, 3, 3, 9, 9, 9, 9));
}

TEST_F(Simulator, OperandsHaveTheTypeOfTheResult) {
  compute(Op::add, DType::float32, {constant(1), constant(1, DType::int32)});
  EXPECT_THAT(outcome(), HasSubstr("`float r2 = add(r0, r1)`: its types do not agree"));
}

}  // namespace
}  // namespace ricci
