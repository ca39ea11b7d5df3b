#include "graph/gradient/reductions.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <unordered_set>

#include "graph/fold.h"
#include "index/analysis.h"

namespace ricci {
namespace {

Expr test(Op op, const Expr& left, const Expr& right) { return folded(op, DType::boolean, {left, right}); }

Expr choice(const Expr& condition, const Expr& chosen, const Expr& other) {
  return folded(Op::select, chosen->type, {condition, chosen, other});
}

/// Whether the value depends on the order of a sum, so that computing it twice may not give the same bits.
bool depends_on_order(const Graph& graph, const Expr& value, bool stops_at_scatters) {
  std::unordered_set<TensorId> seen;
  for (std::vector<TensorId> pending = producers_of(Stage{.body = value}); !pending.empty();) {
    const TensorId id = pending.back();
    pending.pop_back();
    const std::optional<Stage>& producer = graph[id].stage;
    if (!producer || !seen.insert(id).second || (stops_at_scatters && producer->scatter)) continue;
    if (is_float(graph[id].dtype) && (producer->reducer == Reducer::sum || producer->reducer == Reducer::product))
      return true;
    for (const TensorId next : producers_of(*producer)) pending.push_back(next);
  }
  return false;
}

/// The number of a point, counted with the last axis fastest.
Index position_in(std::span<const Index> axes) {
  Index position = 0;
  for (const Index& axis : axes) position = position * axis.extent() + axis;
  return position;
}

class Seeder {
 public:
  Seeder(StageWriter& writer, TensorId id, Expr adjoint, std::span<const Index> axes)
      : writer_(writer),
        tensor_(writer.graph()[id]),
        stage_(*tensor_.stage),
        type_(tensor_.dtype),
        axes_(std::from_range, axes),
        result_(Expr::read(id, type_, axes)),
        adjoint_(std::move(adjoint)) {
    seeds_.push_back({stage_.body, stage_.axes});
    seeds_[0].variables.append_range(stage_.reduce_axes);
    if (!stage_.scatter) return;
    const Stage& initial = *writer.graph()[stage_.scatter->initial].stage;  // Only the scatter may read it.
    seeds_.push_back({substitute(initial.body, initial.axes, axes), axes_});
  }

  std::vector<Seed> run() {
    if (stage_.reducer == Reducer::product) {
      product();
    } else if (stage_.reducer == Reducer::min || stage_.reducer == Reducer::max) {
      extreme();
    } else {
      for (Seed& seed : seeds_) seed.adjoint = Product().times(at(seed, adjoint_));
      if (stage_.scatter && stage_.reducer == Reducer::none) forget_overwritten();
    }
    return std::move(seeds_);
  }

 private:
  [[nodiscard]] bool is_body(const Seed& seed) const { return &seed == seeds_.data(); }

  /// A read at `axes_`, moved to the element into which the seed's value is merged.
  Expr at(const Seed& seed, const Expr& read) {
    if (!stage_.scatter || !is_body(seed)) return read;
    const bool is_direct = index_subscripts(read) == axes_ && writer_.graph()[read->tensor].shape == tensor_.shape;
    const Expr direct = is_direct ? read : define("_whole", read);
    return Expr::read(direct->tensor, direct->type, stage_.scatter->subscripts, Outside::padded,
                      number(0, direct->type));
  }

  Expr define(const std::string& suffix, const Expr& value) {
    return writer_.define(tensor_.name + suffix, value->type, {axes_, {}, Reducer::none, value});
  }

  /// For each element of the tensor, a reduction over the seeds' values that are merged into it.
  Expr tally(const std::string& suffix, Reducer reducer, const std::function<Expr(const Seed&)>& value_of) {
    const Expr body = value_of(seeds_[0]);
    const std::string name = tensor_.name + suffix;
    if (!stage_.scatter) return writer_.define(name, body->type, {axes_, stage_.reduce_axes, reducer, body});
    const TensorId initial = writer_.add(name + "_start", body->type, {axes_, {}, Reducer::none, value_of(seeds_[1])});
    const Stage scatter{stage_.axes, {}, reducer, body, Scatter{initial, stage_.scatter->subscripts}};
    return Expr::read(writer_.add(name, body->type, scatter, tensor_.label), body->type, axes_);
  }

  Expr count(const std::string& suffix, const std::function<Expr(const Seed&)>& holds) {
    return tally(suffix, Reducer::sum, [&](const Seed& seed) { return converted(holds(seed), computed(type_)); });
  }

  /// As in PyTorch, each of several colliding values gets the whole adjoint.
  void forget_overwritten() {
    const Expr writes = count("_writes", [&](const Seed& seed) { return number(is_body(seed), DType::boolean); });
    seeds_[1].adjoint = seeds_[1].adjoint.only_if(test(Op::equal, writes, number(0, type_)));
  }

  /// A test that holds at one point of the extreme, however the values round when they are computed again.
  Expr is_first_extreme() {
    const std::vector<Index> extents = extents_of(stage_.reduce_axes);
    const Index flat =
        extents.size() == 1 ? stage_.reduce_axes[0] : writer_.fresh_variable("point", ricci::product(extents));
    const Expr body = substitute(stage_.body, stage_.reduce_axes, split_digits(flat, extents));
    const Reducer finder = stage_.reducer == Reducer::min ? Reducer::argmin : Reducer::argmax;
    const Expr first = writer_.define(tensor_.name + "_first", DType::int64, {axes_, {flat}, finder, body});
    const Index position = position_in(stage_.reduce_axes);
    const DType type = fits(position, DType::int32) ? DType::int32 : DType::int64;
    return test(Op::equal, converted(first, type), Expr::index(position, type));
  }

  /// The seed's value, with the same bits wherever it is used. A scatter has no `argmax` to fall back on, so a value
  /// that may round otherwise when computed again goes through a scatter of its own, which no schedule repeats.
  Expr pinned(const Seed& seed) {
    const Index points = ricci::product(extents_of(seed.variables));
    const std::vector<Expr> position{Expr::index(position_in(seed.variables))};
    if (points == 0 || !depends_on_order(writer_.graph(), seed.value, true)) return seed.value;
    const std::string name = tensor_.name + "_values";
    const DType type = computed(type_);
    const Stage zeros{{writer_.fresh_variable("point", points)}, {}, Reducer::none, number(0, type)};
    const TensorId initial = writer_.add(name + "_start", type, zeros);
    const Stage store{seed.variables, {}, Reducer::none, seed.value, Scatter{initial, position}};
    return Expr::read(writer_.add(name, type, store, tensor_.label), type, position);
  }

  /// Values that tie share the adjoint evenly, and a NaN gives NaN to all, as in PyTorch's `amax`.
  void extreme() {
    const bool may_miss = !stage_.scatter && depends_on_order(writer_.graph(), stage_.body, false);
    const std::optional<Expr> is_first = may_miss ? std::optional(is_first_extreme()) : std::nullopt;
    std::vector<Expr> values;
    for (const Seed& seed : seeds_) values.push_back(stage_.scatter ? pinned(seed) : seed.value);
    const auto value_in = [&](const Seed& seed) { return values[is_body(seed) ? 0 : 1]; };
    const bool is_as_written = std::ranges::equal(values, seeds_, {}, {}, &Seed::value);
    const Expr result = is_as_written ? result_ : tally("_best", stage_.reducer, value_in);
    const auto ties = [&](const Seed& seed) {
      const Expr value = value_in(seed);
      const Expr best = at(seed, result);
      const Expr reaches =
          negated(stage_.reducer == Reducer::min ? test(Op::less, best, value) : test(Op::less, value, best));
      return is_first ? test(Op::logical_or, reaches, *is_first) : reaches;
    };
    const Expr each = folded(Op::divide, type_, {adjoint_, count("_ties", ties)});
    const Expr share = define("_share", choice(test(Op::equal, result, result), each,
                                               number(std::numeric_limits<double>::quiet_NaN(), type_)));
    for (Seed& seed : seeds_) seed.adjoint = Product{{ties(seed)}}.times(at(seed, share));
  }

  /// Each value's derivative is the product of the others, which a division gives unless the value is 0.
  /// With two zeros it is 0, but is written so that the second derivative is right too.
  void product() {
    const Expr zero = number(0, type_);
    const auto is_zero = [&](const Seed& seed) { return test(Op::equal, seed.value, zero); };
    const Expr zeros = count("_zeros", is_zero);
    const Expr nonzero = tally("_nonzero", Reducer::product, [&](const Seed& seed) {
      return choice(negated(is_zero(seed)), seed.value, number(1, type_));
    });
    const Expr zero_sum =
        tally("_zero_sum", Reducer::sum, [&](const Seed& seed) { return choice(is_zero(seed), seed.value, zero); });
    for (Seed& seed : seeds_) {
      const auto has_zeros = [&](int count) { return test(Op::equal, at(seed, zeros), number(count, type_)); };
      const Expr other_zero = folded(Op::subtract, type_, {at(seed, zero_sum), seed.value});
      const Expr other_zeros = choice(has_zeros(1), number(1, type_), choice(has_zeros(2), other_zero, zero));
      const Expr others = choice(is_zero(seed), folded(Op::multiply, type_, {at(seed, nonzero), other_zeros}),
                                 folded(Op::divide, type_, {at(seed, result_), seed.value}));
      seed.adjoint = Product().times(at(seed, adjoint_)).times(others);
    }
  }

  StageWriter& writer_;
  const Tensor tensor_;  // A copy, since the graph grows.
  const Stage& stage_;
  DType type_;
  std::vector<Index> axes_;
  Expr result_;
  Expr adjoint_;
  std::vector<Seed> seeds_;  // The body first.
};

}  // namespace

std::vector<Seed> seeds_of(StageWriter& writer, TensorId tensor, const Expr& adjoint, std::span<const Index> axes) {
  return Seeder(writer, tensor, adjoint, axes).run();
}

}  // namespace ricci
