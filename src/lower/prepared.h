#pragma once
#include <set>

#include "graph/graph.h"
#include "graph/rewrite/matrix_form.h"
#include "graph/rewrite/one_pass.h"
#include "schedule/schedule.h"

namespace ricci {

/// A read that may fall outside its tensor, and the condition under which that is an error.
struct CheckedRead {
  Expr read;
  Expr chosen;
};

/// What lowering and the search need to know about one tensor, whatever the schedule.
struct Facts {
  std::vector<TensorId> producers;
  std::vector<TensorId> consumers;
  std::vector<Index> axes;  ///< Its stage's axes, then the reduction axes.

  int argument = -1;           ///< The argument that holds it in global memory, if any.
  TensorId home = -1;          ///< Otherwise, the tensor whose place in the workspace it shares; often itself.
  DType stored = {};           ///< Its type in memory.
  std::vector<Index> strides;  ///< In global memory.
  bool must_be_stored = false;
  bool is_present = false;  ///< Memory holds it before any kernel runs.
  bool runs_alone = false;  ///< Its kernel writes nothing else.
  bool in_place = false;    ///< It is on the way from a result's old contents to that result, point for point.

  /// How many reductions over the same axes must finish first. Those of one wave share their loops.
  int wave = 0;
  std::optional<ShiftedSum> shifted;
  std::optional<CentredSum> centred;
  std::optional<Scaled> scaled_max;  ///< The body of a maximum that shifts a sum.
  std::optional<MatrixForm> matrix;
  std::optional<MatrixForm> shifted_matrix;  ///< That of a shifted sum's weight.
  std::vector<Index> live;  ///< A term counts only where none of these is negative; as a shifted sum, if it is one.
  std::vector<CheckedRead> checks;

  /// The reduction that it need not wait for, in one pass; else -1.
  [[nodiscard]] TensorId runs_beside() const {
    if (shifted) return shifted->top;
    return centred ? centred->total : -1;
  }
};

/// A graph as schedules speak of it: rewritten, with its axes named.
struct Prepared {
  Graph graph;
  std::vector<Facts> facts;
  /// Of floats, as an extreme's gradient does. A value must then have the same bits wherever it is recomputed.
  bool tests_equality = false;
  std::set<std::uint64_t> decays;  ///< The hashes of the exponentials whose argument is never positive.

  /// Throws if there is no such tensor.
  [[nodiscard]] TensorId find(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> axis_names() const;
  /// By tensor: memory holds it before any kernel runs.
  [[nodiscard]] std::vector<bool> present() const;
};

[[nodiscard]] Prepared prepare(const Graph& graph, const Rewrites& rewrites);

}  // namespace ricci
