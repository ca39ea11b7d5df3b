#include "graph/edit.h"

#include <algorithm>
#include <utility>

#include "index/analysis.h"
#include "language/names.h"

namespace ricci {

NamePool::NamePool(const Graph& graph) {
  for (const Argument& argument : graph.arguments) reserve(argument.name);
  for (const Symbol& symbol : graph.symbols) reserve(symbol.symbol.name());
  for (const Tensor& tensor : graph.tensors) {
    reserve(tensor.name);
    if (!tensor.stage) continue;
    for (const Index& axis : tensor.stage->axes) reserve(axis.name());
    for (const Index& axis : tensor.stage->reduce_axes) reserve(axis.name());
  }
}

std::string NamePool::fresh(const std::string& wanted) {
  if (is_predefined(wanted)) reserve(wanted);
  std::string name = wanted;
  while (uses_.contains(name)) name = wanted + "_" + std::to_string(++uses_.at(wanted));
  reserve(name);
  return name;
}

std::vector<Index> extents_of(std::span<const Index> axes) {
  std::vector<Index> extents;
  for (const Index& axis : axes) extents.push_back(axis.extent());
  return extents;
}

std::vector<Index> dense_strides(std::span<const Index> shape) {
  std::vector<Index> strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) strides.push_back(product(shape.subspan(axis + 1)));
  return strides;
}

std::int64_t typical(const Graph& graph, const Index& size) {
  return evaluate(size, [&](const Atom& leaf) {
    const auto symbol =
        std::ranges::find(graph.symbols, leaf.hash, [](const Symbol& each) { return each.symbol.atom()->hash; });
    return symbol == graph.symbols.end() ? 0 : symbol->typical;
  });
}

double typical_product(const Graph& graph, std::span<const Index> sizes) {
  double points = 1;
  for (const Index& size : sizes) points *= static_cast<double>(typical(graph, size));
  return points;
}

TensorId add_stage(Graph& graph, std::string name, DType dtype, Stage stage, std::string label) {
  std::vector<Index> shape = stage.scatter ? graph[stage.scatter->initial].shape : extents_of(stage.axes);
  graph.tensors.push_back({std::move(name), dtype, std::move(shape), std::move(stage), -1, std::move(label)});
  return graph.size() - 1;
}

std::vector<Expr> expressions_of(const Stage& stage) {
  std::vector<Expr> roots{stage.body};
  if (stage.scatter) roots.append_range(stage.scatter->subscripts);
  return roots;
}

std::vector<TensorId> producers_of(const Stage& stage) {
  std::vector<TensorId> producers;
  if (stage.scatter) producers.push_back(stage.scatter->initial);
  for (const Expr& root : expressions_of(stage)) {
    for (const Expr& read : reads_in(root)) producers.push_back(read->tensor);
  }
  return producers;
}

namespace {

std::vector<bool> used_tensors(const Graph& graph) {
  std::vector<bool> used(graph.size());
  for (const Argument& argument : graph.arguments) {
    if (argument.result) used[*argument.result] = true;
  }
  for (TensorId id = graph.size(); id-- > 0;) {
    if (!graph[id].stage) {
      used[id] = used[id] || !graph.arguments[graph[id].argument].result;
    } else if (used[id]) {
      for (const TensorId producer : producers_of(*graph[id].stage)) used[producer] = true;
    }
  }
  return used;
}

}  // namespace

void renumber(Stage& stage, const std::vector<TensorId>& numbers) {
  const auto moved = [&](const Expr& expr) {
    if (!expr->is_read() || numbers[expr->tensor] == expr->tensor) return expr;
    return with_tensor(expr, numbers[expr->tensor], expr->type);
  };
  transform_expressions(stage, [&](const Expr& root) { return rewrite(root, moved); });
  if (stage.scatter) stage.scatter->initial = numbers[stage.scatter->initial];
}

void transform_expressions(Stage& stage, const std::function<Expr(const Expr&)>& transform) {
  stage.body = transform(stage.body);
  if (!stage.scatter) return;
  for (Expr& subscript : stage.scatter->subscripts) subscript = transform(subscript);
}

void keep_tensors(Graph& graph, std::span<const TensorId> order) {
  std::vector<TensorId> numbers(graph.size());
  std::vector<Tensor> old = std::exchange(graph.tensors, {});
  for (const TensorId id : order) {
    numbers[id] = graph.size();
    Tensor& tensor = graph.tensors.emplace_back(std::move(old[id]));
    if (tensor.stage) renumber(*tensor.stage, numbers);
  }
  for (Argument& argument : graph.arguments) {
    if (argument.result) argument.result = numbers[*argument.result];
  }
}

void drop_unused_tensors(Graph& graph) {
  const std::vector<bool> used = used_tensors(graph);
  std::vector<TensorId> order;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (used[id]) order.push_back(id);
  }
  keep_tensors(graph, order);
}

}  // namespace ricci
