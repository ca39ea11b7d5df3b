#include "graph/rewrite/stages.h"

#include <fmt/core.h>

#include <algorithm>

namespace ricci {

std::vector<Expr> reads_in(const Stage& stage) {
  std::vector<Expr> reads;
  for (const Expr& formula : expressions_of(stage)) std::ranges::copy(reads_in(formula), std::back_inserter(reads));
  return reads;
}

std::vector<TensorId> producers_of(const Tensor& tensor) {
  std::vector<TensorId> producers = tensor.stage ? producers_of(*tensor.stage) : std::vector<TensorId>();
  std::ranges::sort(producers);
  producers.erase(std::ranges::unique(producers).begin(), producers.end());
  return producers;
}

std::vector<Index> all_axes(const Stage& stage) {
  std::vector<Index> axes = stage.axes;
  axes.append_range(stage.reduce_axes);
  return axes;
}

bool pads_with_zero(const Expr& read) {
  return read->outside == Outside::padded && read->operands.back()->is_constant() &&
         read->operands.back()->value.bits == 0;
}

bool is_elementwise(const Tensor& tensor) {
  return tensor.stage && tensor.stage->reducer == Reducer::none && !tensor.stage->scatter;
}

std::optional<Expr> definition_of(const Graph& graph, const Expr& read) {
  if (!read->is_read() || read->outside != Outside::never || !is_elementwise(graph[read->tensor])) return std::nullopt;
  const auto subscripts = index_subscripts(read);
  const Stage& stage = *graph[read->tensor].stage;
  // A check belongs to its stage, and a result's old contents may be gone by the time of another.
  const auto is_tied = [&](const Expr& inner) {
    const Tensor& source = graph[inner->tensor];
    return inner->outside == Outside::checked || (!source.stage && graph.arguments[source.argument].result);
  };
  if (!subscripts || std::ranges::any_of(reads_in(stage.body), is_tied)) return std::nullopt;
  return substitute(stage.body, stage.axes, *subscripts);
}

std::optional<std::vector<Index>> index_tests(const Expr& condition) {
  if (!condition->is(Op::less) && !condition->is(Op::less_equal) && !condition->is(Op::equal)) return std::nullopt;
  const auto is_exact = [](const Expr& side) {  // A narrower type might wrap.
    const Interval bounds = side->index.bounds();
    const bool fits = side->type == DType::int64 ||
                      (side->type == DType::int32 && bounds.low >= INT32_MIN && bounds.high <= INT32_MAX);
    return (side->is_index() && fits) || (side->is_constant() && is_signed_integer(side->type));
  };
  if (!std::ranges::all_of(condition->operands, is_exact)) return std::nullopt;
  const auto value = [](const Expr& side) { return side->is_index() ? side->index : Index(side->value.as_integer()); };
  const Index gap = value(condition->operands[1]) - value(condition->operands[0]);
  if (condition->is(Op::equal)) return std::vector{gap, -gap};
  return std::vector{condition->is(Op::less) ? gap - 1 : gap};
}

Stage copy_of(const Graph& graph, TensorId id) {
  std::vector<Index> axes;
  for (const Index& extent : graph[id].shape) axes.push_back(Index::variable(fmt::format("i{}", axes.size()), extent));
  return {.axes = axes, .body = Expr::read(id, graph[id].dtype, axes)};
}

Expr add_part(Graph& graph, TensorId origin, DType dtype, const Stage& stage) {
  const std::string name = NamePool(graph).fresh(graph[origin].name);
  return Expr::read(add_stage(graph, name, dtype, stage, graph[origin].label), dtype, stage.axes);
}

Graph sort_stages(Graph graph, std::span<const TensorId> first) {
  std::vector<TensorId> order;
  std::vector<bool> placed(graph.size());
  const auto place = [&](this const auto& self, TensorId id) -> void {
    if (placed[id]) return;
    placed[id] = true;
    for (const TensorId producer : producers_of(graph[id])) self(producer);
    order.push_back(id);
  };
  for (const TensorId id : first) place(id);
  for (const Argument& argument : graph.arguments) {
    if (argument.result) place(*argument.result);
  }
  keep_tensors(graph, order);
  return graph;
}

}  // namespace ricci
