#pragma once
#include <gmock/gmock.h>

#include "lower/lower.h"
#include "lower/passes/statements.h"
#include "simulate/simulate.h"
#include "support/graphs.h"

namespace ricci {

/// A lowered program, which has given the interpreter's results on the simulator.
class Lowered {
 public:
  Lowered(std::string_view source, std::vector<HostTensor> inputs, const std::string& schedule, double tolerance = 1e-5,
          const Target& target = parse_target("cuda:sm_90")) {
    const Graph graph = graph_of(source, specs_of(inputs));
    plan = lower(graph, parse_schedule("schedule 1: " + schedule), target);
    std::vector<HostTensor> results = outputs_for(graph, inputs);
    std::vector<DLTensor> arguments = views_of(inputs);
    for (HostTensor& result : results) arguments.push_back(result.view());
    EXPECT_EQ(simulate(plan, arguments), std::nullopt);
    const std::vector<HostTensor> expected = results_of(graph, inputs, Arithmetic::in_double);
    for (size_t at = 0; at < results.size(); ++at) {
      EXPECT_THAT(results[at].values(),
                  testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), expected[at].values()));
    }
  }

  template <typename Kind>
  [[nodiscard]] static std::vector<Kind> all_in(const Block& block) {
    std::vector<Kind> found;
    for_each_statement(block, [&](const Statement& statement) {
      if (statement.as<Kind>() != nullptr) found.push_back(*statement.as<Kind>());
    });
    return found;
  }
  template <typename Kind>
  [[nodiscard]] std::vector<Kind> all() const {
    return all_in<Kind>(plan.kernels.back().body);
  }

  [[nodiscard]] static size_t tests_in(const Block& block) {
    size_t tests = 0;
    for_each_statement(block, [&](const Statement& statement) {
      tests += guard_of(statement) != nullptr ? guard_of(statement)->tests().size() : 0;
    });
    return tests;
  }

  Plan plan;
};

inline HostTensor floats(std::vector<std::int64_t> shape, DType dtype = DType::float32) {
  const std::uint64_t seed = shape.front() + 31 * shape.back();
  return HostTensor::random(std::move(shape), dtype, seed);
}

}  // namespace ricci
