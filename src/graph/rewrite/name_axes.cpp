#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// Disjoint sets of the stages' axes. No set holds two axes of one stage.
class AxisSets {
 public:
  explicit AxisSets(const Graph& graph) {
    for (TensorId id = 0; id < graph.size(); ++id) {
      if (!graph[id].stage) continue;
      for (const Index& axis : all_axes(*graph[id].stage)) {
        numbers_[{id, axis.name()}] = static_cast<int>(members_.size());
        members_.push_back({static_cast<int>(members_.size()), axis.name(), {id}});
      }
    }
  }

  int find(TensorId id, const Index& axis) const { return root(numbers_.at({id, axis.name()})); }
  const std::string& name(int set) const { return members_[set].name; }

  /// The later stage's name stands for both.
  void join(int a, int b) {
    const auto [gone, kept] = std::minmax({root(a), root(b)});
    if (std::ranges::any_of(members_[gone].stages,
                            [&, kept = kept](TensorId id) { return members_[kept].stages.contains(id); }))
      return;
    members_[gone].parent = kept;
    members_[kept].stages.merge(members_[gone].stages);
  }

 private:
  struct Member {
    int parent;
    std::string name;
    std::set<TensorId> stages;
  };

  int root(int member) const { return members_[member].parent == member ? member : root(members_[member].parent); }

  std::vector<Member> members_;
  std::map<std::pair<TensorId, std::string>, int> numbers_;
};

/// The axis that a subscript follows: the only one in it, or else the longest.
std::optional<Index> leading_axis(const Graph& graph, const Stage& stage, const Expr& subscript) {
  std::vector<Index> axes = all_axes(stage);
  std::erase_if(axes, [&](const Index& axis) { return !mentions(subscript->index, axis); });
  if (axes.empty()) return std::nullopt;
  return std::ranges::max(axes, {}, [&](const Index& axis) { return typical(graph, axis.extent()); });
}

/// Joins the axes that address one dimension of a computed tensor, or else of an argument.
void join_by_dimension(const Graph& graph, AxisSets& sets, bool computed_tensors) {
  std::map<std::pair<TensorId, size_t>, std::vector<int>> users;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!graph[id].stage) continue;
    const Stage& stage = *graph[id].stage;
    for (size_t dim = 0; !stage.scatter && dim < stage.axes.size(); ++dim)
      users[{id, dim}] = {sets.find(id, stage.axes[dim])};
    for (const Expr& read : reads_in(stage)) {
      if (graph[read->tensor].stage.has_value() != computed_tensors) continue;
      for (size_t dim = 0; dim < read->subscripts().size(); ++dim) {
        const auto axis = leading_axis(graph, stage, read->operands[dim]);
        if (!axis) continue;
        std::vector<int>& earlier = users[{read->tensor, dim}];
        for (const int other : earlier) sets.join(other, sets.find(id, *axis));
        if (!std::ranges::contains(earlier, sets.find(id, *axis))) earlier.push_back(sets.find(id, *axis));
      }
    }
  }
}

/// Axes that no data links may still be alike, as the depths of keys and values are.
void join_by_name(const Graph& graph, AxisSets& sets) {
  std::map<std::uint64_t, int> first;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!graph[id].stage) continue;
    for (const Index& axis : all_axes(*graph[id].stage))
      sets.join(first.emplace(axis.hash(), sets.find(id, axis)).first->second, sets.find(id, axis));
  }
}

}  // namespace

Graph name_axes(Graph graph) {
  AxisSets sets(graph);
  join_by_dimension(graph, sets, true);
  join_by_dimension(graph, sets, false);
  join_by_name(graph, sets);

  std::map<int, std::string> names;
  std::set<std::string> taken;
  const auto name_of_set = [&](int set) {
    std::string& name = names[set];
    for (int number = 1; name.empty(); ++number) {
      const std::string wanted = number == 1 ? sets.name(set) : fmt::format("{}{}", sets.name(set), number);
      if (taken.insert(wanted).second) name = wanted;
    }
    return name;
  };
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!graph[id].stage) continue;
    Stage& stage = *graph.tensors[id].stage;
    const std::vector<Index> before = all_axes(stage);
    for (std::vector<Index>* axes : {&stage.axes, &stage.reduce_axes}) {
      for (Index& axis : *axes) axis = Index::variable(name_of_set(sets.find(id, axis)), axis.extent());
    }
    transform_expressions(stage, [&](const Expr& formula) { return substitute(formula, before, all_axes(stage)); });
  }
  return graph;
}

}  // namespace ricci
