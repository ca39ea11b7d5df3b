#include <set>
#include <unordered_map>

#include "index/analysis.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

using Tests = std::set<std::uint64_t>;

/// Drops tests that are known to hold, and the branches and selections that they decided.
Block assume(Block block, const Tests& holding, std::set<Register>& always_true) {
  Block simpler;
  simpler.reserve(block.size());
  for (Statement& statement : block) {
    if (Guard* guard = guard_of(statement); guard != nullptr && !guard->always_holds()) {
      Guard rest;
      for (const Index& test : guard->tests()) {
        if (!holding.contains(test.hash())) rest.require(test);
      }
      *guard = std::move(rest);
    }
    for_each_block(statement, [&](Block& inner) { inner = assume(std::move(inner), holding, always_true); });
    // A peeled loop defines one register in each of its copies, and the test may hold in only some.
    if (const auto* test = statement.as<Test>()) always_true.erase(test->result);
    if (const auto* test = statement.as<Test>(); test != nullptr && test->guard.always_holds()) {
      always_true.insert(test->result);
      statement = Constant{test->result, Scalar::integer(1, DType::boolean)};
    } else if (auto* choice = statement.as<Compute>();
               choice != nullptr && choice->op == Op::select && always_true.contains(choice->operands[0])) {
      *choice = {choice->result, Op::convert, {choice->operands[1]}};
    } else if (auto* branch = statement.as<If>();
               branch != nullptr && branch->guard.always_holds() &&
               std::ranges::none_of(branch->then_block, &Statement::defines_variable)) {
      move_to_end(simpler, std::move(branch->then_block));
      continue;
    }
    simpler.push_back(std::move(statement));
  }
  return simpler;
}

Block assume(Block block, const Tests& holding) {
  std::set<Register> always_true;
  return assume(std::move(block), holding, always_true);
}

class Peeler {
 public:
  /// The blocks of a cluster meet at barriers, so they must all take the same path.
  Peeler(const Kernel& kernel, const Target& target) : kernel_(kernel), is_gpu_(target.is_gpu()) {
    const Index cluster = Index::variable("cluster", kernel.block.extent() / kernel.cluster_size);
    const Index block = cluster * kernel.cluster_size + Index::variable("rank", kernel.cluster_size);
    uniform_.insert((kernel.cluster_size == 1 ? kernel.block : cluster).atom()->hash);
    for (const Index& symbol : kernel.symbols) uniform_.insert(symbol.atom()->hash);
    for (const Statement& statement : kernel.body) {
      const auto* let = statement.as<Let>();
      if (let != nullptr &&
          !mentions(kernel.cluster_size == 1 ? let->value : substitute(let->value, kernel.block, block), varies_))
        uniform_.insert(let->variable.atom()->hash);
    }
  }

  void peel_loops(Block& block) {
    Block peeled;
    peeled.reserve(block.size());
    for (Statement& statement : block) {
      if (auto* loop = statement.as<For>())
        move_to_end(peeled, peel(std::move(*loop)));
      else
        peeled.push_back(std::move(statement));
    }
    block = std::move(peeled);
  }

  void split_blocks(Block& body) {
    Guard is_interior;
    const Tests implied = hoist(body, [&](const Index& worst) {
      const bool can_hold = worst.bounds().high >= 0;
      if (can_hold) is_interior.require(worst);
      return can_hold;
    });
    if (implied.empty()) return;
    const auto first =
        std::ranges::find_if(body, [](const Statement& statement) { return statement.as<Let>() == nullptr; });
    Block edge(std::make_move_iterator(first), std::make_move_iterator(body.end()));
    body.erase(first, body.end());
    Block interior = assume(edge, implied);
    body.emplace_back(If{is_interior, std::move(interior), std::move(edge)});
  }

 private:
  /// Offers `accept` the worst case, over threads and inner loops, of each test in the block.
  Tests hoist(const Block& block, const std::function<bool(const Index&)>& accept) const {
    Tests seen;
    Tests accepted;
    std::unordered_map<std::uint64_t, std::optional<Index>> worst_parts;
    for_each_statement(block, [&](const Statement& statement) {
      const Guard* guard = guard_of(statement);
      // The test that ends a pipeline's fills is not worth a second copy of the loop.
      const auto* branch = statement.as<If>();
      if (guard == nullptr ||
          (branch != nullptr && std::ranges::any_of(branch->then_block, &Statement::defines_variable)))
        return;
      for (const Index& test : guard->tests()) {
        if (!seen.insert(test.hash()).second) continue;
        const auto [worst, added] = worst_parts.try_emplace(test.variable_part().hash());
        if (added) worst->second = lower_bound(test.variable_part(), varies_);
        if (worst->second && accept(*worst->second + test.offset())) accepted.insert(test.hash());
      }
    });
    return accepted;
  }

  /// Its first step alone has no partial results to load. Its steps are few and long, so all need their loops peeled.
  [[nodiscard]] bool is_blocked_sum(const For& loop) const {
    if (is_gpu_) return false;
    bool resumes = false;
    const Guard has_begun = Guard().require(loop.counter - 1);
    for_each_statement(loop.body, [&](const Statement& statement) {
      const auto* load = statement.as<Load>();
      resumes |= load != nullptr && kernel_.buffers[load->buffer].space == Space::shared && load->guard == has_begun;
    });
    return resumes;
  }

  Block peel(For loop) {
    constexpr std::int64_t fewest_steps = 3;
    uniform_.insert(loop.counter.atom()->hash);
    StepRange inside{loop.begin, loop.end};
    Tests implied;
    if (loop.counter.extent().bounds().high >= fewest_steps && !is_blocked_sum(loop)) {
      implied = hoist(loop.body, [&](const Index& worst) {
        StepRange narrower = inside;
        if (!narrower.require(worst, loop.counter) ||
            2 * (narrower.end - narrower.begin).bounds().high < (loop.end - loop.begin).bounds().high)
          return false;
        inside = narrower;
        return true;
      });
    }
    const Index first = min(inside.begin, max(loop.end, loop.begin));
    const Index last = max(first, inside.end);
    Block parts;
    if (first != loop.begin && !implied.empty()) parts.emplace_back(For{loop.counter, loop.begin, first, loop.body});
    std::optional<For> tail = last != loop.end && !implied.empty()
                                  ? std::optional(For{loop.counter, last, loop.end, loop.body})
                                  : std::nullopt;
    if (!implied.empty()) loop = {loop.counter, first, last, assume(std::move(loop.body), implied), loop.unroll};
    peel_loops(loop.body);
    uniform_.erase(loop.counter.atom()->hash);
    parts.emplace_back(std::move(loop));
    if (tail) parts.emplace_back(std::move(*tail));
    return parts;
  }

  const Kernel& kernel_;
  bool is_gpu_;
  std::set<std::uint64_t> uniform_;
  LeafFilter varies_ = [this](const Atom& leaf) { return !uniform_.contains(leaf.hash); };
};

}  // namespace

void peel_edges(Kernel& kernel, const PassContext& context) {
  Peeler peeler(kernel, context.target);
  peeler.peel_loops(kernel.body);
  if (context.schedule.split_edges) peeler.split_blocks(kernel.body);
}

}  // namespace ricci
