#include "graph/binding/ranges.h"

#include <bit>
#include <cstdlib>

#include "graph/binding/translate.h"
#include "index/analysis.h"
#include "language/constraints.h"
#include "language/names.h"

namespace ricci {
namespace {

using Kind = Atom::Kind;

/// `test >= 0`, and the read that demands it.
struct Inequality {
  Index test;
  Span read;
};

/// The largest interval of one unknown that meets some inequalities. Those that it cannot solve, it ignores.
class IntervalSolver {
 public:
  struct End {
    Index value;
    Span read;
  };

  IntervalSolver(BoundDef& binding, Index unknown) : binding_(binding), unknown_(std::move(unknown)) {}

  void require(const Inequality& inequality) {
    read_ = inequality.read;
    require(inequality.test);
  }

  [[nodiscard]] const std::optional<End>& low() const { return low_; }
  [[nodiscard]] const std::optional<End>& last() const { return last_; }

 private:
  [[nodiscard]] bool varies(const Index& index) const { return mentions(index, unknown_); }

  void require(const Index& test) {
    std::vector<Term> terms;
    for (const Term& term : test.terms()) {
      if (varies(Index::sum({term}))) terms.push_back(term);
    }
    if (terms.empty()) return;
    const Index part = Index::sum(terms);
    const Index rest = test - part;
    if (terms.size() == 1 && std::abs(terms[0].coefficient) == 1) {
      require(terms[0].coefficient, *terms[0].atom, rest);
    } else if (terms.size() == 1) {
      require_multiple(terms[0].coefficient, Index::sum({{1, terms[0].atom}}), rest);
    } else if (const Index slope = substitute(part, unknown_, 1); part == slope * unknown_) {
      require_multiple(slope, unknown_, rest);
    }
  }

  /// `factor * inner + rest >= 0`.
  void require_multiple(const Index& factor, const Index& inner, const Index& rest) {
    if (varies(factor)) return;
    if (binding_.at_most(1, factor)) {
      require(inner + rest / factor);
    } else if (binding_.at_most(factor, -1)) {
      require(rest / -factor - inner);
    }
  }

  /// `sign * atom + rest >= 0`.
  void require(std::int64_t sign, const Atom& atom, const Index& rest) {
    if (atom.is_leaf()) {
      if (sign > 0 && (!low_ || !binding_.at_most(-rest, low_->value))) low_ = {-rest, read_};
      if (sign < 0 && (!last_ || !binding_.at_most(last_->value, rest))) last_ = {rest, read_};
      return;
    }
    const Index& inner = varies(atom.left) ? atom.left : atom.right;
    const Index& other = varies(atom.left) ? atom.right : atom.left;
    if (atom.kind == Kind::product) {
      require_multiple(other * sign, inner, rest);
    } else if (atom.kind == Kind::quotient && !varies(atom.right) && binding_.at_most(1, other)) {
      require(inner * sign + rest * other + (sign < 0 ? other - 1 : 0));
    } else if (atom.kind == (sign > 0 ? Kind::min : Kind::max)) {
      require(inner * sign + rest);
      require(other * sign + rest);
    } else if (atom.kind == (sign > 0 ? Kind::max : Kind::min) && !varies(other) &&
               !binding_.at_most(0, other * sign + rest)) {
      require(inner * sign + rest);
    }
  }

  BoundDef& binding_;
  Index unknown_;
  Span read_;
  std::optional<End> low_;
  std::optional<End> last_;
};

class Inference {
 public:
  Inference(BoundDef& binding, const Assignment& statement, std::span<const std::optional<Range>> target)
      : binding_(binding),
        statement_(statement),
        target_(target),
        axes_(statement.indices.size()),
        unsolved_(statement.left_indices | statement.reduced_indices) {
    for (const IndexDeclaration& index : statement.indices) unknowns_.push_back(Index::symbol("?" + index.name));
    values_ = unknowns_;
  }

  std::vector<Axis> run() {
    Translator translator(binding_, unknowns_);
    for (int id = 0; const IndexDeclaration& index : statement_.indices) {
      if (index.range) {
        const auto [low, high] = *index.range;
        solve(id, {translator.size(low), binding_.def[low].span}, {translator.size(high) - 1, binding_.def[high].span});
      }
      ++id;
    }
    collect_inequalities(translator);
    while (unsolved_ != 0) {
      if (!round() && !take_target_ranges()) refuse(std::countr_zero(unsolved_));
    }
    return std::move(axes_);
  }

 private:
  [[nodiscard]] bool is_unsolved(int id) const { return (unsolved_ >> id & 1U) != 0; }

  void collect_inequalities(Translator& translator) {
    for (const auto& [read, axis, subscript] : constraints_of(binding_.def, statement_)) {
      const Node& node = binding_.def[read];
      const auto range = read == statement_.target ? target_[axis] : binding_.versions[node.id].box[axis];
      const auto index = translator.index(subscript);
      if (!range || !index) continue;
      inequalities_.push_back({*index - range->low, node.span});
      inequalities_.push_back({range->last() - *index, node.span});
    }
  }

  /// What a round finds is not used until the next, so the order of the indices does not matter.
  bool round() {
    std::vector<IntervalSolver> solvers;
    for (int id = 0; id < std::ssize(unknowns_); ++id) {
      solvers.emplace_back(binding_, unknowns_[id]);
      if ((statement_.left_indices >> id & 1U) != 0)
        solvers[id].require({unknowns_[id], binding_.def[statement_.target].span});
    }
    for (const auto& [test, read] : inequalities_) {
      std::uint32_t open = 0;
      for (int id = 0; id < std::ssize(unknowns_); ++id)
        open |= is_unsolved(id) && mentions(test, unknowns_[id]) ? 1U << id : 0;
      if (!std::has_single_bit(open)) continue;
      const auto worst = lower_bound(substitute(test, unknowns_, values_), is_variable);
      if (worst) solvers[std::countr_zero(open)].require({*worst, read});
    }
    const std::uint32_t before = unsolved_;
    for (int id = 0; const IntervalSolver& solver : solvers) {
      if (solver.low() && solver.last()) solve(id, *solver.low(), *solver.last());
      ++id;
    }
    return unsolved_ != before;
  }

  bool take_target_ranges() {
    const std::uint32_t before = unsolved_;
    const Node& target = binding_.def[statement_.target];
    for (size_t axis = 0; axis < target_.size(); ++axis) {
      const Node& subscript = binding_.def[target.operands[axis]];
      if (!target_[axis] || subscript.kind != Node::Kind::index || !is_unsolved(subscript.id)) continue;
      solve(subscript.id, {target_[axis]->low, target.span}, {target_[axis]->last(), target.span});
    }
    return unsolved_ != before;
  }

  void solve(int id, const IntervalSolver::End& low, const IntervalSolver::End& last) {
    const IndexDeclaration& index = statement_.indices[id];
    Index extent = last.value + 1 - low.value;
    if (!binding_.at_most(1, extent)) {
      if (!binding_.at_most(0, extent)) {
        SourceError(index.span, "index {} has the negative range {}", index.name,
                    binding_.describe({low.value, extent}))
            .note(low.read, "this needs {} >= {}", index.name, binding_.typical(low.value))
            .note(last.read, "this needs {} < {}", index.name, binding_.typical(last.value) + 1)
            .help("{}", index.range ? "a range is written low:high"
                                    : "pass larger tensors, or pad the read, as in pad(X(i + k), 0)")
            .raise();
      }
      extent = 0;
    }
    axes_[id] = {Index::variable(index.name, extent), low.value};
    values_[id] = axes_[id].value();
    unsolved_ &= ~(1U << id);
  }

  [[noreturn]] void refuse(int id) const {
    const IndexDeclaration& index = statement_.indices[id];
    SourceError error(index.span, "the range of index {} cannot be inferred", index.name);
    suggest_name(error, index.name, binding_.def);
    error.help("give it one, as in: where {} in 0:N", index.name).raise();
  }

  BoundDef& binding_;
  const Assignment& statement_;
  std::span<const std::optional<Range>> target_;
  std::vector<Axis> axes_;
  std::uint32_t unsolved_;
  std::vector<Index> unknowns_;
  std::vector<Index> values_;  // The unknown itself, until it is solved.
  std::vector<Inequality> inequalities_;
};

}  // namespace

std::vector<Axis> infer_ranges(BoundDef& binding, const Assignment& statement,
                               std::span<const std::optional<Range>> target) {
  return Inference(binding, statement, target).run();
}

}  // namespace ricci
