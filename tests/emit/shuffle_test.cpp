#include <gmock/gmock.h>

#include "lower/lower.h"
#include "support/graphs.h"
#include "support/machines.h"

namespace ricci {
namespace {

// GCC 12 makes a `vpermilpd` of the shuffle 0, 1, 4, 5, 4, 5, 6, 7, if it is one of doubles from memory.
TEST(Shuffles, DoublesMayCrossThePiecesOfAVector) {
  const Target target = parse_target("cpu");
  if (target.name != "cpu:avx512") GTEST_SKIP() << "this machine has no vectors of eight doubles";
  std::vector<HostTensor> tensors{HostTensor::random({8, 4}, DType::float64, 1)};
  const Graph graph = graph_of("def f(double(N,4) X) -> Y { Y(i,j) = X(i,j) where j in 0:2 }", specs_of(tensors));
  const HostTensor expected = results_of(graph, tensors).front();
  tensors.push_back(outputs_for(graph, tensors).front());
  std::vector<LaidOut> arguments;
  for (const HostTensor& tensor : tensors) arguments.emplace_back(tensor, tensor.spec());

  const Plan plan = lower(graph, parse_schedule("schedule 1\nkernel Y\naxis i: lane 4\naxis j: lane 2"), target);
  ASSERT_THAT(Draft(plan).sources.front().text, testing::HasSubstr("0, 1, 4, 5, 4, 5, 6, 7"));
  run_compiled(compile_afresh(plan), arguments);
  EXPECT_EQ(arguments.back().values().values(), expected.values());
}

}  // namespace
}  // namespace ricci
