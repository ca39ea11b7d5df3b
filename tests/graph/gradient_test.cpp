#include "graph/gradient/gradient.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "graph/edit.h"
#include "graph/programs.h"

namespace ricci {
namespace {

using testing::HasSubstr;
using testing::Not;

GradientRequest everything(const Graph& graph) {
  GradientRequest request;
  int inputs = 0;
  int results = 0;
  for (const Argument& argument : graph.arguments) {
    const int position = argument.result ? results++ : inputs++;
    if (is_float(argument.dtype)) (argument.result ? request.results : request.inputs).push_back(position);
  }
  return request;
}

HostTensor noise(const Shape& shape, double low = -1, double high = 1) {
  static std::uint64_t seed = 0;
  return HostTensor::random(shape, DType::float64, ++seed, low, high);
}

void check_that_only_scatters_read_their_initial_values(const Graph& graph) {
  std::vector<TensorId> reads;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.stage) std::ranges::copy(producers_of(*tensor.stage), std::back_inserter(reads));
  }
  for (const Tensor& tensor : graph.tensors) {
    if (!tensor.stage || !tensor.stage->scatter) continue;
    EXPECT_EQ(std::ranges::count(reads, tensor.stage->scatter->initial), 1) << to_string(graph);
  }
}

/// Checks every gradient of `graph` against central differences, and those of its backward graph if `order` is 2.
void check_graph(const Graph& graph, const std::vector<HostTensor>& inputs, int order) {
  const GradientRequest request = everything(graph);
  const Graph backward = gradient(graph, request);
  check_that_only_scatters_read_their_initial_values(backward);
  std::vector<HostTensor> arguments = inputs;
  const std::vector<HostTensor> results = results_of(graph, inputs);
  for (const int result : request.results) arguments.push_back(noise(results[result].shape()));
  const std::vector<HostTensor> gradients = run(backward, arguments);

  const auto loss = [&](int input, size_t element, double step) {
    std::vector<HostTensor> moved = inputs;
    moved[input].set(element, inputs[input][element] + step);
    const std::vector<HostTensor> values = results_of(graph, moved);
    double total = 0;
    for (size_t at = inputs.size(); const int result : request.results) {
      const Numbers weights = arguments[at++].values();
      for (size_t point = 0; point < weights.size(); ++point) {
        if (std::isfinite(values[result][point])) total += weights[point] * values[result][point];
      }
    }
    return total;
  };
  for (size_t at = 0; const int input : request.inputs) {
    const HostTensor& found = gradients[at++];
    ASSERT_EQ(found.spec(), inputs[input].spec());
    for (size_t element = 0; element < found.size(); ++element) {
      const double slope = (loss(input, element, 1e-6) - loss(input, element, -1e-6)) / 2e-6;
      ASSERT_NEAR(found[element], slope, 1e-6 * (1 + std::abs(slope)))
          << graph.arguments[input].name << " at " << element << '\n'
          << to_string(backward);
    }
  }
  if (order > 1) check_graph(backward, arguments, order - 1);
}

void check(const std::string& source, const std::vector<HostTensor>& inputs) {
  SCOPED_TRACE(source);
  check_graph(graph_of(source, specs_of(inputs)), inputs, 2);
}

const std::string signature = "def f(double(N) X, double(K) W, double(R,C) A, int(E) Id) -> ";

std::vector<HostTensor> usual_inputs() {
  return {noise({9}), noise({3}), noise({3, 4}), vector_of({2, 0, 2, 1}, DType::int32)};
}

std::string backward_text(const std::string& body) {
  const Graph graph = graph_of(signature + "Y { " + body + " }", specs_of(usual_inputs()));
  return to_string(gradient(graph, everything(graph)));
}

bool scatters(const std::string& body) {
  const Graph graph = graph_of(signature + "Y { " + body + " }", specs_of(usual_inputs()));
  const Graph backward = gradient(graph, everything(graph));
  return std::ranges::any_of(backward.tensors,
                             [](const Tensor& tensor) { return tensor.stage && tensor.stage->scatter; });
}

void check_body(const std::string& body) { check(signature + "Y { " + body + " }", usual_inputs()); }

/// The gradient of the sum of the result.
Numbers slopes(const Numbers& x, const std::string& body) {
  const Graph graph = graph_of("def f(float(N) X) -> Y { " + body + " }", {vector_of(x).spec()});
  const HostTensor y = results_of(graph, {vector_of(x)})[0];
  return run(gradient(graph, {{0}, {0}}), {vector_of(x), HostTensor(y.shape(), Numbers(y.size(), 1))})[0].values();
}

TEST(Gradients, OfEveryBuiltin) {
  for (int number = static_cast<int>(Op::acos); number <= static_cast<int>(Op::rnorm4d); ++number) {
    const auto op = static_cast<Op>(number);
    std::string call =
        fmt::format("{}({}{}X(0,i)", name_of(op), op == Op::acosh ? "1 + " : "", op == Op::polygamma ? "1, " : "");
    for (int operand = 1; operand < arity_of(op) && op != Op::polygamma; ++operand)
      call += fmt::format(", X({},i)", operand);
    check("def f(double(4,N) X) -> Y { Y(i) = " + call + ") }", {noise({4, 3}, 0.1, 0.9)});
  }
}

TEST(Gradients, OfOperatorsAndChoices) {
  for (const char* body :
       {"Y(i) = -X(i) / (2 + W(i) * W(i)) - X(i) * X(i) * X(i)", "Y(i) = min(X(i), W(i)) * max(X(i), 0.1) * abs(W(i))",
        "Y(i) = clamp(X(i), -abs(W(0)), 0.5) * pow(X(i), 2)", "Y(i) = X(i) > 0 ? log(X(i)) : X(i) * W(0)",
        "Y(i) = i > 0 ? X(i-1) * X(i) : i < 4 ? X(i) : 0 where i in 0:N",
        "Y(i) = (i < 2 ? s : 0) + (i > 4 ? s * s : 1) where s = sin(X(i))", "Y(i) = pad(X(i+3), W(1) * X(i)) * X(i)",
        "Y(i) = copysign(X(i), -W(0)) * i / N"}) {
    check_body(body);
  }
}

TEST(Gradients, OfEveryReduction) {
  for (const char* merge : {"+=", "*=", "min=", "max=", "logsumexp="}) {
    check_body(fmt::format("Y(r) {}! A(r,c) * W(r) + X(c)", merge));
    check_body(fmt::format("T(r,c) +=! A(r,c) * X(k+c) where k in 0:2  Y {}! T(r,c)", merge));
  }
  check_body("Y(r) +=! W(r) where k in 0:4");
  check_body("Y(r) +=! A(r,c) / W(r) * X(c)");
  check_body("I(r) argmax=! A(r,c)  Y(r) = X(I(r)) * A(r,I(r))");
  check_body("Y +=! X(i) where i in 0:0");
}

TEST(Gradients, OfAffineSubscriptsAreGathers) {
  for (const char* body :
       {"Y(t) +=! X(t+k) * W(k)", "Y(t) +=! sin(X(t-k) * W(k))", "Y(t) +=! X(2*t+k) * W(k)",
        "Y(t) max=! X(3*t+k+1) where k in 0:2", "Y(t) +=! X(t+3*k) * W(k)", "Y(t) +=! X(8-2*t-k) * W(k)",
        "Y(t) +=! X(2*t+3*k) * W(k)", "Y(t) +=! X(2*t+j+k) * W(j) * W(k)",
        "Y(t) +=! pad(X(2*t+k-1), 0.5) * W(k) where t in 0:6", "Y(i) = X(2*i+1) * X(7-3*i)",
        "Y(i) = A(i,i) * A(2,i+1) * W(0)", "Y(i,j) = A(j,i) * A(i,i+j) where i in 0:2, j in 0:3",
        "Y(i) = X(i/2) * X((i+1)/3)", "Y(i) = A(i/4, i%4) * X(i%5)", "Y(i) = X((7-i)/2) * W(i/2/2)",
        "Y(i) +=! X((i-k) % N) * W(k) where i in 0:N", "Y(i) = X((4-i) % 5) * W(0) where i in 0:4",
        "Y(e) = A(Id(e), e) * X(e)", "D(i) = X(i) - X(i-1)  Y(i) = D(i) * D(i+1)"}) {
    check_body(body);
    EXPECT_FALSE(scatters(body)) << body;
  }
}

TEST(Gradients, OfOtherSubscriptsAreScatters) {
  for (const char* body :
       {"Y(c) +=! A(Id(e), c) * X(e)", "Y(e) = X(Id(e)) * X(Id(e) + 1) * X(e)", "Y(i) = X(clamp(i-2, 0, 4)) * X(i)",
        "Y(e) +=! pad(W(Id(e) + 1), X(0)) * X(k)", "Y(e) +=! Id(e) > k ? W(Id(e) - 1 - k) * X(k) : 0"}) {
    check_body(body);
    EXPECT_TRUE(scatters(body)) << body;
  }
}

TEST(Gradients, OfScattersAndRewrittenTensors) {
  for (const char* merge : {"+=", "*=", "min=", "max="}) {
    check_body(fmt::format("Y(i) = X(i) * 0.5  Y(Id(e)) {} A(r,e) * W(r)", merge));
    check(signature + fmt::format("(double(4,R) Y) {{ Y(Id(e), r) {}! A(r,e) }}", merge), usual_inputs());
  }
  check_body("Y(i) = X(i) * X(i)  Y(2*k) = W(k) * Y(k)");
  check_body("T(i) = X(i)  T(2*k) = W(k)  Y +=! T(i)");
  check_body("Y(i) = X(i)  Y(i) = Y(i-1) * W(i)  Y(i) += Y(N-1-i) * A(0,i)");
}

TEST(Gradients, OfAScatteredExtremeStoreTheSumsThatTheyCompare) {
  for (const char* body : {"S(e) +=! A(r,e) * W(r)  Y(i) = X(i) * 0.5  Y(Id(e)) max= S(e)",
                           "S(r,e) +=! A(r,e) * X(k+e) * W(k)  Y(i,r) = X(i) * W(r)  Y(Id(e), r) min= S(r,e)",
                           "Y(i) +=! X(i+k) * W(k)  Y(Id(e)) max= A(0,e)"}) {
    check_body(body);
    EXPECT_THAT(backward_text(body), HasSubstr("_values")) << body;
  }
  EXPECT_THAT(backward_text("S(i) = X(i)  S(Id(e)) += A(0,e)  Y(i) = X(i)  Y(Id(e)) max= S(e)"),
              Not(HasSubstr("_values")));
}

TEST(Gradients, LeaveOutAShiftThatCancels) {
  const std::string shifted = "Top(r) max=! A(r,c)  P(r,c) = exp(A(r,c) - Top(r))  Total(r) +=! P(r,c)  ";
  for (const char* last : {"Y(r,c) = P(r,c) / Total(r)", "Y(r) = -0.1 * (log(Total(r)) + Top(r))",
                           "Y(r) +=! P(r,c) / Total(r) * X(c)", "Y(r) logsumexp=! A(r,c) * X(c)"}) {
    check_body(shifted + last);
    EXPECT_THAT(backward_text(shifted + last), Not(HasSubstr("_ties")));
  }
  for (const char* last : {"Y(r) = Total(r)", "Y(r) = log(Total(r)) + Top(2-r)", "Y(r) = log(Total(r)) + W(r) * Top(r)",
                           "S +=! Total(r)  Y(r,c) = P(r,c) / S"}) {
    check_body(shifted + last);
  }
}

TEST(Gradients, BreakTiesAsPyTorchDoes) {
  EXPECT_THAT(slopes({1, 3, 3}, "Y max=! X(i)"), are({0, 0.5, 0.5}));
  EXPECT_THAT(slopes({1, not_a_number}, "Y min=! X(i)"), are({not_a_number, not_a_number}));
  EXPECT_THAT(slopes({-1, 0, 1}, "Y(i) = max(X(i), 0)"), are({0, 0.5, 1}));
  EXPECT_THAT(slopes({-1, 0, 1}, "Y(i) = fmax(X(i), 0)"), are({0, 1, 1}));
  EXPECT_THAT(slopes({-1, 0, 1, 2}, "Y(i) = clamp(X(i), 0, 1)"), are({0, 1, 1, 0}));
  EXPECT_THAT(slopes({-1, 0, 1}, "Y(i) = abs(X(i))"), are({-1, 0, 1}));
  EXPECT_THAT(slopes({2, 0, 3}, "Y *=! X(i)"), are({0, 6, 0}));
  for (const Numbers& x : {Numbers{2, 0, 3}, Numbers{2, 0, 0}})
    check("def f(double(N) X) -> Y { Y *=! X(i) }", {vector_of(x, DType::float64)});
}

TEST(Gradients, TakeNothingFromWhatWasNotRead) {
  EXPECT_THAT(slopes({-1, 0, 4}, "Y(i) = X(i) > 0 ? sqrt(X(i)) : 0"), are({0, 0, 0.25}));
  EXPECT_THAT(slopes({not_a_number, 2, 3}, "Y(i) = X(i+1) * X(i+1)"), are({0, 4, 6}));
  EXPECT_THAT(slopes({1, 5, 1}, "Y(i) +=! X(i) < 3 ? X(int(X(i))) * X(k) : 0"), are({10, 24, 10}));
}

TEST(Gradients, CheckNoSubscriptThatTheFormulaDoesNotReach) {
  check("def f(double(R,C,V) A, int(T) J, int(E) Id) -> Y { Y(t,u) = A(u, t+u, Id(J(t)-1)) }",
        {noise({2, 3, 2}), vector_of({1, 2}, DType::int32), vector_of({0, 1}, DType::int32)});
}

TEST(Gradients, PassThroughCasts) {
  EXPECT_THAT(slopes({1, 2}, "Y(i) = half(double(X(i)) * X(i)) + int(X(i)) + floor(X(i))"), are({2, 4}));
}

TEST(Gradients, AreOnlyThoseAskedFor) {
  const Graph graph =
      graph_of("def f(half(M,K) A, half(K,N) B, half(N) Unused) -> (C, S) { C(m,n) +=! A(m,k) * B(k,n)  S +=! A(m,k) }",
               {{{2, 3}, DType::float16}, {{3, 4}, DType::float16}, {{4}, DType::float16}});
  const Graph backward = gradient(graph, {{1, 2}, {0}});
  EXPECT_EQ(
      to_string(backward),
      "def f_backward(half(2,3) A, half(3,4) B, half(4) Unused, half(2,4) dC) -> (half(3,4) dB, half(4) dUnused) {\n"
      "  dB(k,n) +=! dC(m,n) * A(m,k) where k in 0:3, n in 0:4, m in 0:2\n"
      "  dUnused(i0) = 0.0 where i0 in 0:4\n}\n");
  EXPECT_EQ(backward[*backward.arguments[4].result].stage->body->type, DType::float16);
}

TEST(Gradients, ServeDynamicSizes) {
  const Spec dynamic{.shape = {8}, .dtype = DType::float64, .dynamic = {0}};
  for (const std::string body : {"Y(t) +=! X(2*t+k) * W(k) / N", "Y(t) max=! X(t+k) + W(k)",
                                 "Y(i) +=! X((i+k) % N) * W(k) * X(i/2) where i in 0:N"}) {
    const Graph graph = graph_of("def f(double(N) X, double(K) W) -> Y { " + body + " }", {dynamic, dynamic});
    check_graph(graph, {noise({7}), noise({3})}, 2);
    check_graph(graph, {noise({4}), noise({4})}, 1);
  }
}

TEST(Gradients, StaySmallWhereLetsDouble) {
  std::string lets = "a0 = X(i)";
  for (int step = 1; step <= 100; ++step)
    lets += fmt::format(", a{0} = a{1} > 0 ? a{1} * a{1} / a{1} : 0", step, step - 1);
  EXPECT_THAT(slopes({1, -1}, "Y(i) = a100 where " + lets), are({1, 0}));
}

TEST(Gradients, ThatDoNotExistAreRefused) {
  const std::string source = "def f(float(N) X, int(N) Id) -> (Y, I) { Y(i) += polygamma(X(i), 2)  I argmax=! X(i) }";
  const std::vector<Spec> inputs{{{3}}, {{3}, DType::int32}};
  const auto refused = [&](const GradientRequest& request, const std::vector<Spec>& outputs = {}) {
    return report_of([&] { return gradient(graph_of(source, inputs, outputs), request); });
  };
  EXPECT_EQ(refused({{1}, {0}}), "input Id of f has type int32, and only floats have gradients");
  EXPECT_EQ(refused({{0}, {1}}), "result I of f has type int64, and only floats have gradients");
  EXPECT_THAT(refused({{0}, {0}}), HasSubstr("polygamma has no derivative by its argument 1"));
  EXPECT_THAT(refused({{2}, {0}}), HasSubstr("cannot take position 2"));
  EXPECT_EQ(refused({{0}, {0}}, {{{3}}, {{}, DType::int64}}), "f updates Y in place, so it has no gradient");
}

}  // namespace
}  // namespace ricci
