#pragma once
#include <optional>
#include <string>
#include <vector>

#include "graph/expr.h"
#include "ricci/options.h"

namespace ricci {

/// Where a stage writes, when that is not simply at its axes.
struct Scatter {
  /// The values before the scatter: a computed tensor of the same shape and type that nothing else
  /// reads, so that the two can share memory.
  TensorId initial;
  std::vector<Expr> subscripts;  ///< A write outside the tensor is dropped and reported.
};

/// How a tensor is computed: `T(axes) = reducer over reduce_axes of body`.
/// Axes are `Index::variable`s with distinct names, so every range starts at 0.
struct Stage {
  std::vector<Index> axes;  ///< One for each dimension; for a scatter, all that it loops over.
  std::vector<Index> reduce_axes;
  /// `none` when there is no reduction axis. `argmin` and `argmax` have exactly one.
  /// A scatter has none, and its reducer merges each value into the tensor.
  Reducer reducer = Reducer::none;
  Expr body;  ///< Of the tensor's computed type, except for `argmin` and `argmax`.
  std::optional<Scatter> scatter = {};
};

struct Tensor {
  std::string name;  ///< Unique in the graph, and an identifier.
  DType dtype;
  std::vector<Index> shape;
  std::optional<Stage> stage = {};  ///< Absent where the values come from an argument.
  int argument = -1;                ///< Which one, in that case.
  std::string label = {};           ///< The user's name for it, for errors at run time.
};

/// An input or a result, as it lies in the caller's memory.
struct Argument {
  std::string name;
  DType dtype;
  std::vector<Index> shape;
  std::vector<Index> strides;  ///< In elements.
  int alignment = 16;          ///< In bytes.
  bool by_value = false;
  /// For a result, the computed tensor that is stored here. It has this shape and this computed
  /// type, and is stored in no other argument.
  std::optional<TensorId> result = {};
};

/// A size or stride that is known only at call time.
struct Symbol {
  Index symbol;
  int argument;
  int axis;
  bool is_stride = false;
  std::int64_t typical;  ///< The search plans for this value.
};

/// What range inference assumed about the symbols: `test >= 0`.
struct Assumption {
  Index test;
  std::string message;
};

/// A program bound to its arguments' specs, in single assignment. A stage reads only earlier tensors.
/// A tensor that holds a result argument's old contents (for a first `+=`, say) is read
/// only by the stages that lead to that result.
struct Graph {
  std::string name;
  Options options;
  std::vector<Argument> arguments;  ///< The inputs, then the results.
  std::vector<Tensor> tensors;
  std::vector<Symbol> symbols;
  std::vector<Assumption> assumptions;

  [[nodiscard]] const Tensor& operator[](TensorId id) const { return tensors[id]; }
  [[nodiscard]] TensorId size() const { return static_cast<TensorId>(tensors.size()); }
};

}  // namespace ricci
