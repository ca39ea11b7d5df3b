#include "graph/programs.h"

namespace ricci {
namespace {

using testing::HasSubstr;

/// Runs a def with one result into a tensor that already holds `old`.
Numbers into(const HostTensor& old, std::string_view source, std::vector<HostTensor> tensors) {
  const std::vector<Spec> inputs = specs_of(tensors);
  const Graph graph = graph_of(source, inputs, {old.spec()});
  tensors.push_back(old);
  std::vector<HostTensor> copies = tensors;
  interpret(graph, views_of(tensors));
  interpret(graph_of(to_string(graph), inputs, {old.spec()}), views_of(copies));
  EXPECT_THAT(copies.back().values(), are(tensors.back().values())) << to_string(graph);
  return tensors.back().values();
}

TEST(Statements, EachBecomesTensorsOfItsOwn) {
  const Graph graph = graph_of(R"(
    def layer(float(B,I) X, float(O,I) W, float(O) Bias) -> (Y) {
      Unused(b) +=! X(b,i)
      Y(b,o) = Bias(o) where b in 0:B
      Y(b,o) += X(b,i) * W(o,i) / (2 * I)
    })",
                               {{{2, 3}}, {{4, 3}}, {{4}}});
  EXPECT_EQ(to_string(graph), R"(def layer(float(2,3) X, float(4,3) W, float(4) Bias) -> (float(2,4) Y) {
  Y_2(b,o) = Bias(o) where b in 0:2, o in 0:4
  Y_3(b,o) +=! X(b,i) * W(o,i) / 6.0 where b in 0:2, o in 0:4, i in 0:3
  Y(b,o) = Y_2(b,o) + Y_3(b,o) where b in 0:2, o in 0:4
}
)");
}

TEST(Statements, TheRightSideSeesTheOldValues) {
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(i)  Y(i) = Y(N-1-i)"), are({3, 2, 1}));
  EXPECT_THAT(over({1, 2, 3}, "Y(i) = X(i)  Y(i) += Y(j)"), are({7, 8, 9}));
  EXPECT_THAT(over({1, 2, 3}, "T(i) = X(i)  Y(i) = T(i)  T(i) = 0  Y(i) += T(i)"), are({1, 2, 3}));
}

TEST(Statements, ALaterOneMayWritePartOfTheBox) {
  EXPECT_THAT(over({1, 2, 3, 4}, "Y(i) = X(i)  Y(i) = 0 where i in 1:3"), are({1, 0, 0, 4}));
  EXPECT_THAT(over({1, 2, 3, 4}, "Y(i) = X(i)  Y(i) += X(i-1)"), are({1, 3, 5, 7}));
  EXPECT_THAT(over({1, 2, 3, 4}, "Y(i) = X(i)  Y(i) +=! X(i+k) where k in 0:3"), are({6, 9, 3, 4}));
  EXPECT_THAT(over({1, 2, 3, 4}, "Y(i) = X(i)  Y(i) = 0 where i in 9:9"), are({1, 2, 3, 4}));
  EXPECT_THAT(over({1, 2, 3, 4}, "Y(i) = X(i+2)  Y(i) *= X(i)"), are({3, 8}));
  EXPECT_EQ(refusal("def f(float(M,N) A) -> T { T(i,j) = A(i,j)  T(i,j) = T(j,i) }", {{{2, 3}}}),
            "T(i,j): subscript i reaches 2, but dimension 0 of T has the range 0:2");
}

TEST(Statements, AFirstFoldStartsFromTheCallersOutput) {
  const std::string source = "def f(float(N) A) -> B { B(i) += A(i) }";
  EXPECT_THAT(into(vector_of({10, 20}), source, {vector_of({1, 2})}), are({11, 22}));
  EXPECT_THAT(run(source, {vector_of({1, 2})})[0].values(), are({1, 2}));
  EXPECT_THAT(into(HostTensor({}, {5}), "def f(float(N) A) -> B { B max= A(i) }", {vector_of({1, 2})}), are({5}));
  EXPECT_THAT(into(HostTensor({}, {5}), "def f(float(N) A) -> B { B max=! A(i) }", {vector_of({1, 2})}), are({2}));
}

TEST(Reductions, ExtremesPropagateNanAndTheFirstWinsATie) {
  EXPECT_THAT(over({1, not_a_number, 1}, "Y max=! X(i)"), are({not_a_number}));
  EXPECT_THAT(over({1, not_a_number, 1}, "Y min=! X(i)"), are({not_a_number}));
  EXPECT_THAT(over({2, 9, 9, 1}, "Y argmax=! X(i)"), are({1}));
  EXPECT_THAT(over({1, not_a_number, 5, not_a_number}, "Y argmin=! X(i)"), are({1}));
  EXPECT_THAT(over({-infinity, -infinity}, "Y argmax=! X(i)"), are({0}));
  EXPECT_THAT(over({0, 9, 3, 4}, "Y argmin=! X(i) where i in 1:N"), are({2}));
  EXPECT_THAT(result("int64(N) X", "Y max=! X(i)", {vector_of({-7, -3}, DType::int64)}).values(), are({-3}));
}

TEST(Reductions, LogsumexpDoesNotOverflow) {
  EXPECT_THAT(over({1000, 1000}, "Y logsumexp=! X(i)"), are_near({1000.6932}, 1e-4));
  EXPECT_THAT(over({-infinity, -infinity}, "Y logsumexp=! X(i)"), are({-infinity}));
  EXPECT_THAT(over({infinity, 0}, "Y logsumexp=! X(i)"), are({infinity}));
  EXPECT_THAT(over({not_a_number, 0}, "Y logsumexp=! X(i)"), are({not_a_number}));
}

TEST(Reductions, FloatsAccumulateInDouble) {
  EXPECT_THAT(over({0x1p24, 1, 1, -0x1p24}, "Y +=! X(i)"), are({2}));
  EXPECT_THAT(result("half(N) X", "Y +=! X(i)", {vector_of({40000, 40000, -40000}, DType::float16)}).values(),
              are({40000}));
}

TEST(Scatters, MergeIntoAnAnnotatedOrEarlierTensor) {
  const std::vector inputs{vector_of({2, 0, 2}, DType::int32), counting({3, 2})};
  const auto scattered = [&](const std::string& result, const std::string& body) {
    return run("def f(int(E) Id, float(E,D) X) -> (" + result + ") { " + body + " }", inputs)[0].values();
  };
  EXPECT_THAT(scattered("float(3,D) Y", "Y(Id(e), d) +=! X(e,d)"), are({2, 3, 0, 0, 4, 6}));
  EXPECT_THAT(scattered("float(3,Wide) Y", "Y(Id(e), d) max=! X(e,d)"), are({2, 3, -infinity, -infinity, 4, 5}));
  EXPECT_THAT(scattered("float(E) Y", "Y(bin) +=! X(e,d) where bin = Id(e)"), are({5, 0, 10}));
  EXPECT_THAT(scattered("double(E) Y", "Y(Id(e)) +=! 1"), are({1, 0, 2}));
  EXPECT_THAT(scattered("float(E + D - 1) Y", "Y(e + d) +=! X(e,d)"), are({0, 3, 7, 5}));
  EXPECT_THAT(scattered("Y", "Y(i) = 2.0 where i in 0:3  Y(Id(e)) *= X(e,1)"), are({6, 2, 10}));
  EXPECT_THAT(scattered("float(2,2) Y", "Y(d,d) = X(2,d)"), are({4, 0, 0, 5}));
}

TEST(Scatters, AnAssignmentKeepsTheRest) {
  const std::string source = "def f(int(T) Slot, float(T) K) -> (float(4) Cache) { Cache(Slot(t)) = K(t) }";
  const std::vector inputs{vector_of({3, 1}, DType::int32), vector_of({5, 6})};
  EXPECT_THAT(into(vector_of({9, 9, 9, 9}), source, inputs), are({9, 6, 9, 5}));
  EXPECT_THAT(run(source, inputs)[0].values(), are({0, 6, 0, 5}));
  EXPECT_THAT(report_of([&] { run(source, {vector_of({4}, DType::int32), vector_of({5})}); }), HasSubstr("of Cache"));
  EXPECT_THAT(refusal("def f() -> (float(4) Y) { Y(4) = 1 }", {}), HasSubstr("subscript 4 reaches 4"));
}

TEST(Annotations, SetOrCheckAShapeAndConvert) {
  const auto annotated = [](const std::string& results, const std::string& body) {
    return run("def f(float(N) X) -> (" + results + ") { " + body + " }", {vector_of({0.75, 1.75, 2.75})})
        .back()
        .values();
  };
  EXPECT_THAT(annotated("float(2 * N) Y", "Y(i) = X(i % N) - 0.75"), are({0, 1, 2, 0, 1, 2}));
  EXPECT_THAT(annotated("float(M) D, int(M) Y", "D(i) = X(i + 1)  Y(i) = M"), are({2, 2}));
  EXPECT_THAT(annotated("int Y", "Y +=! X(i)"), are({5}));
  EXPECT_THAT(annotated("double Y", "Y = 0.1"), are({0.1}));
  EXPECT_EQ(refusal("def f(float(N) X) -> (float(N) Y) { Y(i) = X(i + 1) }", {{{3}}}),
            "N: dimension 0 of Y is declared as 3 but inferred as 2");
}

TEST(Lets, DoNotBlowUp) {
  std::string lets = "a0 = X(i), k0 = i";
  for (int step = 1; step <= 100; ++step) {
    lets += fmt::format(", a{0} = (a{1} + a{1}) / 2, k{0} = min(k{1} % {2}, k{1})", step, step - 1, 200 - step);
  }
  const Graph graph = graph_of("def f(float(N) X) -> Y { Y(i) = a100 + X(k100) where " + lets + " }", {{{300}}});
  EXPECT_EQ(run(graph, {counting({300})})[0][7], 14);
}

TEST(Printing, RespellsNamesThatHideTheLanguagesOwn) {
  EXPECT_THAT(run("def f(float(half) pad) -> (abs) { abs(inf) = pad(inf)  abs(inf) = fabs(pad(inf+1)) }",
                  {vector_of({-1, -2})})[0]
                  .values(),
              are({2, -2}));
}

}  // namespace
}  // namespace ricci
