#include <algorithm>
#include <array>

#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

constexpr std::int64_t least_part = 64;  // Parts start at multiples of this, which keeps their loads aligned.

void split(Graph& graph, TensorId id, const Index& axis, int parts) {
  const Stage whole = *graph[id].stage;
  const DType dtype = graph[id].dtype;
  const Index length = ceil_div(axis.extent(), parts * least_part) * least_part;
  std::string name = "part";
  while (std::ranges::contains(all_axes(whole), name, &Index::name)) name += "_";
  const Index part = Index::variable(name, length.constant() ? ceil_div(axis.extent(), length) : parts);
  const Index within = Index::variable(axis.name(), length);
  const Index position = part * length + within;

  Stage partial = whole;
  partial.axes.insert(partial.axes.begin(), part);
  std::ranges::replace(partial.reduce_axes, axis, within);
  partial.body = substitute(whole.body, std::array{axis}, std::array{position});
  const DType term = whole.body->type;
  if (part.extent() * length != axis.extent()) {
    const Expr inside = Expr::apply(Op::less, DType::boolean, {Expr::index(position), Expr::index(axis.extent())});
    partial.body =
        Expr::apply(Op::select, term, {inside, partial.body, Expr::constant(identity_of(whole.reducer, term), term)});
  }
  const Expr partials = add_part(graph, id, dtype, partial);
  if (!finds_index(whole.reducer)) {
    graph.tensors[id].stage = Stage{whole.axes, {part}, whole.reducer, partials};
    return;
  }
  partial.reducer = whole.reducer == Reducer::argmin ? Reducer::min : Reducer::max;
  const Expr winner =
      add_part(graph, id, dtype, {whole.axes, {part}, whole.reducer, add_part(graph, id, term, partial)});
  std::vector<Expr> subscripts = partials->operands;
  subscripts.front() = winner;
  const Expr start = Expr::apply(Op::multiply, dtype, {winner, Expr::index(length)});
  graph.tensors[id].stage =
      Stage{.axes = whole.axes, .body = Expr::apply(Op::add, dtype, {start, with_operands(partials, subscripts)})};
}

}  // namespace

Graph split_reductions(Graph graph, int parts) {
  constexpr double plenty_of_outputs = 1 << 17;
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    if (!graph[id].stage || graph[id].stage->reduce_axes.empty()) continue;
    const auto length = [&](const Index& axis) { return typical(graph, axis.extent()); };
    const Index longest = std::ranges::max(graph[id].stage->reduce_axes, {}, length);
    if (length(longest) >= parts * least_part && typical_product(graph, graph[id].shape) <= plenty_of_outputs)
      split(graph, id, longest, parts);
  }
  return sort_stages(std::move(graph));
}

}  // namespace ricci
