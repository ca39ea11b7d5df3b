#include <algorithm>
#include <map>

#include "graph/rewrite/matrix_form.h"
#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {

bool has_misaligned_rows(const Argument& argument) {
  if (!is_16_bit_float(argument.dtype) || argument.strides.size() < 2) return false;
  // Rows that straddle sectors are slow to copy, and those that straddle vectors cannot be copied asynchronously.
  const Index pitch = max(argument.strides.rbegin()[1], argument.strides.back());
  const bool has_rows = argument.strides.back() == 1 || argument.strides.rbegin()[1] == 1;
  return argument.alignment < 16 || !has_rows || pitch.divisor() % (pitch.bounds().high > 256 ? 16 : 8) != 0;
}

Graph repack_factors(Graph graph) {
  std::map<TensorId, TensorId> copies;
  const auto repacked = [&](const Expr& read) {
    const bool is_input = read->is_read() && !graph[read->tensor].stage && read->outside != Outside::checked;
    if (!is_input || !has_misaligned_rows(graph.arguments[graph[read->tensor].argument])) return read;
    if (!copies.contains(read->tensor))
      copies[read->tensor] = add_part(graph, read->tensor, read->type, copy_of(graph, read->tensor))->tensor;
    return with_tensor(read, copies[read->tensor], read->type);
  };
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    const std::optional<Stage> stage = graph[id].stage;
    if (!is_16_bit_product(graph, id)) continue;
    const Expr body =
        with_operands(stage->body, {repacked(stage->body->operands[0]), repacked(stage->body->operands[1])});
    graph.tensors[id].stage->body = body;
  }
  std::vector<TensorId> first;
  for (const auto& [input, copy] : copies) first.push_back(copy);
  return sort_stages(std::move(graph), first);
}

}  // namespace ricci
