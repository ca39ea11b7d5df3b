#include "graph/binding/reads.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/fold.h"
#include "index/analysis.h"

namespace ricci {
namespace {

using std::int64_t;

/// What holds wherever an expression's value is used.
struct Context {
  bool in_arm = false;
  std::vector<Index> tests;  ///< None is negative.
};

void learn(const Expr& condition, bool holds, std::vector<Index>& tests, int& budget) {
  if (--budget < 0) return;
  if (condition->is(Op::logical_not) || condition->is(holds ? Op::logical_and : Op::logical_or)) {
    for (const Expr& operand : condition->operands)
      learn(operand, holds != condition->is(Op::logical_not), tests, budget);
    return;
  }
  if (condition->kind != ExprNode::Kind::apply || condition->operands.size() != 2) return;
  if (!condition->operands[0]->is_index() || !condition->operands[1]->is_index()) return;
  const Index gap = condition->operands[1]->index - condition->operands[0]->index;
  if (condition->is(Op::less)) {
    tests.push_back(holds ? gap - 1 : -gap);
  } else if (condition->is(Op::less_equal)) {
    tests.push_back(holds ? gap : -gap - 1);
  } else if (condition->is(Op::equal) == holds) {
    tests.insert(tests.end(), {gap, -gap});
  } else if (is_never_negative(gap) || is_never_negative(-gap)) {
    tests.push_back((is_never_negative(gap) ? gap : -gap) - 1);
  }
}

/// The context of each subexpression, under its hash.
std::unordered_map<std::uint64_t, Context> contexts_in(std::span<const Expr> operands_first) {
  std::unordered_map<std::uint64_t, Context> contexts;
  for (const Expr& user : std::views::reverse(operands_first)) {
    for (size_t at = 0; at < user->operands.size(); ++at) {
      Context here = contexts[user->hash];
      if (user->is(Op::select) && at > 0) {
        here.in_arm = true;
        int budget = 64 - static_cast<int>(here.tests.size());
        learn(user->operands[0], at == 1, here.tests, budget);
      }
      Context& all = contexts.try_emplace(user->operands[at]->hash, here).first->second;
      all.in_arm = all.in_arm && here.in_arm;
      std::erase_if(all.tests, [&](const Index& test) { return !std::ranges::contains(here.tests, test); });
    }
  }
  return contexts;
}

/// The least value of `index` that a search finds at the typical sizes. It is exact for a small or an affine one.
int64_t least_value(const BoundDef& binding, const Index& index) {
  struct Counter {
    int64_t value;
    int64_t last;
  };
  std::unordered_map<std::uint64_t, Counter> counters;
  double points = 1;
  for_each_leaf(index, [&](const Atom& leaf) {
    const int64_t value = binding.typical(is_variable(leaf) ? 0 : Index::symbol(leaf.name, leaf.bounds));
    const int64_t last = is_variable(leaf) ? binding.typical(leaf.left) - 1 : value;
    if (counters.try_emplace(leaf.hash, Counter{value, last}).second) points *= static_cast<double>(last - value + 1);
  });
  const auto current = [&] { return evaluate(index, [&](const Atom& leaf) { return counters.at(leaf.hash).value; }); };
  int64_t least = current();
  std::vector<Counter*> free;
  for (auto& [hash, counter] : counters) {
    if (counter.value < counter.last) free.push_back(&counter);
  }
  for (size_t at = 0; points <= 0x1p16 && at < free.size();) {
    const bool carries = free[at]->value == free[at]->last;
    free[at]->value = carries ? 0 : free[at]->value + 1;
    at = carries ? at + 1 : 0;
    least = std::min(least, current());
  }
  for (Counter* counter : free) {
    const int64_t before = current();
    counter->value = counter->last;
    if (current() > before) counter->value = 0;
  }
  return std::min(least, current());
}

/// Whether `proves` shows every subscript of a read to be inside its tensor.
template <typename Prover>
bool is_inside(const Graph& graph, const Expr& read, const Prover& proves) {
  for (size_t axis = 0; const Expr& position : read->subscripts()) {
    const Index& extent = graph[read->tensor].shape[axis++];
    if (!position->is_index() || !proves(position->index) || !proves(extent - 1 - position->index)) return false;
  }
  return true;
}

}  // namespace

void check_access(BoundDef& binding, const Node& access, std::span<const Expr> positions, std::span<const Range> box) {
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (!positions[axis]->is_index()) continue;
    const Index& position = positions[axis]->index;
    const int64_t below = binding.proves(position) ? 0 : least_value(binding, position);
    const Index room = box[axis].extent - 1 - position;
    const int64_t above = binding.proves(room) ? 0 : least_value(binding, room);
    if (below >= 0 && above >= 0) continue;
    SourceError(access.span, "subscript {} reaches {}, but dimension {} of {} has the range {}",
                binding.def[access.operands[axis]].span.text(),
                binding.typical(below < 0 ? box[axis].low + below : box[axis].last() - above), axis,
                binding.def.tensors[access.id].name, binding.describe(box[axis]))
        .help("narrow the ranges with 'where' or use a larger tensor; a read can also be covered by pad or ?:")
        .raise();
  }
}

Expr settle_reads(BoundDef& binding, const Translator& translator, const Expr& root) {
  std::vector<Expr> parts;
  visit(root, [&](const Expr& part) { parts.push_back(part); });
  auto contexts = contexts_in(parts);
  for (const Expr& part : parts) {
    if (!part->is_read() || part->outside != Outside::checked || contexts[part->hash].in_arm) continue;
    const Node& node = translator.origin(part);
    check_access(binding, node, part->subscripts(), binding.versions[node.id].box);
  }
  return rewrite(root, [&](const Expr& read) {
    const auto positions = read->is_read() ? index_subscripts(read) : std::nullopt;
    if (!positions) return read;
    Expr plain = Expr::read(read->tensor, read->type, *positions);
    if (read->outside == Outside::padded) return is_inside(binding.graph, read, is_never_negative) ? plain : read;
    if (is_inside(binding.graph, read, [&](const Index& test) { return binding.proves(test); })) return plain;
    const auto follows = [&](const Index& test) {
      const auto implies = [&](const Index& known) { return is_never_negative(test - known); };
      return std::ranges::any_of(contexts[read->hash].tests, implies) || binding.proves(test);
    };
    if (!is_inside(binding.graph, read, follows)) return read;
    return Expr::read(read->tensor, read->type, read->operands, Outside::padded, number(0, read->type));
  });
}

}  // namespace ricci
