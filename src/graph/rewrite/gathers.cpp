#include <algorithm>

#include "graph/rewrite/matrix_form.h"
#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

Expr with_named_gathers(Graph& graph, TensorId id, const Expr& factor, const std::vector<Index>& axes) {
  if (factor->is(Op::multiply)) {
    return with_operands(factor, {with_named_gathers(graph, id, factor->operands[0], axes),
                                  with_named_gathers(graph, id, factor->operands[1], axes)});
  }
  if (!factor->is_read() || index_subscripts(factor)) return factor;
  Stage gather{.body = factor};
  for (const Expr& subscript : factor->operands) {  // In the order of the source, whose rows then stay rows.
    std::ranges::copy_if(axes, std::back_inserter(gather.axes), [&](const Index& axis) {
      return mentions(subscript, axis) && !std::ranges::contains(gather.axes, axis);
    });
  }
  return gather.axes.size() < axes.size() ? add_part(graph, id, factor->type, gather) : factor;
}

}  // namespace

Graph name_gathered_factors(Graph graph) {
  const TensorId size = graph.size();
  for (TensorId id = 0; id < size; ++id) {
    const std::optional<Stage> stage = graph[id].stage;
    if (!is_16_bit_product(graph, id)) continue;
    const std::vector<Index> axes = all_axes(*stage);
    // An empty sum reads nothing, so it has no bad subscript to report.
    if (std::ranges::any_of(axes, [](const Index& axis) { return axis.extent().bounds().low < 1; })) continue;
    const Expr body = with_named_gathers(graph, id, stage->body, axes);
    graph.tensors[id].stage->body = body;
  }
  return graph.size() == size ? std::move(graph) : sort_stages(std::move(graph));
}

}  // namespace ricci
