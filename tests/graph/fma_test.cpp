#include "graph/programs.h"
#include "graph/rewrite/rewrite.h"

namespace ricci {
namespace {

TEST(FusedMultiplyAdds, LeaveAScaledExtremeToCancelExactly) {
  const std::vector inputs{vector_of({3e14, 1e14}), HostTensor({}, {0.3})};
  for (const std::string body :
       {"Y(i) = exp(X(i) * s - Top * s)", "Shift = s * Top  Y(i) = exp(X(i) * s - Shift)",
        "Y(i) = exp(X(i) * s + (-Top) * s)", "Y(i) = exp(s * X(i) + -s * Top)", "Y(i) = exp(X(i) * s + -(Top * s))",
        "Y(i) = exp(X(i) * 0.3 + Top * -0.3)", "Shift = -s * Top  Y(i) = exp(X(i) * s + Shift)",
        "Minus = -s  Y(i) = exp(X(i) * s + Top * Minus)",
        "High max=! X(i) * s  Shift = -High  Y(i) = exp(X(i) * s + Shift)",
        "High max=! s * X(i)  Y(i) = exp(-(-s * X(i) + High))"}) {
    const Graph graph = graph_of("def f(float(N) X, float s) -> Y { Top max=! X(i)  " + body + " }", specs_of(inputs));
    EXPECT_THAT(results_of(place_fmas(graph), inputs)[0].values(), are({1, 0})) << body;
  }
}

}  // namespace
}  // namespace ricci
