#include "search/variants.h"

#include <algorithm>
#include <bit>

#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"

namespace ricci {
namespace {

/// Cutting a float into pieces pays only in a large product, where each factor is used many times over.
bool may_gain_from_pieces(const Graph& graph, const Tensor& tensor) {
  constexpr double least_reuse = 64;
  constexpr double least_points = 1e8;
  if (!tensor.stage || tensor.dtype != DType::float32 || tensor.stage->reducer != Reducer::sum ||
      !tensor.stage->body->is(Op::multiply))
    return false;
  const double points = typical_product(graph, extents_of(all_axes(*tensor.stage)));
  const auto is_reused = [&](const Expr& factor) {
    return factor->is_read() && points >= least_reuse * typical_product(graph, graph[factor->tensor].shape);
  };
  return points >= least_points && points >= least_reuse * typical_product(graph, tensor.shape) &&
         std::ranges::all_of(tensor.stage->body->operands, is_reused);
}

}  // namespace

std::vector<Rewrites> promising_rewrites(const Graph& graph, const Graph& usual, const Target& target) {
  std::vector<Rewrites> list;
  // A reduction is cut if its outputs, with a few threads each, would leave the machine idle.
  const double threads = target.cores * (target.is_gpu() ? 1024.0 : 4.0 * target.lanes);
  double parts = 1;
  for (const Tensor& tensor : usual.tensors) {
    if (!tensor.stage || tensor.stage->reduce_axes.empty()) continue;
    const double terms = typical_product(usual, extents_of(tensor.stage->reduce_axes));
    parts = std::max(parts, std::min({threads / std::max(typical_product(usual, tensor.shape), 1.0), terms / 512,
                                      target.is_gpu() ? 8.0 * target.cores : threads / 16}));
  }
  for (const double wanted : {parts, parts / 4}) {
    if (wanted >= 4)
      list.emplace_back(usual_rewrites).split = static_cast<int>(std::bit_floor(static_cast<unsigned>(wanted)));
  }
  Rewrites in_pieces = usual_rewrites;
  in_pieces.pieces = true;
  if (target.sm >= 80 && target.sm % 10 == 0 &&
      std::ranges::any_of(usual.tensors, [&](const Tensor& tensor) { return may_gain_from_pieces(usual, tensor); }))
    list.push_back(in_pieces);
  Rewrites repacked = usual_rewrites;
  repacked.repack = true;
  if (target.sm >= 80 && std::ranges::any_of(usual.arguments, has_misaligned_rows) &&
      prepare(graph, repacked).graph.size() > usual.size())
    list.push_back(repacked);
  return list;
}

}  // namespace ricci
