#include "graph/rewrite/signs.h"

#include <gtest/gtest.h>

#include "support/graphs.h"

namespace ricci {
namespace {

bool has_no_positive(const std::string& value) {
  const Graph graph = graph_of(R"(def f(float(N,M) X, float(N,M) W) -> (Y) {
                                    Top(n) max=! X(n,m)
                                    Least(n) min=! X(n,m)
                                    Squares(n) +=! X(n,m) * X(n,m)
                                    Y(n,m) = W(n,m) * exp()" +
                                   value + ")}",
                               {{{5, 5}}, {{5, 5}}});
  bool is_found = false;
  visit(graph.tensors.back().stage->body, [&](const Expr& expr) {
    if (expr->is(Op::exp)) is_found = is_never_positive(graph, expr->operands[0]);
  });
  return is_found;
}

TEST(Signs, NegatedSquaresAndTermsBelowTheirMaximumAreNeverPositive) {
  for (const char* value : {"-X(n,m) * X(n,m)", "-0.5 * X(n,m) * X(n,m)", "-Squares(n)", "-abs(X(n,m))",
                            "X(n,m) - Top(n)", "3 * (X(n,m) - Top(n))"})
    EXPECT_TRUE(has_no_positive(value)) << value;
}

TEST(Signs, TheirLikesMayBe) {
  for (const char* value : {"-X(n,m) * W(n,m)", "-X(n,m) * X(n,m) * X(n,m)", "1 - Squares(n)", "W(n,m) - Top(n)",
                            "X(n,m) - Top(m)", "X(m,n) - Top(n)", "X(n,m) - Least(n)", "-3 * (X(n,m) - Top(n))"})
    EXPECT_FALSE(has_no_positive(value)) << value;
}

}  // namespace
}  // namespace ricci
