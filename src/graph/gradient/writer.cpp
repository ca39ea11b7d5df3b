#include "graph/gradient/writer.h"

#include <algorithm>

#include "base/hash.h"
#include "graph/fold.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// Equal for stages that differ only in the names of their axes.
std::uint64_t key_of(const Stage& stage, DType type) {
  std::vector<Index> axes = stage.axes;
  axes.append_range(stage.reduce_axes);
  std::vector<Index> numbered;
  for (const Index& axis : axes) numbered.push_back(Index::variable(std::to_string(numbered.size()), axis.extent()));
  const std::uint64_t kind = mix(static_cast<std::uint64_t>(stage.reducer), static_cast<std::uint64_t>(type));
  return mix(mix(mix(kind, stage.axes.size()), hash_of(numbered)), substitute(stage.body, axes, numbered)->hash);
}

/// Multiplies first the factors that have the same variables, so that an inner loop has less to do.
std::vector<Expr> grouped(std::span<const Expr> factors, std::span<const Index> variables, DType type) {
  std::vector<std::uint64_t> keys;
  std::vector<Product> groups;
  for (const Expr& factor : factors) {
    const std::uint64_t key = hash_of(mentioned(factor, variables));
    const size_t group = std::ranges::find(keys, key) - keys.begin();
    if (group == keys.size()) {
      keys.push_back(key);
      groups.emplace_back();
    }
    groups[group].factors.push_back(factor);
  }
  std::vector<Expr> products;
  for (const Product& group : groups) products.push_back(group.expr(type));
  return products;
}

/// Orders the axes as they lie in the largest tensor that `body` reads, so that the last runs along its rows.
std::vector<Index> in_memory_order(const Graph& graph, const Expr& body, std::vector<Index> axes) {
  const std::vector<Expr> reads = reads_in(body);
  if (reads.empty()) return axes;
  const Expr largest =
      std::ranges::max(reads, {}, [&](const Expr& read) { return typical_product(graph, graph[read->tensor].shape); });
  for (const Expr& subscript : largest->subscripts())
    std::ranges::stable_partition(axes, [&](const Index& axis) { return !mentions(subscript, axis); });
  return axes;
}

}  // namespace

TensorId StageWriter::add(const std::string& name, DType type, Stage stage, std::string label) {
  return add_stage(graph_, fresh(name), type, std::move(stage), std::move(label));
}

Expr StageWriter::define(const std::string& name, DType type, Stage stage) {
  const std::vector<Index> axes = stage.axes;
  const auto [found, is_new] = defined_.try_emplace(key_of(stage, type));
  if (is_new) found->second = add(name, type, std::move(stage));
  return Expr::read(found->second, type, axes);
}

Product StageWriter::sum(const std::string& name, DType type, const Product& term, std::span<const Index> kept,
                         std::span<const Index> summed) {
  if (summed.empty()) return term;
  const auto varies = [&](const Expr& expr) { return mentions_any(expr, summed); };
  Product outer{.coefficient = term.coefficient};
  Product inner;
  for (const Expr& condition : term.conditions) {
    const bool stays = varies(condition) || (!inner.conditions.empty() && may_fault(condition));
    (stays ? inner : outer).conditions.push_back(condition);
  }
  // Outside a condition that never holds, a factor could fault or be NaN.
  for (const auto list : {&Product::factors, &Product::divisors}) {
    for (const Expr& part : term.*list)
      ((varies(part) || !inner.conditions.empty() ? inner : outer).*list).push_back(part);
  }
  std::vector<Index> variables(std::from_range, kept);
  variables.append_range(summed);
  inner.factors = grouped(inner.factors, variables, type);
  const Expr body = inner.expr(type);
  const std::vector<Index> reduce_axes = in_memory_order(graph_, body, mentioned(body, summed));
  for (const Index& axis : summed) {
    if (!std::ranges::contains(reduce_axes, axis)) outer = outer.times(value_of(axis.extent(), type));
  }
  if (reduce_axes.empty()) return outer.times(body);
  // A sum that has left its conditions behind must not fault where they fail.
  const Expr guarded = may_fault(body) ? Product{outer.conditions, 1, {body}}.expr(type) : body;
  return outer.times(define(name, type, {mentioned(guarded, kept), reduce_axes, Reducer::sum, guarded}));
}

}  // namespace ricci
