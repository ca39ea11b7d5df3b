#include <gmock/gmock.h>

#include "simulate/simulate.h"
#include "support/errors.h"
#include "support/product_kernels.h"

namespace ricci {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string outcome_of(KernelBuilder& builder) {
  std::vector<DLTensor> views;
  for (LaidOut& tensor : builder.arguments) views.push_back(tensor.view());
  return report_of([&] { simulate(builder.plan(), views); });
}

/// A correct ring of two slots over five steps, for each test to spoil.
struct Ring : testing::Test {
  std::string outcome() { return outcome_of(k); }

  ProductKernel k =
      pipelined_product(parse_target("cuda:sm_90"), {DType::float16, 128, Feed::plain, Feed::plain, 8, 8, 320}, 8, 2);
  Block& producer = k.kernel.producer.front().as<For>()->body;  // Await, arrive, copy A, copy B.
  For& loop = *k.kernel.body[4].as<For>();                      // Await, multiply, arrive.
  MatrixView& view = loop.body[1].as<GroupProduct>()->steps[0].b;
  TensorMap& map = k.kernel.tensor_maps.front();
};

TEST_F(Ring, IsAccepted) { EXPECT_EQ(outcome(), "accepted"); }

TEST_F(Ring, ReadingBeforeThePhaseIsAnError) {
  std::swap(loop.body[0], loop.body[1]);
  EXPECT_THAT(outcome(), HasSubstr("without having awaited phase 0 of signal 0"));
}

TEST_F(Ring, CopyingBeforeTheSlotIsFreeIsAnError) {
  producer.erase(producer.begin());
  EXPECT_THAT(outcome(), AllOf(HasSubstr("producer"), HasSubstr("towards phase 1 of signal 0, or an earlier one")));
}

TEST_F(Ring, FreeingASlotBeforeReadingItIsAnError) {
  std::swap(loop.body[1], loop.body[2]);
  EXPECT_THAT(outcome(), HasSubstr("without having awaited phase 1 of signal 0"));
}

TEST_F(Ring, EveryWarpMustFreeItsSlot) {
  k.kernel.signals = {1, 1, 4, 4};
  loop.body[2] = If{below(k.thread, 128), {loop.body[2]}};
  EXPECT_THAT(outcome(), HasSubstr("it overwrites what warp 4 may still be using"));
}

TEST_F(Ring, ABarrierLetsOneWarpFreeASlotForAll) {
  k.kernel.signals = {1, 1, 1, 1};
  loop.body.emplace_back(If{below(k.thread, 32), {std::exchange(loop.body[2], Barrier{})}});
  EXPECT_EQ(outcome(), "accepted");
}

TEST_F(Ring, AnnouncingTooManyBytesIsADeadlock) {
  producer[1].as<Arrive>()->bytes += 16;
  EXPECT_THAT(outcome(), HasSubstr("deadlock"));
}

TEST_F(Ring, AnnouncingTooFewBytesIsAnError) {
  producer[1].as<Arrive>()->bytes -= 16;
  EXPECT_THAT(outcome(), HasSubstr("or an earlier one"));
}

TEST_F(Ring, AProducerThatIsLeftWaitingIsADeadlock) {
  loop.end = 2;
  EXPECT_THAT(outcome(), AllOf(HasSubstr("producer"), HasSubstr("deadlock")));
}

TEST_F(Ring, ABlockMustOutlastItsCopies) {
  loop.end = 4;
  EXPECT_THAT(outcome(), HasSubstr("a block may end during a copy"));
}

TEST_F(Ring, TheBodyCannotTakeRegistersThatAreNotThere) {
  k.kernel.body_registers = 248;
  EXPECT_THAT(outcome(), HasSubstr("start with 168 registers, so the body's cannot take 248"));
}

TEST_F(Ring, AViewStartsInTheFirstRowOfAPattern) {
  view.offset = view.offset + 64;
  EXPECT_THAT(outcome(), HasSubstr("does not start within the first row"));
}

TEST_F(Ring, AViewIsTheSameForFourWarps) {
  view.offset = k.thread / 32 % 2 * 16;
  EXPECT_THAT(outcome(), HasSubstr("differs between its threads"));
}

TEST_F(Ring, AMapsStridesAreMultiplesOf16Bytes) {
  map.strides[1] = 316;
  EXPECT_THAT(outcome(), HasSubstr("a stride of 632 bytes"));
}

TEST_F(Ring, ABoxHasAtMost256ElementsASide) {
  map.box[1] = 264;
  EXPECT_THAT(outcome(), HasSubstr("a box's side is not 1 to 256"));
}

TEST_F(Ring, ABoxStartsAtAMultipleOf16Bytes) {
  producer[2].as<TensorCopy>()->corner.back() = 4;
  EXPECT_THAT(outcome(), HasSubstr("its rows start at element 4"));
}

TEST(Products, NeedABarrierAfterTheirOperandsAreStored) {
  ProductKernel k =
      product_by_groups(parse_target("cuda:sm_90"), {DType::float16, 32, Feed::plain, Feed::plain, 64, 8, 32});
  std::erase_if(k.kernel.body, [](const Statement& statement) { return statement.as<Barrier>() != nullptr; });
  EXPECT_THAT(outcome_of(k), HasSubstr("its read races with a write"));
}

/// B has only its first `defined` columns, and the first `stored` columns of the result are kept.
std::string outcome_with_columns(int defined, int stored) {
  ProductKernel k(parse_target("cuda:sm_80"), {DType::float16, 32, Feed::registers, Feed::transposed, 16, 8, 16}, 1,
                  32);
  const OperandTile b = k.tile(16, 16, Feed::transposed);
  for (int column = 0; column < defined; ++column)
    k.store(b.buffer, b.offset(column, k.thread), k.constant(1), below(k.thread, 16));
  k.add(Barrier{});
  std::vector<Register> operands = k.fragment_of_a(0, 0);
  for (const auto& more : {k.fragment(b, 0, 0, 2), k.zeros(4)}) operands.append_range(more);
  const std::vector<Register> sums = k.fresh_many(4, DType::float32);
  k.add(WarpProduct{sums, operands, DType::float16});
  for (int at = 0; at < 2; ++at) k.store(k.c, k.thread * 2 + at, sums[at], below(k.thread % 4 * 2 + at, stored));
  return outcome_of(k);
}

TEST(Products, SpreadUndefinedValuesOnlyToWhatDependsOnThem) {
  EXPECT_EQ(outcome_with_columns(3, 3), "accepted");
  EXPECT_THAT(outcome_with_columns(3, 4), HasSubstr("it stores an undefined value"));
}

}  // namespace
}  // namespace ricci
