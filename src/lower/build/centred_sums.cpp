#include <array>

#include "base/hash.h"
#include "lower/build/reductions.h"

namespace ricci {
namespace {

/// Of some values: how many, a point near their mean, and the sums of their distances from it and of the squares.
/// The distances carry what rounding took from the mean, so nothing is lost however far that is from zero.
struct Moments {
  Value count;
  Value centre;
  Value distances;
  Value squares;
};

constexpr std::array fields{&Moments::count, &Moments::centre, &Moments::distances, &Moments::squares};

class MomentAlgebra {
 public:
  explicit MomentAlgebra(Builder& builder) : flow_(builder.flow), math_(builder.math) {}

  Moments of(std::span<const std::pair<Value, Guard>> values, DType type) {
    const Value zero = flow_.real(0, type);
    const auto total = [&](const auto& term_of) {
      Value sum = zero;
      for (const auto& [value, counts] : values) sum = flow_.select(counts, term_of(value, sum), sum);
      return sum;
    };
    const Value count = total([&](Value /*value*/, Value sum) { return add(sum, flow_.real(1, type)); });
    const Value centre = ratio(total([&](Value value, Value sum) { return add(sum, value); }), count);
    const auto distance = [&](Value value) { return flow_.apply(Op::subtract, {value, centre}); };
    return {
        count, centre, total([&](Value value, Value sum) { return add(sum, distance(value)); }),
        total([&](Value value, Value sum) { return flow_.apply(Op::fma, {distance(value), distance(value), sum}); })};
  }

  Moments about(const Moments& moments, Value centre) {
    const Value back = flow_.apply(Op::subtract, {moments.centre, centre});
    const Value distances = flow_.apply(Op::fma, {moments.count, back, moments.distances});
    return {moments.count, centre, distances,
            flow_.apply(Op::fma, {back, add(moments.distances, distances), moments.squares})};
  }

  Moments merge(const Moments& earlier, const Moments& later) {
    const Value count = add(earlier.count, later.count);
    const Value centre = flow_.apply(Op::fma, {flow_.apply(Op::subtract, {earlier.centre, later.centre}),
                                               ratio(earlier.count, count), later.centre});
    const Moments a = about(earlier, centre);
    const Moments b = about(later, centre);
    return {count, centre, add(a.distances, b.distances), add(a.squares, b.squares)};
  }

  /// Merges one step's moments over the loops, in `type`.
  Moments over(std::span<const ScopeId> loops, std::uint64_t name, Moments step, DType type) {
    if (loops.empty()) return step;
    const DType own = flow_[step.count].type;
    Moments carried{};
    for (size_t at = 0; at < fields.size(); ++at) {
      carried.*fields.at(at) = flow_.carry(mix(name, at), loops, flow_.real(0, type)).first;
      step.*fields.at(at) = flow_.apply(Op::convert, type, {step.*fields.at(at)});
    }
    const Moments next = merge(carried, step);
    for (const auto field : fields) {
      flow_.set_next(carried.*field, next.*field);
      carried.*field = flow_.result_of(carried.*field, loops);
    }
    if (type != own)
      carried = about(carried, flow_.apply(Op::convert, type, {flow_.apply(Op::convert, own, {carried.centre})}));
    for (const auto field : fields) carried.*field = flow_.apply(Op::convert, own, {carried.*field});
    return carried;
  }

 private:
  Value add(Value a, Value b) { return flow_.apply(Op::add, {a, b}); }

  Value ratio(Value part, Value count) {
    const DType type = flow_[count].type;
    return math_.apply(Op::divide, type, {part, flow_.apply(Op::max, {count, flow_.real(1, type)})});
  }

  Dataflow& flow_;
  Math& math_;
};

}  // namespace

Reductions::State Reductions::fold_centred(TensorId id, const Point& point) {
  const CentredSum& sum = *builder_.facts(id).centred;
  const DType type = computed(builder_.graph[id].dtype);
  ReductionLoops& loops = loops_for(id, point);
  const std::vector<ReductionTerm> terms = loops.terms(id, point, {});
  std::vector<std::pair<Value, Guard>> values;
  for (const auto& [frame, is_inside] : terms) values.emplace_back(evaluator_.evaluate(sum.value, frame), is_inside);

  MomentAlgebra algebra(builder_);
  const std::uint64_t name = mix(hash_of(point), id);
  const Moments run = algebra.over(loops.inner(), name, algebra.of(values, type), type);
  const Moments all = algebra.over(loops.outer(), name, run, loops.has_many_runs() ? DType::float64 : type);
  return {algebra.about(all, evaluator_.evaluate(sum.mean, terms.front().frame)).squares};
}

}  // namespace ricci
