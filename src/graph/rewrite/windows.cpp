#include <algorithm>
#include <array>

#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

/// Whether the body depends on the two axes only through their sum.
bool slides(const Expr& body, const Index& axis, const Index& tap) {
  return mentions(body, tap) && substitute(body, std::array{axis, tap}, std::array{axis + tap, Index(0)}) == body;
}

/// Leaves the stage one sliding tap, and makes a new stage of the others.
void separate(Graph& graph, TensorId id) {
  Stage outer = *graph[id].stage;
  for (const Index& tap : outer.reduce_axes) {
    const auto axis =
        std::ranges::find_if(outer.axes, [&](const Index& each) { return slides(outer.body, each, tap); });
    if (axis == outer.axes.end() || tap.extent().bounds().low < 2 || axis->extent().bounds().low < 1) continue;

    Stage rows = outer;
    const Index row = Index::variable(axis->name(), axis->extent() + tap.extent() - 1);
    std::ranges::replace(rows.axes, *axis, row);
    std::erase(rows.reduce_axes, tap);
    rows.body = substitute(rows.body, std::array{*axis, tap}, std::array{row, Index(0)});
    outer.body = substitute(add_part(graph, id, graph[id].dtype, rows), std::array{row}, std::array{*axis + tap});
    graph.tensors[id].stage = Stage{outer.axes, {tap}, outer.reducer, outer.body};
    return;
  }
}

}  // namespace

Graph separate_windows(Graph graph) {
  for (TensorId id = 0; id < graph.size(); ++id) {  // New stages get their turn too.
    if (graph[id].stage && graph[id].stage->reduce_axes.size() > 1) separate(graph, id);
  }
  return sort_stages(std::move(graph));
}

}  // namespace ricci
