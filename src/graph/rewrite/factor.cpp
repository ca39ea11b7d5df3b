#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>

#include "graph/rewrite/products.h"
#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

using AxisSet = std::uint64_t;  // One bit for each of a stage's axes.

/// A summand, as the factors that change along the sum and those that do not.
struct Summand {
  std::vector<Expr> varying;
  std::vector<Expr> multipliers;
  std::vector<Expr> divisors;
  /// How many more stages it may look into. Each sum in a long chain of scalings would else start from the first.
  int reach = 4;
};

void sort_factors(const Graph& graph, const Expr& product, std::span<const Index> summed, Summand& summand) {
  const auto is_scaled = [&](const Expr& expr) {
    const bool product_or_ratio = expr->is(Op::multiply) || expr->is(Op::divide);
    return product_or_ratio && (!mentions_any(expr->operands[1], summed) ||
                                (expr->is(Op::multiply) && !mentions_any(expr->operands[0], summed)));
  };
  for (const Expr& factor : factors_of(graph, product, [&](const Expr& definition) {
         return mentions_any(definition, summed) && is_scaled(definition) && summand.reach-- > 0;
       })) {
    if (!mentions_any(factor, summed)) {
      summand.multipliers.push_back(factor);
    } else if (factor->is(Op::divide) && is_scaled(factor)) {
      summand.divisors.push_back(factor->operands[1]);
      sort_factors(graph, factor->operands[0], summed, summand);
    } else {
      summand.varying.push_back(factor);
    }
  }
}

/// The cheapest tree of pairwise contractions, by dynamic programming over subsets of the operands.
class Contraction {
 public:
  static constexpr size_t most_operands = 8;

  Contraction(Graph& graph, TensorId id, std::span<const Expr> factors)
      : graph_(graph), id_(id), stage_(*graph[id].stage), axes_(all_axes(stage_)) {
    std::map<AxisSet, std::vector<Expr>> by_axes;
    for (const Expr& factor : factors) by_axes[axes_in(factor)].push_back(factor);
    for (const auto& [axes, alike] : by_axes) operands_.push_back({product_of(alike), axes});
  }

  [[nodiscard]] bool has_a_choice() const { return operands_.size() > 2 && operands_.size() <= most_operands; }

  /// Adds the inner contractions to the graph, and returns the outermost.
  Stage build() {
    const unsigned all = (1U << operands_.size()) - 1;
    cost_.assign(all + 1, 0);
    left_.assign(all + 1, 0);
    for (unsigned set = 1; set <= all; ++set) plan(set);
    Stage last = stage_;
    last.body = multiply(all);
    // An axis that no factor mentions still counts its points.
    const AxisSet done = axes_of(all) & ~(kept(left_[all]) | kept(all & ~left_[all]));
    std::erase_if(last.reduce_axes, [&](const Index& axis) { return (bit_of(axis) & done) != 0; });
    if (last.reduce_axes.empty()) last.reducer = Reducer::none;
    return last;
  }

 private:
  struct Operand {
    Expr value;
    AxisSet axes;
  };

  AxisSet bit_of(const Index& axis) const { return AxisSet{1} << (std::ranges::find(axes_, axis) - axes_.begin()); }

  AxisSet axes_in(const Expr& expr) const {
    AxisSet set = 0;
    for (const Index& axis : axes_) set |= mentions(expr, axis) ? bit_of(axis) : 0;
    return set;
  }

  std::vector<Index> members(AxisSet set) const {
    std::vector<Index> axes;
    std::ranges::copy_if(axes_, std::back_inserter(axes), [&](const Index& axis) { return (set & bit_of(axis)) != 0; });
    return axes;
  }

  AxisSet axes_of(unsigned set) const {
    AxisSet axes = 0;
    for (size_t at = 0; at < operands_.size(); ++at) axes |= (set >> at & 1U) != 0 ? operands_[at].axes : 0;
    return axes;
  }

  /// The axes of a subset's product that the result or another operand still needs.
  AxisSet kept(unsigned set) const {
    if (std::has_single_bit(set)) return axes_of(set);
    const AxisSet outputs = (AxisSet{1} << stage_.axes.size()) - 1;
    return axes_of(set) & (outputs | axes_of(~set));
  }

  void plan(unsigned set) {
    if (std::has_single_bit(set)) return;
    cost_[set] = std::numeric_limits<double>::infinity();
    for (unsigned left = (set - 1) & set; left > 0; left = (left - 1) & set) {
      const unsigned right = set & ~left;
      const double cost =
          cost_[left] + cost_[right] + typical_product(graph_, extents_of(members(kept(left) | kept(right))));
      // Among equals, the later operands contract first: the last step then leaves the rows whole.
      if (left < right && cost <= cost_[set]) {
        cost_[set] = cost;
        left_[set] = left;
      }
    }
  }

  Expr multiply(unsigned set) { return product_of(std::array{contract(left_[set]), contract(set & ~left_[set])}); }

  Expr contract(unsigned set) {
    if (std::has_single_bit(set)) return operands_[std::countr_zero(set)].value;
    const Expr body = multiply(set);
    std::vector<Index> axes = members(kept(set));
    std::ranges::stable_sort(axes, std::greater(), [&](const Index& axis) { return depth_of(axis); });
    const std::vector<Index> summed = members((kept(left_[set]) | kept(set & ~left_[set])) & ~kept(set));
    return add_part(graph_, id_, body->type, {axes, summed, summed.empty() ? Reducer::none : Reducer::sum, body});
  }

  /// How far from the last dimension an axis lies, in the largest tensor that has it.
  std::int64_t depth_of(const Index& axis) const {
    std::pair<double, std::int64_t> largest{0, 0};
    const auto consider = [&](const Expr& read) {
      const auto subscripts = read->subscripts();
      const auto found =
          std::ranges::find_if(subscripts, [&](const Expr& subscript) { return mentions(subscript, axis); });
      if (found != subscripts.end())
        largest = std::max(largest, {typical_product(graph_, graph_[read->tensor].shape), subscripts.end() - found});
    };
    consider(Expr::read(id_, graph_[id_].dtype, stage_.axes));
    std::ranges::for_each(reads_in(stage_), consider);
    return largest.second;
  }

  Graph& graph_;
  TensorId id_;
  Stage stage_;
  std::vector<Index> axes_;
  std::vector<Operand> operands_;
  std::vector<double> cost_;
  std::vector<unsigned> left_;
};

void factor_sum(Graph& graph, TensorId id) {
  Stage sum = *graph[id].stage;
  const DType dtype = graph[id].dtype;
  Summand summand;
  sort_factors(graph, sum.body, sum.reduce_axes, summand);
  if (summand.varying.empty()) return;

  const bool is_scaled = !summand.multipliers.empty() || !summand.divisors.empty();
  if (Contraction contraction(graph, id, summand.varying); contraction.has_a_choice())
    sum = contraction.build();
  else if (is_scaled)
    sum.body = product_of(summand.varying);
  if (is_scaled) {
    summand.multipliers.insert(summand.multipliers.begin(), add_part(graph, id, dtype, sum));
    Expr scaled = product_of(summand.multipliers);
    for (const Expr& divisor : summand.divisors) scaled = Expr::apply(Op::divide, dtype, {scaled, divisor});
    sum = {.axes = sum.axes, .body = scaled};
  }
  graph.tensors[id].stage = std::move(sum);
}

}  // namespace

Graph factor_sums(Graph graph) {
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    const auto& stage = graph[id].stage;
    if (!stage || stage->scatter || stage->reducer != Reducer::sum || !is_float(graph[id].dtype)) continue;
    // A sum over nothing is 0 whatever its factors, even infinite ones.
    const bool has_terms = product(extents_of(stage->reduce_axes)).bounds().low > 0;
    if (has_terms && all_axes(*stage).size() < std::numeric_limits<AxisSet>::digits) factor_sum(graph, id);
  }
  return sort_stages(std::move(graph));
}

}  // namespace ricci
