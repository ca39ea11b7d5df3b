#pragma once
#include <gmock/gmock.h>

#include <limits>

#include "graph/print.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace ricci {

using Numbers = std::vector<double>;
using Shape = std::vector<std::int64_t>;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline HostTensor vector_of(const Numbers& values, DType dtype = DType::float32) {
  return HostTensor({std::ssize(values)}, values, dtype);
}

/// 0, 1, 2 and so on.
inline HostTensor counting(const Shape& shape, DType dtype = DType::float32) {
  HostTensor tensor(shape, {}, dtype);
  for (size_t at = 0; at < tensor.size(); ++at) tensor.set(at, static_cast<double>(at));
  return tensor;
}

inline auto are(const Numbers& values) { return testing::Pointwise(testing::NanSensitiveDoubleEq(), values); }
inline auto are_near(const Numbers& values, double tolerance) {
  return testing::Pointwise(testing::DoubleNear(tolerance), values);
}

/// Interprets a graph, and checks that its printed form is a program with the same results.
inline std::vector<HostTensor> run(const Graph& graph, const std::vector<HostTensor>& inputs) {
  std::vector<HostTensor> results = results_of(graph, inputs);
  const std::string text = to_string(graph);
  const std::vector<HostTensor> again = results_of(graph_of(text, specs_of(inputs)), inputs);
  for (size_t at = 0; at < results.size(); ++at) {
    EXPECT_EQ(again[at].spec(), results[at].spec()) << text;
    EXPECT_THAT(again[at].values(), are(results[at].values())) << text;
  }
  return results;
}

inline std::vector<HostTensor> run(std::string_view source, const std::vector<HostTensor>& inputs) {
  return run(graph_of(source, specs_of(inputs)), inputs);
}

/// The result of `def f(signature) -> (Y) { body }`.
inline HostTensor result(const std::string& signature, const std::string& body,
                         const std::vector<HostTensor>& inputs = {}) {
  return run("def f(" + signature + ") -> (Y) { " + body + " }", inputs).at(0);
}

/// The same, for one input `float(N) X`.
inline Numbers over(const Numbers& x, const std::string& body) {
  return result("float(N) X", body, {vector_of(x)}).values();
}

inline std::string refusal(std::string_view source, const std::vector<Spec>& inputs,
                           const std::vector<Spec>& outputs = {}) {
  return refusal_of([&] { graph_of(source, inputs, outputs); });
}

}  // namespace ricci
