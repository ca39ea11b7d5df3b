#include <algorithm>
#include <array>
#include <map>

#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// Everything that must merge together: merging two dimensions of a tensor merges two axes of each stage
/// that reads it, which merges dimensions of the other tensors that the stage reads, and so on.
class Merge {
 public:
  explicit Merge(Graph& graph) : graph_(graph) {}

  /// Adds the dimensions `dim` and `dim + 1` of a tensor, and says whether all that follows can merge.
  bool add_dims(TensorId id, size_t dim) {
    if (const auto [known, added] = dims_.emplace(id, dim); !added) return known->second == dim;
    const Tensor& tensor = graph_[id];
    if (tensor.stage && (tensor.stage->scatter || !add_axes(id, tensor.stage->axes[dim], tensor.stage->axes[dim + 1])))
      return false;
    for (int position = 0; position < std::ssize(graph_.arguments); ++position) {
      if (holds(position, id) && !add_argument(position, dim)) return false;
    }
    for (TensorId reader = id + 1; reader < graph_.size(); ++reader) {
      if (graph_[reader].stage && !add_reader(reader, id, dim)) return false;
    }
    return true;
  }

  void apply() {
    for (const auto& [id, dim] : dims_) merge_extents(graph_.tensors[id].shape, dim);
    for (const auto& [position, dim] : arguments_) {
      Argument& argument = graph_.arguments[position];
      argument.strides.erase(argument.strides.begin() + (argument.shape[dim + 1] == 1 ? dim + 1 : dim));
      merge_extents(argument.shape, dim);
    }
    for (const auto& [id, pair] : axes_) merge_axes(*graph_.tensors[id].stage, pair.first, pair.second);
  }

 private:
  bool holds(int position, TensorId id) const {
    return graph_[id].argument == position || graph_.arguments[position].result == id;
  }

  bool add_argument(int position, size_t dim) {
    if (const auto [known, added] = arguments_.emplace(position, dim); !added) return known->second == dim;
    const Argument& argument = graph_.arguments[position];
    const bool has_unit = argument.shape[dim] == 1 || argument.shape[dim + 1] == 1;  // Its stride means nothing.
    if (!has_unit && argument.strides[dim] != argument.strides[dim + 1] * argument.shape[dim + 1]) return false;
    for (TensorId id = 0; id < graph_.size(); ++id) {
      if (holds(position, id) && !add_dims(id, dim)) return false;
    }
    return true;
  }

  bool add_reader(TensorId reader, TensorId id, size_t dim) {
    const Stage& stage = *graph_[reader].stage;
    if (stage.scatter && stage.scatter->initial == id) return false;
    const std::vector<Index> axes = all_axes(stage);
    const auto spans = [&](const Expr& read, size_t at) {
      const Index& subscript = read->operands[at]->index;
      return std::ranges::contains(axes, subscript) && subscript.extent() == graph_[id].shape[at];
    };
    return std::ranges::all_of(reads_in(stage), [&](const Expr& read) {
      return read->tensor != id || (spans(read, dim) && spans(read, dim + 1) &&
                                    add_axes(reader, read->operands[dim]->index, read->operands[dim + 1]->index));
    });
  }

  bool add_axes(TensorId id, const Index& outer, const Index& inner) {
    if (const auto [known, added] = axes_.emplace(id, std::pair(outer, inner)); !added)
      return known->second == std::pair(outer, inner);
    const Stage& stage = *graph_[id].stage;
    if (stage.scatter || outer == inner) return false;
    const bool reduced =
        std::ranges::contains(stage.reduce_axes, outer) && std::ranges::contains(stage.reduce_axes, inner);
    if (!reduced) {
      const auto pair = std::ranges::search(stage.axes, std::array{outer, inner});
      if (pair.empty() || !add_dims(id, pair.begin() - stage.axes.begin())) return false;
    }
    bool possible = !uses(stage.body, outer, inner);
    visit(stage.body, [&](const Expr& expr) { possible = possible && add_uses(expr, outer, inner); });
    return possible;
  }

  static bool uses(const Expr& expr, const Index& outer, const Index& inner) {
    return mentions(expr->index, outer) || mentions(expr->index, inner);
  }

  /// The axes may appear only as neighbouring subscripts.
  bool add_uses(const Expr& expr, const Index& outer, const Index& inner) {
    const size_t rank = expr->is_read() ? expr->subscripts().size() : 0;
    for (size_t at = 0; at < expr->operands.size(); ++at) {
      if (!uses(expr->operands[at], outer, inner)) continue;
      const bool paired = at + 1 < rank && expr->operands[at]->index == outer && expr->operands[at + 1]->index == inner;
      if (!paired || !add_dims(expr->tensor, at++)) return false;
    }
    return true;
  }

  static void merge_extents(std::vector<Index>& shape, size_t dim) {
    shape[dim] = shape[dim] * shape[dim + 1];
    shape.erase(shape.begin() + dim + 1);
  }

  void merge_axes(Stage& stage, const Index& outer, const Index& inner) const {
    std::string name = outer.name() + "_" + inner.name();
    while (std::ranges::contains(all_axes(stage), name, &Index::name)) name += "_";
    const Index merged = Index::variable(name, outer.extent() * inner.extent());
    for (std::vector<Index>* axes : {&stage.axes, &stage.reduce_axes}) {
      std::erase(*axes, outer);
      std::ranges::replace(*axes, inner, merged);
    }
    stage.body = rewrite(stage.body, [&](const Expr& expr) {
      if (!expr->is_read() || !dims_.contains(expr->tensor)) return expr;
      std::vector<Expr> operands = expr->operands;
      const size_t dim = dims_.at(expr->tensor);
      operands[dim] = Expr::index(merged);
      operands.erase(operands.begin() + dim + 1);
      return with_operands(expr, std::move(operands));
    });
  }

  Graph& graph_;
  std::map<TensorId, size_t> dims_;
  std::map<int, size_t> arguments_;
  std::map<TensorId, std::pair<Index, Index>> axes_;
};

}  // namespace

Graph flatten_axes(Graph graph) {
  for (TensorId id = 0; id < graph.size(); ++id) {
    for (size_t dim = 0; dim + 1 < graph[id].shape.size();) {
      if (Merge merge(graph); merge.add_dims(id, dim))
        merge.apply();
      else
        ++dim;
    }
  }
  return graph;
}

}  // namespace ricci
