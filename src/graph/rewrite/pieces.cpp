#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "graph/fold.h"
#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

using Pieces = std::array<Expr, 3>;

Expr in_float(Op op, std::vector<Expr> operands) { return Expr::apply(op, DType::float32, std::move(operands)); }

class Cutter {
 public:
  explicit Cutter(Graph& graph) : graph_(graph) {}

  void cut_product(TensorId id) {
    Stage sum = *graph_[id].stage;
    std::array factors{sum.body->operands[0], sum.body->operands[1]};
    if (!is_matrix_product(sum, factors)) return;
    // The smaller operand comes first, so that its pieces can be stored while the other's are made as they are used.
    std::ranges::sort(factors, {}, [&](const Expr& factor) {
      return typical_product(graph_, extents_of(mentioned(factor, all_axes(sum))));
    });
    const Pieces a = pieces_of(factors[0]);
    const Pieces b = pieces_of(factors[1]);

    const auto times = [&](size_t i, size_t j) { return in_float(Op::multiply, {a.at(i), b.at(j)}); };
    sum.body = times(1, 1);
    for (const auto& [i, j] : {std::pair(0, 2), {2, 0}, {0, 1}, {1, 0}})
      sum.body = in_float(Op::add, {sum.body, times(i, j)});
    const Expr small = add_part(graph_, id, DType::float32, sum);
    sum.body = times(0, 0);
    const Expr large = add_part(graph_, id, DType::float32, sum);

    // An infinite factor leaves NaN in the small products, and the right answer in the large one.
    const Expr is_finite =
        Expr::apply(Op::less, DType::boolean, {in_float(Op::abs, {large}), number(INFINITY, DType::float32)});
    const Expr total = in_float(Op::select, {is_finite, in_float(Op::add, {large, small}), large});
    graph_.tensors[id].stage =
        Stage{.axes = sum.axes, .body = in_float(Op::multiply, {total, number(4, DType::float32)})};
  }

 private:
  /// Each factor is a plain read, and is the same all along some axis of the result.
  static bool is_matrix_product(const Stage& sum, std::span<const Expr> factors) {
    return std::ranges::all_of(factors, [&](const Expr& factor) {
      const bool is_plain_read = factor->is_read() && (factor->outside == Outside::never || pads_with_zero(factor)) &&
                                 index_subscripts(factor);
      return is_plain_read && factor->type == DType::float32 &&
             std::ranges::any_of(sum.axes, [&](const Index& axis) { return !mentions(factor, axis); });
    });
  }

  /// Reads of three bfloat16 tensors that add up to half of the one that `read` names. Halved, none can round to
  /// infinity.
  Pieces pieces_of(const Expr& read) {
    std::vector<TensorId>& made = made_[read->tensor];
    if (made.empty()) {
      Stage piece = copy_of(graph_, read->tensor);
      Expr rest = in_float(Op::multiply, {piece.body, number(0.5, DType::float32)});
      while (made.size() < std::tuple_size_v<Pieces>) {
        piece.body = Expr::apply(Op::round_to_bfloat16, DType::bfloat16, {rest});
        rest = in_float(Op::subtract, {rest, piece.body});
        made.push_back(add_part(graph_, read->tensor, DType::bfloat16, piece)->tensor);
      }
    }
    const auto piece = [&](size_t at) {
      return with_tensor(read, made[at], DType::bfloat16, number(0, DType::bfloat16));
    };
    return {piece(0), piece(1), piece(2)};
  }

  Graph& graph_;
  std::map<TensorId, std::vector<TensorId>> made_;
};

}  // namespace

Graph cut_into_pieces(Graph graph) {
  Cutter cutter(graph);
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    const auto& stage = graph[id].stage;
    if (stage && !stage->scatter && stage->reducer == Reducer::sum && stage->body->is(Op::multiply) &&
        graph[id].dtype == DType::float32)
      cutter.cut_product(id);
  }
  return sort_stages(std::move(graph));
}

}  // namespace ricci
