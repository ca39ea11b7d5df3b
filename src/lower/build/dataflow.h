#pragma once
#include <deque>
#include <memory_resource>
#include <unordered_map>

#include "lower/kernel.h"

namespace ricci {

/// A position in `Dataflow::nodes`. It becomes the register of that number.
using Value = int;
/// A position in `Dataflow::scopes`; 0 is the whole kernel.
using ScopeId = int;
constexpr ScopeId no_scope = -1;

/// What is known of a float that is not NaN.
enum class Sign : std::uint8_t { any, not_negative, positive_normal };

struct FlowNode {
  enum class Kind : std::uint8_t {
    constant,
    compute,
    shuffle,
    statement,  ///< Anything that has indices. The statement is made up front, and waits in a table.
    part,       ///< One of the several results of its operand.
    carry,      ///< A variable of a nest of loops. Its operands are its first value and its next.
    result,     ///< What its operand, a carry, holds after the loops.
  };
  Kind kind;
  DType type;
  Op op = Op::convert;
  Sign sign = Sign::any;
  ScopeId scope = 0;         ///< The outermost in which all its operands are known.
  ScopeId after = no_scope;  ///< A scope that must have run before it.
  std::uint64_t detail = 0;  ///< A constant's bits, a lane mask, or a position in `Dataflow::statements`.
  std::vector<Value> operands = {};
};

/// A loop, or a group of effects that happen together.
struct Scope {
  ScopeId parent = no_scope;
  int depth = 0;
  std::optional<For> loop = {};
  std::vector<Let> lets = {};
  Guard wanted = {};        ///< Threads for which this fails have no effects here, and may skip the scope,
  bool collective = false;  ///< unless others need them.
  std::string steps = {};   ///< The axis under whose name boxes can be staged in this loop.
  ScopeId prefetch = no_scope;
  std::vector<Value> loads = {};    ///< From global memory, to start before all else.
  std::vector<ScopeId> fills = {};  ///< Of shared memory. They run next,
  std::vector<ScopeId> inner = {};  ///< then these,
  std::vector<Value> effects = {};  ///< and then these stores.
  std::vector<Value> begun = {};    ///< Carries that start before this loop.
  std::vector<Value> updated = {};  ///< Carries that take their next value at the end of its body.
};

/// A kernel under construction, as a graph of values with no order. Equal values are one node, and each
/// node belongs to the outermost loop that it can: common subexpressions and hoisting need no pass.
class Dataflow {
 public:
  /// Building throws once there are more than `node_limit` nodes.
  explicit Dataflow(size_t node_limit);

  Value constant(Scalar value);
  Value real(double value, DType type = DType::float32) { return constant(Scalar::real(value, type)); }
  /// Folds constants, and applies the identities that hold for NaN and infinity too.
  Value apply(Op op, DType type, std::vector<Value> operands);
  /// For operations whose result has the type of the last operand.
  Value apply(Op op, std::vector<Value> operands);
  Value index(const Index& index, DType type = DType::int64);
  Value test(const Guard& guard);
  /// `chosen` where the guard holds, and else `otherwise`.
  Value select(const Guard& guard, Value chosen, Value otherwise);
  Value shuffle(Value value, int lane_mask, ScopeId scope);
  /// An index variable for a value that is known to lie in `0:extent`, or to be 0.
  Index bind(Value value, const Index& extent);

  /// A node for a statement that depends on `indices` and `operands`. `make` runs only if `key` is new,
  /// and is told the node's number.
  template <typename Make>
  Value statement(std::uint64_t key, DType type, std::span<const Index> indices, std::vector<Value> operands,
                  const Make& make) {
    if (const auto known = numbering_.find(key); known != numbering_.end()) return known->second;
    statements.emplace_back(make(static_cast<Value>(nodes.size())));
    const ScopeId scope = scope_of(indices, &operands);
    return add(key, {.kind = FlowNode::Kind::statement,
                     .type = type,
                     .scope = scope,
                     .detail = statements.size() - 1,
                     .operands = std::move(operands)});
  }
  template <typename Kind>
  Kind& statement_of(Value value) {
    return std::get<Kind>(statements[nodes[value].detail]);
  }
  /// One of a statement's several float results.
  Value part(Value statement, size_t which);
  Value load(Load load, DType type);
  Value store(Store store, ScopeId scope);
  /// Makes a node wait for a scope, and keeps it inside that scope's parent.
  void order_after(Value value, ScopeId scope);

  /// The variable called `key` of the loops, outermost first. The second result says whether it is new.
  std::pair<Value, bool> carry(std::uint64_t key, std::span<const ScopeId> loops, Value first);
  void set_next(Value carry, Value next) { nodes[carry].operands.push_back(next); }
  Value result_of(Value carry, std::span<const ScopeId> loops);

  ScopeId add_scope(ScopeId parent);
  ScopeId add_loop(ScopeId parent, std::string_view name, const Index& extent);
  /// A variable of a scope, whose name is unique. `let` defines one too.
  Index add_variable(ScopeId scope, std::string_view name, const Index& extent);
  Index let(ScopeId scope, std::string_view name, const Index& extent, const Index& value);
  void make_collective(ScopeId scope);

  /// The innermost scope of the variables in `indices`. Those that are bound to values add them to `bound`.
  ScopeId scope_of(std::span<const Index> indices, std::vector<Value>* bound = nullptr) const;
  [[nodiscard]] bool encloses(ScopeId outer, ScopeId inner) const;
  /// Whether a leaf is defined outside `scope`, or by its own loop, and is the same for all threads.
  [[nodiscard]] bool is_fixed_in(const Atom& leaf, ScopeId scope) const;
  void mark_varying(const Index& variable);

  const FlowNode& operator[](Value value) const { return nodes[value]; }
  [[nodiscard]] bool is(Value value, Op op) const {
    return nodes[value].kind == FlowNode::Kind::compute && nodes[value].op == op;
  }
  [[nodiscard]] std::optional<Scalar> constant_of(Value value) const;

  /// A builtin of constants is worked out here. That may round otherwise than the target's own code would.
  bool folds_builtins = true;
  std::deque<FlowNode> nodes;
  std::deque<Statement> statements;
  std::deque<Scope> scopes;

 private:
  struct Variable {
    ScopeId scope = 0;
    bool varies = false;  // Between the threads of a block.
    Value bound = -1;
  };

  Value add(std::uint64_t key, FlowNode node);
  std::optional<Value> simplify(Op op, DType type, const std::vector<Value>& operands);
  /// The x of `0 - x` or `-1 * x`. CUDA code must spell these as a negation, which it does with care.
  [[nodiscard]] std::optional<Value> negated_integer(Op op, DType type, const std::vector<Value>& operands) const;
  std::optional<Value> simplify_product(DType type, Value left, Value right);
  [[nodiscard]] Sign sign_of(Op op, const std::vector<Value>& operands) const;
  [[nodiscard]] ScopeId deeper(ScopeId a, ScopeId b) const { return scopes[a].depth >= scopes[b].depth ? a : b; }

  size_t node_limit_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::uint64_t, Value> numbering_{&arena_};
  std::pmr::unordered_map<std::uint64_t, Variable> variables_{&arena_};
};

}  // namespace ricci
