#include "graph/gradient/transpose.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "graph/fold.h"
#include "index/analysis.h"

namespace ricci {
namespace {

using std::int64_t;

bool is_true(const Expr& condition) { return condition->is_constant() && condition->value.bits != 0; }

/// Solves a read's subscripts for the variables of its stage, one subscript at a time. Each variable
/// ends up replaced, or *kept* as an axis of the sum, or *free* to be summed over.
class Solver {
 public:
  Solver(StageWriter& writer, const Flow& flow, std::span<const Index> axes)
      : writer_(writer), flow_(flow), axes_(axes), term_(flow.at_read.adjoint), free_(flow.variables) {
    for (const Expr& subscript : flow.at_read.read->subscripts()) unsolved_.emplace(unsolved_.size(), subscript);
  }

  std::optional<Product> run() {
    for (const Index& variable : flow_.variables) {
      if (variable.extent() == 1) replace({variable}, {0});
    }
    for (int splits = 0; !unsolved_.empty();) {
      if (!solve_next() && (++splits > most_splits || !split_digits_of_one())) return std::nullopt;
    }
    std::vector<Index> kept;
    std::vector<Index> places;
    for (const auto& [axis, entry] : kept_) {
      kept.push_back(entry.first);
      places.push_back(entry.second);
    }
    term_ = writer_.sum(flow_.name, flow_.type, term_, kept, free_);
    free_.clear();
    term_.conditions.insert_range(term_.conditions.begin(), on_grid_);
    replace(kept, places);
    return term_;
  }

 private:
  static constexpr int most_splits = 16;

  [[nodiscard]] bool is_free(const Index& variable) const { return std::ranges::contains(free_, variable); }
  [[nodiscard]] int64_t typical(const Index& index) const { return ricci::typical(writer_.graph(), index); }

  /// Makes `variable` an axis of the sum, in the order of the tensor's axes. `place` is its value for the element
  /// `axes_`.
  Index keep(size_t axis, const Index& variable, const Index& place) {
    std::erase(free_, variable);
    kept_.emplace(axis, std::pair(variable, place));
    return variable;
  }

  Index keep_axis(size_t axis) {
    return keep(axis, writer_.fresh_variable(axes_[axis].name(), axes_[axis].extent()), axes_[axis]);
  }

  Index new_free(const std::string& name, const Index& extent) {
    return extent == 1 ? 0 : free_.emplace_back(writer_.fresh_variable(name, extent));
  }

  /// Whether the term is 0 without a condition wherever `variable` leaves its range, since a factor pads it.
  /// In a sum of products of reads, that is worth a NaN in one factor reaching a border that it would not have.
  [[nodiscard]] bool is_padded_in(const Index& variable) const {
    const auto is_plain = [](const Expr& factor) { return factor->is_read() && !may_fault(factor); };
    if (!term_.divisors.empty() || !std::ranges::all_of(term_.factors, is_plain) || may_fault(term_.condition()))
      return false;
    if (std::ranges::any_of(unsolved_, [](const auto& entry) { return may_fault(entry.second); })) return false;
    if (term_.factors.size() > 1 && free_.empty()) return false;
    return std::ranges::any_of(term_.factors, [&](const Expr& read) {
      if (read->outside == Outside::padded && read->operands.back() != number(0, read->type)) return false;
      for (size_t axis = 0; const Expr& position : read->subscripts()) {
        const bool spans = writer_.graph()[read->tensor].shape[axis++] == variable.extent();
        if (spans && position->is_index() && position->index == variable) return true;
      }
      return false;
    });
  }

  /// Points at which a value is outside its variable's range add nothing, but their reads must be safe.
  void replace(const std::vector<Index>& variables, const std::vector<Index>& values) {
    std::erase_if(free_, [&](const Index& variable) { return std::ranges::contains(variables, variable); });
    Product moved{.coefficient = term_.coefficient};
    bool may_leave = false;
    for (size_t at = 0; at < variables.size(); ++at) {
      const Expr within = is_within(Expr::index(values[at]), variables[at].extent());
      may_leave = may_leave || !is_true(within);
      if (!is_padded_in(variables[at])) moved = moved.only_if(within);
    }
    const auto move = [&](const Expr& root) {
      return rewrite(substitute(root, variables, values), [&](const Expr& part) {
        if (part->kind == ExprNode::Kind::apply) return refolded(part);
        if (!may_leave || !part->is_read() || part->outside != Outside::never ||
            is_true(is_inside(writer_.graph(), part)))
          return part;
        return Expr::read(part->tensor, part->type, part->operands, Outside::padded, number(0, part->type));
      });
    };
    for (const Expr& condition : term_.conditions) moved = moved.only_if(move(condition));
    for (const Expr& factor : term_.factors) moved.factors.push_back(move(factor));
    for (const Expr& divisor : term_.divisors) moved.divisors.push_back(move(divisor));
    term_ = moved;
    for (auto& [axis, subscript] : unsolved_) subscript = move(subscript);
  }

  static Expr refolded(const Expr& part) {
    const auto is_index = [](const Expr& operand) { return operand->is_index(); };
    if (part->op < Op::less || part->op > Op::not_equal || !std::ranges::all_of(part->operands, is_index)) {
      return folded(part->op, part->type, part->operands);
    }
    return compared(part->op, part->operands[0]->index, part->operands[1]->index);
  }

  /// Takes the subscripts with the fewest free variables first.
  bool solve_next() {
    std::multimap<size_t, size_t> order;
    for (const auto& [axis, subscript] : unsolved_) order.emplace(mentioned(subscript, free_).size(), axis);
    return std::ranges::any_of(order, [&](const auto& entry) {
      const auto [unknowns, axis] = entry;
      const Expr subscript = unsolved_.at(axis);
      if (unknowns == 0) {
        const Expr element = Expr::index(keep_axis(axis));
        term_ = term_.only_if(refolded(Expr::apply(Op::equal, DType::boolean, {element, subscript})));
      } else if (!subscript->is_index() ||
                 !(solve_linear(axis, subscript->index) || solve_cyclic(axis, subscript->index))) {
        return false;
      }
      unsolved_.erase(axis);
      return true;
    });
  }

  /// Of the free variables that `index` is linear in, the one that moves it furthest, which leaves the shortest sum.
  [[nodiscard]] std::optional<Term> pivot_of(const Index& index) const {
    std::optional<Term> best;
    const auto reach = [&](const Term& term) {
      return std::abs(static_cast<double>(term.coefficient)) * static_cast<double>(typical(term.atom->left));
    };
    for (const Term& term : index.terms()) {
      const Index variable = Index::sum({{1, term.atom}});
      if (!is_free(variable) || mentions(index - Index::sum({term}), variable)) continue;
      if (!best || reach(term) > reach(*best)) best = term;
    }
    return best;
  }

  bool solve_linear(size_t axis, const Index& index) {
    const auto pivot = pivot_of(index);
    if (!pivot) return false;
    const Index variable = Index::sum({{1, pivot->atom}});
    const int64_t stride = pivot->coefficient;
    const Index rest = index - Index::sum({*pivot});
    if (!mentions(rest, is_variable)) {
      keep(axis, variable, (axes_[axis] - rest) / stride);
      // In terms of the kept variables, as are the other conditions.
      if (std::abs(stride) > 1) on_grid_.push_back(compared(Op::equal, (keep_axis(axis) - rest) % stride, 0));
    } else if (!solve_in_phases(axis, variable, stride, rest)) {
      const Index gap = keep_axis(axis) - rest;
      term_.conditions.insert(term_.conditions.begin(), compared(Op::equal, gap % stride, 0));
      replace({variable}, {gap / stride});
    }
    return true;
  }

  /// For a strided window, `stride * outer + inner + offset`. An element meets only every `stride`-th value
  /// of `inner`, so the sum is kept for each `phase` and runs over just those.
  bool solve_in_phases(size_t axis, const Index& outer, int64_t stride, const Index& rest) {
    const auto pivot = pivot_of(rest);
    if (stride <= 1 || !pivot || pivot->coefficient != 1) return false;
    const Index inner = Index::sum({*pivot});
    if (mentions(rest - inner, is_variable)) return false;
    const Index element = axes_[axis] - (rest - inner);
    const Index steps = ceil_div(inner.extent(), stride);
    const Index block = keep(axis, writer_.fresh_variable(outer.name(), outer.extent() + steps - 1), element / stride);
    const Index phases = inner.extent().constant() ? min(inner.extent(), stride) : stride;
    const Index phase = keep(axis, writer_.fresh_variable("phase", phases), element % stride);
    const Index step = new_free(inner.name(), steps);
    replace({outer, inner}, {block - step, phase + stride * step});
    return true;
  }

  /// `(variable + rest) % period`, where the variable does not go round more than once.
  bool solve_cyclic(size_t axis, const Index& index) {
    const Atom* atom = index.atom();
    if (atom == nullptr || atom->kind != Atom::Kind::remainder || mentions(atom->right, is_variable)) return false;
    const auto pivot = pivot_of(atom->left);
    if (!pivot || std::abs(pivot->coefficient) != 1 || !is_never_negative(atom->right - pivot->atom->left))
      return false;
    const Index element = keep_axis(axis);
    term_.conditions.insert(term_.conditions.begin(), is_within(Expr::index(element), atom->right));
    const Index rest = atom->left - Index::sum({*pivot});
    replace({Index::sum({{1, pivot->atom}})}, {(element - rest) * pivot->coefficient % atom->right});
    return true;
  }

  /// Makes a quotient or a remainder linear, by splitting the variable in it into two digits.
  bool split_digits_of_one() {
    return std::ranges::any_of(unsolved_,
                               [&](const auto& entry) { return split_digits_in(Index(entry.second->index)); });
  }

  bool split_digits_in(const Index& index) {
    return std::ranges::any_of(index.terms(), [&](const Term& term) {
      const Atom& atom = *term.atom;
      if (atom.kind != Atom::Kind::quotient && atom.kind != Atom::Kind::remainder) return false;
      const int64_t base = atom.right.constant().value_or(0);
      const auto pivot = pivot_of(atom.left);
      if (base <= 1 || !pivot || std::abs(pivot->coefficient) != 1 || atom.left.terms().size() != 1)
        return split_digits_in(atom.left);
      const Index variable = Index::sum({{1, pivot->atom}});
      const int64_t shift = floor_mod(pivot->coefficient > 0 ? atom.left.offset() : -1 - atom.left.offset(), base);
      const Index high = new_free(variable.name(), ceil_div(variable.extent() + shift, base));
      const Index low = new_free(variable.name(), base);
      replace({variable}, {base * high + low - shift});
      return true;
    });
  }

  StageWriter& writer_;
  const Flow& flow_;
  std::span<const Index> axes_;
  Product term_;
  std::map<size_t, Expr> unsolved_;  // The subscripts, by axis.
  std::vector<Index> free_;
  std::multimap<size_t, std::pair<Index, Index>> kept_;  // Variables and their places, by axis.
  std::vector<Expr> on_grid_;                            // An element between the steps of a stride is never read.
};

}  // namespace

std::optional<Product> as_gather(StageWriter& writer, const Flow& flow, std::span<const Index> axes) {
  return Solver(writer, flow, axes).run();
}

Stage as_scatter(StageWriter& writer, const Flow& flow) {
  const auto& [read, adjoint] = flow.at_read;
  const Product term = read->outside == Outside::padded ? adjoint.only_if(is_inside(writer.graph(), read)) : adjoint;
  // Where the read did not happen, 0 is added to the first element.
  const Expr happens = term.condition();
  std::vector<Expr> subscripts;
  for (size_t axis = 0; const Expr& position : read->subscripts()) {
    const bool is_safe =
        is_true(is_within(position, writer.graph()[read->tensor].shape[axis++])) || read->outside == Outside::never;
    subscripts.push_back(is_safe ? position : folded(Op::select, DType::int64, {happens, position, Expr::index(0)}));
  }
  std::vector<Index> kept;
  std::vector<Index> summed;
  for (const Index& variable : flow.variables) {
    const bool moves =
        std::ranges::any_of(subscripts, [&](const Expr& position) { return mentions(position, variable); });
    (moves ? kept : summed).push_back(variable);
  }
  return {kept,
          {},
          Reducer::sum,
          writer.sum(flow.name, flow.type, term, kept, summed).expr(flow.type),
          Scatter{-1, subscripts}};
}

}  // namespace ricci
