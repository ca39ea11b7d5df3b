#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/scalar.h"
#include "base/source.h"

namespace ricci {

/// A position in `Def::nodes`.
using NodeId = int;

/// An expression as the user wrote it, with its names resolved. Its operands come before it, and
/// all the uses of a let share one node.
struct Node {
  enum class Kind : std::uint8_t {
    name,     ///< Only until names are resolved, as is `call`.
    call,     ///< `name(operands)`.
    literal,  ///< `value`; a float is held as a double.
    index,    ///< `Assignment::indices[id]`.
    size,     ///< `Def::sizes[id]`.
    extent,   ///< `X.0`: axis `value` of `Def::tensors[id]`.
    read,     ///< `Def::tensors[id]` at the operands.
    pad,      ///< A read, and the value outside its tensor.
    cast,     ///< To `value.type`, or else to the type variable `id`.
    apply,    ///< `op`, on its operands' promoted type.
    clamp,    ///< One side of `clamp`: `min` or `max`, but for its gradient at a tie.
    builtin,  ///< `op`, on a float type.
  };
  Kind kind;
  Span span;
  std::vector<NodeId> operands = {};
  std::string_view name = {};
  int id = -1;
  Op op = Op::convert;
  Scalar value = {};
  std::uint32_t indices = 0;  ///< A bit for each index in it.
  bool reads_data = false;    ///< It reads a tensor other than an integer scalar input.
  int depth = 0;
};

/// An element type as a signature gives it.
struct DeclaredType {
  DType dtype = DType::float32;
  int variable = -1;  ///< A position in `Def::type_variables`; `dtype` is then left as it is.
};

/// An input, a result or a temporary.
struct TensorDeclaration {
  std::string name;
  Span span;
  int rank = 0;
  std::optional<DeclaredType> type = {};  ///< Present for inputs and annotated results, as are the dimensions.
  std::vector<NodeId> dimensions = {};
  /// An integer scalar input on which a range or a shape depends: its `Spec` must have a `value`.
  bool shapes_a_range = false;
  /// A result whose first statement keeps or folds into what the caller's tensor holds.
  bool reads_old_contents = false;
};

enum class Merge : std::uint8_t { assign, sum, product, min, max, argmin, argmax, logsumexp };

struct IndexDeclaration {
  std::string name;
  Span span;
  std::optional<std::pair<NodeId, NodeId>> range = {};  ///< From `where`.
};

/// One statement.
struct Assignment {
  Span span;
  NodeId target;  ///< The left side, as a read.
  Merge merge = Merge::assign;
  bool resets = false;    ///< Written with `!`.
  bool scatters = false;  ///< The left side is not a list of distinct indices.
  bool is_first = false;  ///< No earlier statement writes its target.
  NodeId value = -1;
  std::vector<NodeId> exists = {};
  std::vector<IndexDeclaration> indices = {};
  std::uint32_t left_indices = 0;  ///< A bit for each. An index of a let that is never used is in neither set.
  std::uint32_t reduced_indices = 0;
  NodeId first_node = 0;  ///< Its nodes are `first_node:end_node`.
  NodeId end_node = 0;
};

/// One operator, with its names resolved and its types checked as far as type variables allow.
struct Def {
  std::shared_ptr<const Source> source;
  std::string name;
  Span span;  ///< All of its text.
  std::vector<std::string> type_variables;
  std::vector<std::string> sizes;
  std::vector<TensorDeclaration> tensors;  ///< The inputs, the results, then the temporaries.
  int input_count = 0;
  int result_count = 0;
  std::vector<Assignment> statements;
  std::vector<Node> nodes;

  [[nodiscard]] const Node& operator[](NodeId id) const { return nodes[id]; }
  [[nodiscard]] std::span<const TensorDeclaration> inputs() const { return std::span(tensors).first(input_count); }
  [[nodiscard]] std::span<const TensorDeclaration> results() const {
    return std::span(tensors).subspan(input_count, result_count);
  }
};

struct Program {
  std::vector<Def> defs;

  /// Throws an `Error` that lists the defs if there is none of this name.
  [[nodiscard]] const Def& operator[](std::string_view name) const;
};

/// Parses and checks every def. Throws a `SourceError`.
[[nodiscard]] Program parse(std::string_view source, std::string_view file_name = "<source>");

/// A key that is equal for defs that differ only in names, spacing and comments.
[[nodiscard]] std::string canonical_text(const Def& def);

}  // namespace ricci
