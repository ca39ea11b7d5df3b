#include "search/sketch/outline.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "search/model/instructions.h"

namespace ricci {
namespace {

Work work_of(const Stage& stage) {
  Work work;
  visit(stage.body, [&](const Expr& expr) {
    if (expr->kind != ExprNode::Kind::apply) return;
    const DType type = computed(expr->type);
    const bool is_special = type == DType::float32 && expr->op >= Op::acos && expr->op < Op::atan2;
    work.add(is_special ? Work{.issued = 4, .special = 1} : instruction_for(expr->op, type, type).work, 1);
  });
  const DType type = computed(stage.body->type);
  const bool is_fused = stage.reducer == Reducer::sum && stage.body->is(Op::multiply);
  if (stage.reducer != Reducer::none && !is_fused)
    work.add(instruction_for(stage.reducer == Reducer::sum ? Op::add : Op::max, type, type).work, 1);
  return work;
}

Outline::Subscript follow(const Expr& subscript, std::span<const Index> axes, double extent) {
  Outline::Subscript followed{.extent = extent};
  for (size_t at = 0; at < axes.size(); ++at) {
    if (!mentions(subscript, axes[at])) continue;
    const auto terms = subscript->index.terms();
    const auto term = std::ranges::find(terms, axes[at].atom()->hash, [](const Term& each) { return each.atom->hash; });
    followed.steps.emplace_back(at, term == terms.end() ? extent : std::abs(static_cast<double>(term->coefficient)));
  }
  return followed;
}

std::uint64_t pattern_of(const Expr& read) {
  std::uint64_t hash = read->tensor;
  for (const Expr& subscript : read->subscripts())
    hash = mix(hash, subscript->is_index() ? subscript->index.variable_part().hash() : subscript->hash);
  return hash;
}

Outline::Node node_for(const KernelSpace& space, TensorId id) {
  const Graph& graph = space.prepared.graph;
  const Facts& facts = space.prepared.facts[id];
  Outline::Node node{graph[id].name, space.in_memory[id], bytes_of(facts.stored)};
  if (node.in_memory) {
    for (const Index& extent : graph[id].shape) node.axes.push_back({"", 1.0 * typical(graph, extent)});
    node.rank = node.axes.size();
  } else {
    for (const Index& axis : facts.axes) node.axes.push_back({axis.name(), 1.0 * typical(graph, axis.extent())});
    node.rank = graph[id].stage->axes.size();
    node.work = work_of(*graph[id].stage);
    node.products = facts.matrix ? static_cast<double>(facts.matrix->products.size()) : 0;
  }
  node.contiguous = node.rank;
  for (size_t dim = 0; dim < std::min(node.rank, facts.strides.size()); ++dim) {
    if (facts.strides[dim] == 1 && node.axes[dim].extent > 1) node.contiguous = dim;
  }
  return node;
}

}  // namespace

Outline::Outline(const KernelSpace& space) {
  const Graph& graph = space.prepared.graph;
  std::map<std::uint64_t, size_t> numbers;
  for (const TensorId id : space.needed) {
    Node& node = nodes.emplace_back(node_for(space, id));
    if (node.in_memory) continue;
    const std::vector<Index>& axes = space.prepared.facts[id].axes;
    least_issued += node.work.issued * typical_product(graph, extents_of(axes));
    for (const Expr& read : reads_in(*graph[id].stage)) {
      const size_t source = std::ranges::lower_bound(space.needed, read->tensor) - space.needed.begin();
      const size_t pattern = numbers.try_emplace(pattern_of(read), numbers.size()).first->second;
      auto access = std::ranges::find(node.accesses, pattern, &Access::pattern);
      if (access == node.accesses.end()) access = node.accesses.insert(access, {source, pattern});
      for (size_t dim = 0; dim < read->subscripts().size(); ++dim) {
        const Expr& subscript = read->subscripts()[dim];
        if (access->reads == 0)
          access->subscripts.push_back(follow(subscript, axes, 1.0 * typical(graph, graph[read->tensor].shape[dim])));
        access->subscripts[dim].shifts.insert(subscript->index.offset());
      }
      ++access->reads;
    }
  }
  patterns = numbers.size();
}

size_t Outline::find(std::string_view name) const {
  return std::ranges::find(nodes, name, &Node::name) - nodes.begin();
}

}  // namespace ricci
