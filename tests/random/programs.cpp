#include "random/programs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "random/expressions.h"

namespace ricci::random_tests {
namespace {

Axes without(Axes axes, const Axes& dropped) {
  std::erase_if(axes, [&](char axis) { return dropped.contains(axis); });
  return axes;
}

std::string ranges(const Axes& axes) {
  std::vector<std::string> parts;
  for (const char axis : axes) parts.push_back(fmt::format("{} in 0:{}", axis, size_name(axis)));
  return parts.empty() ? "" : fmt::format(" where {}", fmt::join(parts, ", "));
}

class Statements : Expressions {
 public:
  Statements(std::uint64_t seed, const Limits& limits) : Expressions(seed, limits.size), seed_(seed), limits_(limits) {}

  RandomProgram run() {
    const int count = std::min(dice.pick({1, 1, 2, 2, 3, 4, 5}), limits_.statements);
    for (int at = 1; at <= count; ++at) {
      dice = Dice(seed_, at);
      depth_ = std::min(dice.below(4), limits_.depth);
      statement();
      if (at == count || dice.one_in(5)) keep(last_);
    }
    const std::string inputs = signature();
    program.source = fmt::format("def random({}) -> ({}) {{\n{}}}\n", inputs, fmt::join(results_, ", "), body_);
    return program;
  }

 private:
  void statement() {
    const std::vector<char> order = dice.shuffled<char>({'i', 'j', 'k', 'l'});
    Axes axes = Axes(std::from_range, order).substr(0, dice.pick({1, 2, 2, 2, 3, 3, 4}));
    if (!last_.axes.empty() && !dice.one_in(3)) {  // A chain.
      axes = last_.axes + without(axes, last_.axes).substr(0, dice.below(2));
    }
    const Axes reduced = dice.one_in(2) ? axes.substr(axes.size() - 1) : some_of(axes, 1).substr(0, 2);
    const Axes kept = without(axes, reduced);
    switch (dice.below(14)) {
      case 0:
      case 1:
      case 2: write(axes, "=", any(axes, depth_), axes); return;
      case 3:
      case 4:
      case 5: reduce(kept, reduced); return;
      case 6:
      case 7: contract(kept, reduced); return;
      case 8: softmax(kept, reduced.front()); return;
      case 9: normalize(kept, reduced); return;
      case 10: scatter(axes); return;
      case 11: update(axes); return;
      default: stencil(kept, reduced.front());
    }
  }

  void keep(const Known& tensor) {
    const std::string& name = tensor.formula.text;
    if (std::ranges::none_of(results_, [&](const std::string& result) { return result.ends_with(name); }))
      results_.push_back(name);
  }

  std::string fresh_name() { return fmt::format("T{}", written_++); }

  /// Returns a plain read of the new tensor.
  std::string write(const Axes& axes, std::string_view symbol, Formula value, const Axes& looped,
                    bool readable = true) {
    const std::string name = fresh_name();
    body_ += fmt::format("  {} {} {}{}\n", subscripted(name, axes), symbol, value.text, ranges(looped));
    value.text = name;
    last_ = {value, axes};
    if (readable) tensors.push_back(last_);
    return subscripted(name, axes);
  }

  Formula summed(Formula term, const Axes& reduced) const {
    term = tamed(term, 100);
    term.bound *= points(reduced);
    return term;
  }

  void reduce(const Axes& kept, const Axes& reduced) {
    const Axes axes = kept + reduced;
    const bool empty = std::ranges::any_of(reduced, [&](char axis) { return size_of(axis) == 0; });
    const Formula term = dice.one_in(2) ? spanning(axes) : any(axes, depth_);
    switch (dice.below(8)) {
      case 0:
      case 1: write(kept, dice.pick({"min=!", "max=!"}), term, axes, !empty); return;
      case 2: write(kept, "logsumexp=!", {tamed(as_real(term), 20).text, true, false, 40}, axes, !empty); return;
      case 3: write(kept, "*=!", {fmt::format("{} ? -1.0 : 1.0", condition(axes, depth_))}, axes); return;
      case 4:
        if (empty) break;
        write(kept, dice.pick({"argmin=!", "argmax=!"}),
              {exact(kept + reduced[0], depth_).text, false, true, points(reduced)}, kept + reduced[0]);
        return;
      case 5: {
        // A first `+=` folds into the caller's tensor.
        write(kept, "+=", summed(term, reduced), axes, false);
        keep(last_);
        return;
      }
      default: break;
    }
    write(kept, "+=!", summed(term, reduced), axes);
  }

  Formula product(const Formula& left, const Formula& right) const {
    const Formula a = tamed(left, 10);
    const Formula b = tamed(right, 10);
    return {a.text + " * " + b.text, a.real || b.real, a.exact && b.exact, a.bound * b.bound};
  }

  void contract(const Axes& kept, const Axes& reduced) {
    const size_t cut = (kept.size() + dice.below(2)) / 2;
    const Axes batch = dice.one_in(4) ? kept.substr(0, std::min<size_t>(cut, 1)) : "";
    const Formula left = spanning(kept.substr(0, cut) + reduced);
    const Formula right =
        spanning(dice.one_in(2) ? batch + reduced + kept.substr(cut) : batch + kept.substr(cut) + reduced);
    Formula term = product(left, right);
    if (dice.one_in(4)) term = product(term, spanning(some_of(kept + reduced)));
    if (dice.one_in(4)) {
      const Formula gap{fmt::format("abs({} - {})", left.text, right.text), term.real, left.exact && right.exact,
                        left.bound + right.bound};
      term = dice.one_in(2) ? gap : product(gap, gap);
    }
    write(kept, "+=!", summed(term, reduced), kept + reduced);
  }

  void softmax(const Axes& kept, char row) {
    const Axes axes = kept + row;
    Formula score = tamed(as_real(spanning(axes)), 30);
    if (!kept.empty() && dice.one_in(3))
      score.text = fmt::format("({} <= {} ? {} : -inf)", row, kept.back(), score.text);
    const std::string top = write(kept, "max=!", score, axes, false);
    const Formula weight{fmt::format("exp({} - {})", score.text, top), true, false, 1};
    const std::string total = write(kept, "+=!", weight, axes, false);
    const std::string share = write(axes, "=", {weight.text + " / " + total, true, false, 1}, axes);
    if (dice.one_in(2)) return;
    const Axes columns = without("ijkl", axes).substr(0, 1);
    write(kept + columns, "+=!", product({share, true, false, 1}, spanning(row + columns)), axes + columns);
  }

  void normalize(const Axes& kept, const Axes& reduced) {
    const Axes axes = kept + reduced;
    const std::string x = tamed(as_real(spanning(axes)), 30).text;
    const std::string count = fmt::format("({})", fmt::join(size_names(reduced), " * "));
    std::string centred = x;
    if (!dice.one_in(3)) centred = fmt::format("({} - {} / {})", x, write(kept, "+=!", {x}, axes, false), count);
    const std::string squares = write(kept, "+=!", {centred + " * " + centred}, axes, false);
    write(axes, "=", {fmt::format("{} * rsqrt({} / {} + 0.5)", centred, squares, count), true, false, 100}, axes);
  }

  void stencil(const Axes& kept, char tap) {
    if (kept.empty()) {
      reduce(kept, {tap});
      return;
    }
    const Formula taps = window(kept.back(), tap, kept.substr(0, kept.size() - 1));
    if (dice.one_in(4)) {
      write(kept, "max=!", taps, kept + tap, size_of(tap) > 0);
    } else {
      const Formula weights = spanning(some_of(kept.substr(0, kept.size() - 1)) + tap);
      write(kept, "+=!", summed(product(taps, weights), {tap}), kept + tap);
    }
  }

  /// Writes a tensor again, from its old values, in whole or in part.
  void update(const Axes& axes) {
    const std::string place = write(axes, "=", real(axes, depth_), axes);
    const Formula value = tamed(real(axes, std::max(depth_, 1)), 100);
    std::string where = ranges(axes);
    if (size_of(axes.back()) > 2 && dice.one_in(2))
      where.replace(where.size() - 3, 3, "1:" + size_name(axes.back()) + " - 1");
    body_ += fmt::format("  {} {} {}{}\n", place, dice.pick({"=", "+=", "max=", "min="}), value.text, where);
    merge_into_last(value);
  }

  void scatter(const Axes& axes) {
    const bool assigns = dice.one_in(4);
    const Axes others = without("ijkl", axes);
    const char bin = assigns || others.empty() ? axes.front() : others.front();
    const Axes rest = assigns ? axes.substr(1) : some_of(axes.substr(1));
    const Formula value = summed(dice.one_in(2) ? spanning(axes) : any(axes, depth_), axes);
    const Formula start = value.real ? as_real(any(bin + rest, 0)) : Formula{"1", false};
    write(bin + rest, "=", start, bin + rest, false);
    const std::string position =
        assigns ? permutation(bin) : positions(without(axes, rest), size_of(bin), dice.one_in(10));
    body_ += fmt::format("  {}({}{}{}) {} {}{}\n", last_.formula.text, position, rest.empty() ? "" : ",",
                         fmt::join(rest, ","), assigns ? "=" : dice.pick({"+=", "+=", "max=", "min="}), value.text,
                         ranges(axes));
    tensors.push_back(last_);
    merge_into_last(value);
  }

  void merge_into_last(const Formula& value) {
    last_.formula.exact = last_.formula.exact && value.exact;
    last_.formula.bound += value.bound;
    *std::ranges::find(tensors, last_.formula.text, [](const Known& known) { return known.formula.text; }) = last_;
  }

  std::uint64_t seed_;
  Limits limits_;
  int depth_ = 0;
  int written_ = 0;
  Known last_;
  std::string body_;
  std::vector<std::string> results_;
};

}  // namespace

RandomProgram random_program(std::uint64_t seed, const Limits& limits) { return Statements(seed, limits).run(); }

}  // namespace ricci::random_tests
