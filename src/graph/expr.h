#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/scalar.h"
#include "index/index.h"

namespace ricci {

/// A position in `Graph::tensors`.
using TensorId = int;

/// What a read does where its subscripts fall outside the tensor.
enum class Outside : std::uint8_t {
  never,    ///< Range inference has shown that they do not.
  padded,   ///< It gives its last operand.
  checked,  ///< It gives NaN or 0, and is reported unless it is in an arm of `select` that was not chosen.
};

struct ExprNode;

/// An immutable typed expression. Subexpressions are shared, so a walk must remember where it has been.
class Expr {
 public:
  static Expr constant(Scalar value, DType type);
  /// The value of an index, converted to an integer type.
  static Expr index(Index value, DType type = DType::int64);
  /// A subscript is an `index` unless it depends on data. `fill` is there for `Outside::padded` alone.
  static Expr read(TensorId tensor, DType type, std::vector<Expr> subscripts, Outside outside = Outside::never,
                   std::optional<Expr> fill = {});
  static Expr read(TensorId tensor, DType type, std::span<const Index> subscripts);
  /// No promotion happens here: the operands already have the computed types that `op` needs.
  static Expr apply(Op op, DType type, std::vector<Expr> operands);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  /// Equal in structure.
  bool operator==(const Expr& other) const;

 private:
  explicit Expr(ExprNode node);
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  enum class Kind : std::uint8_t { constant, index, read, apply };
  Kind kind;
  DType type;  ///< As the language types it. The value is carried in `computed(type)`.
  std::vector<Expr> operands = {};
  Scalar value = {};
  Index index = {};
  TensorId tensor = -1;
  Outside outside = Outside::never;
  Op op = Op::convert;
  std::uint64_t hash = 0;

  [[nodiscard]] bool is(Op wanted) const { return kind == Kind::apply && op == wanted; }
  [[nodiscard]] bool is_read() const { return kind == Kind::read; }
  [[nodiscard]] bool is_index() const { return kind == Kind::index; }
  [[nodiscard]] bool is_constant() const { return kind == Kind::constant; }
  [[nodiscard]] std::span<const Expr> subscripts() const {
    return std::span(operands).first(operands.size() - (outside == Outside::padded ? 1 : 0));
  }
};

/// Calls `action` once on each distinct subexpression, operands first.
void visit(const Expr& root, const std::function<void(const Expr&)>& action);

/// Rebuilds `root` from the leaves up. `rule` sees each distinct subexpression once, with its new operands.
[[nodiscard]] Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule);

[[nodiscard]] Expr with_operands(const Expr& expr, std::vector<Expr> operands);

/// The same read of another tensor. A padded one keeps its fill, unless `fill` is given.
[[nodiscard]] Expr with_tensor(const Expr& read, TensorId tensor, DType type, std::optional<Expr> fill = {});

/// Replaces index variables, all at once.
[[nodiscard]] Expr substitute(const Expr& root, std::span<const Index> variables, std::span<const Index> values);

[[nodiscard]] bool mentions(const Expr& root, const Index& variable);
/// Those of `variables` that `expr` mentions.
[[nodiscard]] std::vector<Index> mentioned(const Expr& expr, std::span<const Index> variables);
[[nodiscard]] inline bool mentions_any(const Expr& expr, std::span<const Index> variables) {
  return !mentioned(expr, variables).empty();
}

/// The distinct reads, those inside subscripts included.
[[nodiscard]] std::vector<Expr> reads_in(const Expr& root);

/// The subscripts of a read, if none depends on data.
[[nodiscard]] std::optional<std::vector<Index>> index_subscripts(const Expr& read);

}  // namespace ricci
