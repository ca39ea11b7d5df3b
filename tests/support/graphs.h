#pragma once
#include <string_view>

#include "graph/build.h"
#include "graph/interpret.h"
#include "graph/sizes.h"
#include "support/host_tensor.h"

namespace ricci {

/// The graph of the first def in `source`.
inline Graph graph_of(std::string_view source, const std::vector<Spec>& inputs, const std::vector<Spec>& outputs = {},
                      const Options& options = {}) {
  return build_graph(parse(source).defs.at(0), inputs, outputs, options);
}

/// Zeroed tensors for the results of `graph`, at the sizes of these inputs.
inline std::vector<HostTensor> outputs_for(const Graph& graph, std::span<HostTensor> inputs,
                                           Arithmetic arithmetic = Arithmetic::as_typed) {
  const Sizes sizes(graph.symbols, graph.assumptions, views_of(inputs));
  std::vector<HostTensor> outputs;
  for (const Argument& result : std::span(graph.arguments).subspan(inputs.size())) {
    std::vector<std::int64_t> shape;
    for (const Index& size : result.shape) shape.push_back(sizes(size));
    const bool widened = arithmetic == Arithmetic::in_double && is_float(result.dtype);
    outputs.emplace_back(shape, std::vector<double>(), widened ? DType::float64 : result.dtype);
  }
  return outputs;
}

/// What the reference interpreter computes. In double, the float results are double too.
inline std::vector<HostTensor> results_of(const Graph& graph, std::vector<HostTensor> inputs,
                                          Arithmetic arithmetic = Arithmetic::as_typed) {
  std::vector<HostTensor> outputs = outputs_for(graph, inputs, arithmetic);
  std::vector<DLTensor> arguments = views_of(inputs);
  for (HostTensor& output : outputs) arguments.push_back(output.view());
  interpret(graph, arguments, arithmetic);
  return outputs;
}

}  // namespace ricci
