#include "lower/build/matrix_products.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// The one dimension of a point that depends on a digit.
std::optional<size_t> dim_along(const Point& point, const Index& digit) {
  const auto depends = [&](const Index& index) { return mentions(index, digit); };
  if (std::ranges::count_if(point, depends) != 1) return std::nullopt;
  return std::ranges::find_if(point, depends) - point.begin();
}

std::span<const ReductionTerm> step_of(std::span<const ReductionTerm> terms, size_t at) {
  return terms.subspan(at, std::min(terms_per_step, terms.size() - at));
}

}  // namespace

Point Fragment::row(size_t which) const {
  Point point = points[2 * which];
  point[column_dim] = 0;
  return point;
}

std::optional<Fragment> MatrixProducts::fragment_at(TensorId id, const MatrixForm& form, const Point& point) const {
  const BoundNest& nest = evaluator_.nest;
  const Stage& stage = *builder_.graph[id].stage;
  const auto is_depth = [&](const Index& axis) { return nest.digit(axis.name(), Level::lane) == nest.lane_member; };
  if (nest.lane_member == 0 || std::ranges::none_of(stage.reduce_axes, is_depth) || !builder_.facts(id).checks.empty())
    return std::nullopt;
  const auto row_dim = dim_along(point, nest.lane_group);
  const auto column_dim = dim_along(point, nest.lane_member);
  if (!row_dim || !column_dim || row_dim == column_dim) return std::nullopt;
  for (const std::vector<Expr>& factors : form.products) {
    const auto right = factors_along(factors, stage.axes[*column_dim], true);
    if (!right || mentions(*right, stage.axes[*row_dim])) return std::nullopt;
  }
  const auto is_tied = [&](const Index& axis) {
    return nest.schedule.split_of(axis.name()).align || nest.digit(axis.name(), Level::lane) == nest.lane_group;
  };
  if (std::ranges::any_of(stage.reduce_axes, is_tied)) return std::nullopt;

  // A row pairs with the one half a tile away, which leaves the groups of eight rows evenly spaced.
  const Split rows = nest.schedule.split_of(stage.axes[*row_dim].name());
  const Split columns = nest.schedule.split_of(stage.axes[*column_dim].name());
  const std::int64_t apart = rows[Level::registers] % 2 == 0 ? rows.tile(Level::registers) / 2 : 0;
  const Index top =
      point[*row_dim] - (floor_mod(point[*row_dim].offset(), rows.tile(Level::registers)) >= apart ? apart : 0);
  std::int64_t pairs = builder_.schedule.wgmma ? columns[Level::registers] : 1;
  for (std::int64_t parts = 2; pairs > 32; ++parts)
    pairs = columns[Level::registers] % parts == 0 ? columns[Level::registers] / parts : pairs;
  const Index left = point[*column_dim] - floor_mod(point[*column_dim].offset(), pairs > 1 ? 8 * pairs : 2);
  if (pairs > 1 && (columns[Level::vector] != 2 || floor_mod(point[*column_dim].offset(), 8) > 1))
    fail("'wgmma' needs axis {} to be split as lane 4, vector 2", columns.axis);

  Fragment fragment{id, *row_dim, *column_dim, std::vector<Point>(4 * pairs, point)};
  for (std::int64_t at = 0; at < 4 * pairs; ++at) {
    fragment.points[at][*row_dim] = top + apart * static_cast<std::int64_t>(Fragment::row_of(at));
    fragment.points[at][*column_dim] = left + 8 * (at / 4) + at % 2;
  }
  return fragment;
}

const std::vector<ReductionTerm>& MatrixProducts::terms_at(const Fragment& fragment, ReductionLoops& loops,
                                                           const Point& point) {
  const auto [known, added] = terms_.try_emplace(mix(mix(hash_of(point), fragment.id), hash_of(loops.first())));
  if (added) known->second = loops.terms_at(fragment.id, point, loops.first());
  return known->second;
}

/// The right operand spreads the eight columns of a pair of each of four lanes over the eight groups of lanes.
Point MatrixProducts::column(const Fragment& fragment, size_t pair) const {
  const BoundNest& nest = evaluator_.nest;
  Point point = fragment.points[4 * pair];
  point[fragment.row_dim] = 0;
  point[fragment.column_dim] =
      join_digits(substitute(point[fragment.column_dim], nest.lane_member, nest.lane_group / 2) + nest.lane_group % 2);
  return point;
}

const std::vector<Value>& MatrixProducts::left_registers(const Fragment& fragment, const std::optional<Expr>& left,
                                                         DType type, ReductionLoops& loops, const Weight& weight) {
  const std::uint64_t rows = mix(hash_of(fragment.row(0)), hash_of(fragment.row(1)));
  const auto [known, added] =
      left_registers_.try_emplace(mix(mix(mix(rows, fragment.id), left ? (*left)->hash : 0), hash_of(loops.first())));
  std::vector<Value>& registers = known->second;
  const size_t steps = added ? ceil_div(std::ssize(terms_at(fragment, loops, fragment.row(0))), terms_per_step) : 0;
  for (size_t at = 0; at < 4 * steps; ++at) {
    const auto& terms = terms_at(fragment, loops, fragment.row(at % 2));
    const auto weighted = [&](const StagePoint& frame) {
      const Value plain = left ? evaluator_.evaluate(*left, frame) : flow_.real(1);
      return weight ? flow_.apply(Op::multiply, {plain, weight(at % 2, frame)}) : plain;
    };
    registers.push_back(left && !weight ? operands_.pair(*left, terms, at / 2 * 2, type)
                                        : operands_.pack(terms, at / 2 * 2, type, weighted));
  }
  return registers;
}

std::vector<Value> MatrixProducts::accumulate(const Fragment& fragment, const MatrixForm& form, ReductionLoops& loops,
                                              std::vector<Value> sums, const Weight& weight) {
  return builder_.schedule.wgmma ? by_group(fragment, form, loops, sums, weight)
                                 : by_warp(fragment, form, loops, std::move(sums), weight);
}

std::vector<Value> MatrixProducts::results_of(Value statement, size_t count) {
  std::vector<Value> results;
  for (size_t at = 0; at < count; ++at) results.push_back(flow_.part(statement, at));
  flow_.statements[flow_[statement].detail].visit([&](auto& product) {
    if constexpr (requires { product.results; }) product.results = results;
  });
  return results;
}

std::vector<Value> MatrixProducts::by_warp(const Fragment& fragment, const MatrixForm& form, ReductionLoops& loops,
                                           std::vector<Value> sums, const Weight& weight) {
  const Index& axis = builder_.graph[fragment.id].stage->axes[fragment.column_dim];
  const auto& terms = terms_at(fragment, loops, column(fragment, 0));
  sums.resize(4, flow_.real(0));
  for (const std::vector<Expr>& factors : form.products) {
    const std::vector<Value>& left =
        left_registers(fragment, factors_along(factors, axis, false), form.type, loops, weight);
    const Expr right = *factors_along(factors, axis, true);
    for (size_t at = 0; at < terms.size(); at += terms_per_step) {
      std::vector<Value> operands(left.begin() + at, left.begin() + at + 4);
      for (const size_t half : {at, at + 2}) operands.push_back(operands_.pair(right, terms, half, form.type));
      operands.append_range(sums);
      std::uint64_t key = hash_text("mma");
      for (const Value operand : operands) key = mix(key, operand);
      sums = results_of(flow_.statement(key, DType::boolean, {}, operands,
                                        [&](Value) { return WarpProduct{.operands = operands, .type = form.type}; }),
                        4);
    }
  }
  return sums;
}

std::vector<Value> MatrixProducts::by_group(const Fragment& fragment, const MatrixForm& form, ReductionLoops& loops,
                                            const std::vector<Value>& sums, const Weight& weight) {
  const Stage& stage = *builder_.graph[fragment.id].stage;
  const Index& axis = stage.axes[fragment.column_dim];
  const size_t pairs = fragment.points.size() / 4;
  const auto& columns = terms_at(fragment, loops, column(fragment, 0));
  const auto& next_columns = terms_at(fragment, loops, column(fragment, std::min<size_t>(1, pairs - 1)));
  const auto warp =
      std::ranges::find_if(evaluator_.nest.digits, [](const Digit& digit) { return digit.level == Level::warp; });
  const bool warps_tile_rows = warp->axis == stage.axes[fragment.row_dim].name() && warp->extent() % 4 == 0 &&
                               fragment.row(0) != fragment.row(1);

  GroupProduct product{.operands = sums, .accumulates = !sums.empty(), .type = form.type};
  std::vector<std::pair<Tile*, Tile::View>> views;
  const auto add_view = [&](std::pair<Tile*, Tile::View> view, bool is_left) {
    view.second.step = product.steps.size();
    view.second.is_left = is_left;
    return MatrixView{.buffer = views.emplace_back(std::move(view)).first->buffer};
  };
  for (const std::vector<Expr>& factors : form.products) {
    const auto left = factors_along(factors, axis, false);
    for (size_t at = 0; at < columns.size(); at += terms_per_step) {
      const auto right = operands_.view(*factors_along(factors, axis, true), step_of(columns, at),
                                        step_of(next_columns, at), static_cast<int>(pairs), nullptr, form.type);
      if (!right)
        fail(
            "'wgmma' needs the factor of {} along {} to be a 16-bit tensor in shared memory, which four warps read "
            "alike",
            builder_.graph[fragment.id].name, axis.name());
      const auto rows = [&](size_t which) { return step_of(terms_at(fragment, loops, fragment.row(which)), at); };
      const auto viewed = left && !weight && warps_tile_rows
                              ? operands_.view(*left, rows(0), rows(1), 2, &*warp, form.type)
                              : std::nullopt;
      if (!viewed)
        std::copy_n(left_registers(fragment, left, form.type, loops, weight).begin() + at, 4,
                    std::back_inserter(product.operands));
      product.steps.push_back(
          {viewed ? std::optional(add_view(*viewed, true)) : std::nullopt, add_view(*right, false)});
    }
  }

  Point origins;
  std::uint64_t key = mix(hash_text("wgmma"), pairs);
  for (const Value operand : product.operands) key = mix(key, operand);
  for (const auto& [tile, view] : views) {
    origins.append_range(view.origin);
    key = mix(mix(key, tile->buffer), hash_of(view.group_step));
  }
  const Value statement =
      flow_.statement(mix(key, hash_of(origins)), DType::boolean, origins, product.operands, [&](Value self) {
        for (auto& [tile, view] : views) tile->views.emplace_back(view).node = self;
        return product;
      });
  for (const auto& [tile, view] : views) evaluator_.order_after_fill(statement, *tile);
  return results_of(statement, fragment.points.size());
}

}  // namespace ricci
