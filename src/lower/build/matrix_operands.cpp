#include "lower/build/matrix_operands.h"

#include <algorithm>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

using Step = std::vector<std::int64_t>;

Point with(Point point, const Index& variable, const Index& value) {
  for (Index& index : point) index = substitute(index, variable, value);
  return point;
}

std::optional<Step> step_between(const Point& from, const Point& to) {
  Step step;
  for (size_t dim = 0; dim < from.size(); ++dim) {
    const auto distance = (to[dim] - from[dim]).constant();
    if (!distance) return std::nullopt;
    step.push_back(*distance);
  }
  return step;
}

/// How a point moves when a variable grows by one, if that is always the same.
std::optional<Step> step_along(const Point& point, const Index& variable) {
  return step_between(point, with(point, variable, variable + 1));
}

std::optional<Step> times(std::optional<Step> step, std::int64_t factor) {
  if (step) std::ranges::for_each(*step, [&](std::int64_t& distance) { distance *= factor; });
  return step;
}

/// The dimension of a step of one element; otherwise -1.
int dim_of(const std::optional<Step>& step) {
  if (!step || std::ranges::count(*step, 0) + 1 != std::ssize(*step)) return -1;
  const auto one = std::ranges::find(*step, 1);
  return one == step->end() ? -1 : static_cast<int>(one - step->begin());
}

}  // namespace

std::optional<std::vector<Point>> MatrixOperands::points_of(const Expr& operand, std::span<const ReductionTerm> terms,
                                                            DType type) {
  if (!operand->is_read() || builder_.facts(operand->tensor).stored != type) return std::nullopt;
  const TensorId id = operand->tensor;
  const auto subscripts = index_subscripts(operand);
  const bool loads = builder_.in_memory[id] && !builder_.facts(id).in_place;
  if (!subscripts || (operand->outside != Outside::never && !(loads && pads_with_zero(operand)))) return std::nullopt;
  std::vector<Point> points;
  for (const auto& [frame, is_inside] : terms) {
    Point& point = points.emplace_back();
    for (const Index& subscript : *subscripts) point.push_back(evaluator_.locate(subscript, frame));
    if (is_inside.always_holds()) continue;
    const Guard is_loaded = within(point, builder_.graph[id].shape);
    if (!loads || Guard(is_loaded).require(is_inside) != is_loaded) return std::nullopt;
  }
  return points;
}

Value MatrixOperands::pair(const Expr& operand, std::span<const ReductionTerm> terms, size_t at, DType type) {
  if (const auto points = at + 1 < terms.size() ? points_of(operand, terms.subspan(at, 2), type) : std::nullopt) {
    Tile* tile = evaluator_.tile_for(operand->tensor, points->front());
    if (const auto loaded = tile != nullptr ? load_matrix(*tile, points->front(), points->back())
                                            : load_pair(operand->tensor, points->front(), points->back()))
      return *loaded;
  }
  return pack(terms, at, type, [&](const StagePoint& frame) { return evaluator_.evaluate(operand, frame); });
}

Value MatrixOperands::pack(std::span<const ReductionTerm> terms, size_t at, DType type,
                           const std::function<Value(const StagePoint&)>& value_at) {
  std::vector<Value> halves(2, flow_.real(0));
  for (size_t half = 0; half < 2 && at + half < terms.size(); ++half)
    halves[half] = flow_.select(terms[at + half].is_inside, value_at(terms[at + half].frame), halves[half]);
  return flow_.statement(mix(mix(hash_text("pack") + static_cast<std::uint64_t>(type), halves[0]), halves[1]),
                         DType::uint32, {}, halves, [&](Value self) { return Pack{self, halves, type}; });
}

std::optional<Value> MatrixOperands::load_matrix(Tile& tile, const Point& first, const Point& second) {
  const Index& group = evaluator_.nest.lane_group;
  const Index& member = evaluator_.nest.lane_member;
  const auto depth = step_between(first, second);
  const auto across = step_along(first, group);
  if (!depth || !across || step_along(first, member) != times(depth, 2)) return std::nullopt;
  const int last = static_cast<int>(first.size()) - 1;
  const bool transposed = dim_of(across) == last && depth->back() == 0;
  if (!transposed && (dim_of(depth) != last || across->back() != 0)) return std::nullopt;

  // Each lane names one row of eight elements, by its first and its last.
  Point start = with(with(first, group, 0), member, 0);
  if (start.back().divisor() % 8 != 0) return std::nullopt;
  const Step& down = transposed ? *depth : *across;
  for (size_t dim = 0; dim < start.size(); ++dim) start[dim] = start[dim] + evaluator_.nest.lane_row * down[dim];
  const Value value =
      flow_.statement(mix(mix(mix(hash_of(start), tile.buffer), hash_text("matrix")), transposed), DType::uint32, start,
                      {}, [&](Value self) {
                        tile.reads.push_back({self, start});
                        tile.reads.emplace_back(Tile::Access{Tile::no_node, start}).point.back() = start.back() + 7;
                        return LoadMatrices{.results = {self}, .buffer = tile.buffer, .transposed = transposed};
                      });
  tile.needs_zeros = tile.holds_matrices = true;
  tile.row_dim = dim_of(down);
  evaluator_.order_after_fill(value, tile);
  return value;
}

std::optional<Value> MatrixOperands::load_pair(TensorId id, const Point& first, const Point& second) {
  if (!builder_.in_memory[id]) return std::nullopt;
  const BufferId buffer = builder_.global_buffer(id);
  const Index offset = offset_of(first, builder_.facts(id).strides);
  const Guard guard = within(first, builder_.graph[id].shape);
  const bool is_one_word = builder_.kernel.buffers[buffer].alignment >= 4 && offset.divisor() % 2 == 0 &&
                           offset_of(second, builder_.facts(id).strides) == offset + 1;
  if (!is_one_word || within(second, builder_.graph[id].shape) != guard) return std::nullopt;
  return flow_.load({.buffer = buffer, .offset = offset, .guard = guard, .packed = true}, DType::uint32);
}

std::optional<std::pair<Tile*, Tile::View>> MatrixOperands::view(const Expr& operand,
                                                                 std::span<const ReductionTerm> first,
                                                                 std::span<const ReductionTerm> next, int groups,
                                                                 const Digit* warp, DType type) {
  const auto points =
      first.size() == terms_per_step && next.size() == terms_per_step ? points_of(operand, first, type) : std::nullopt;
  const auto below = points ? points_of(operand, next, type) : std::nullopt;
  Tile* tile = below ? evaluator_.tile_for(operand->tensor, points->front()) : nullptr;
  if (tile == nullptr) return std::nullopt;

  const BoundNest& nest = evaluator_.nest;
  const Point& own = points->front();
  const auto depth = step_between(own, (*points)[1]);
  const auto half = step_between(own, (*points)[2]);
  const auto across = step_along(own, nest.lane_group);
  const auto group = groups > 1 ? step_between(own, below->front()) : times(across, 8);
  const bool is_regular = half && group && step_along(own, nest.lane_member) == times(depth, 2) &&
                          step_between((*points)[2], (*points)[3]) == depth;
  if (!is_regular || dim_of(depth) < 0 || dim_of(across) < 0) return std::nullopt;
  const int last = static_cast<int>(own.size()) - 1;
  const bool transposed = dim_of(across) == last;
  if (transposed ? group != times(across, 8) : dim_of(depth) != last) return std::nullopt;

  Point origin = with(with(own, nest.lane_group, 0), nest.lane_member, 0);
  if (warp != nullptr) {
    if (step_along(own, warp->variable) != times(group, 2)) return std::nullopt;
    origin = with(origin, warp->variable, warp->variable / 4 * 4);
  }
  const LeafFilter splits_group = [&](const Atom& leaf) {
    return std::ranges::any_of(nest.digits, [&](const Digit& digit) {
      return &digit != warp && digit.level != Level::cluster && digit.stride % 128 != 0 &&
             digit.variable.atom()->hash == leaf.hash;
    });
  };
  if (std::ranges::any_of(origin, [&](const Index& index) { return mentions(index, splits_group); }))
    return std::nullopt;

  Point far = (*points)[3];
  for (size_t dim = 0; dim < far.size(); ++dim) far[dim] = far[dim] + (*group)[dim] * (groups - 1);
  tile->reads.insert(tile->reads.end(), {{Tile::no_node, own}, {Tile::no_node, far}});
  tile->needs_zeros = tile->holds_matrices = true;
  tile->row_dim = transposed ? dim_of(depth) : dim_of(across);
  const auto as_point = [](const Step& step) { return Point(std::from_range, step); };
  return std::pair(tile, Tile::View{.origin = origin,
                                    .half_step = as_point(*half),
                                    .group_step = as_point(*group),
                                    .row_dim = tile->row_dim,
                                    .rows = warp != nullptr ? 64 : 8 * groups,
                                    .transposed = transposed});
}

}  // namespace ricci
