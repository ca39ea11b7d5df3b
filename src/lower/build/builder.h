#pragma once
#include <deque>
#include <map>

#include "lower/build/dataflow.h"
#include "lower/build/math.h"
#include "lower/build/nest.h"
#include "lower/build/tile.h"
#include "lower/prepared.h"

namespace ricci {

/// The state that all the parts of building one kernel share.
struct Builder {
  const Prepared& prepared;
  const Graph& graph;
  const KernelSchedule& schedule;
  const std::vector<bool>& in_memory;  ///< By tensor: global memory holds it when this kernel starts.
  const Target& target;
  Dataflow flow;
  Math math{flow, target, graph.options.precision};
  Kernel kernel = {};
  Index cluster_rank = 0;
  Guard owner = {};  ///< Of threads that compute the same point, this holds for the one that stores it.
  std::vector<const Staging*> stagings = {};  ///< By tensor.
  std::deque<Tile> tiles = {};

  [[nodiscard]] const Facts& facts(TensorId id) const { return prepared.facts[id]; }
  BufferId global_buffer(TensorId id);
  /// Each touches memory only where the point is inside the tensor and the guard holds.
  Value load_global(TensorId id, const Point& point, Guard guard = {});
  void store_global(TensorId id, const Point& point, Value value, Guard guard, ScopeId scope);
  BufferId status_buffer();
  BufferId shared_buffer(std::string name, DType dtype);
  /// Opens one loop inside another for each count that is not 1, and gives each axis its counter.
  /// Loops that come before one in which a box is staged are fused with it, so that its pipeline runs on.
  Point open_loops(std::vector<ScopeId>& loops, ScopeId parent, std::span<const Index> axes,
                   std::span<const Index> counts, bool can_stage);
  /// How far before its start a row of an axis that is split with `align` begins, in terms of the other axes.
  [[nodiscard]] Index misalignment(const Stage& stage, const Index& axis, int vector) const;
};

/// `Buffer::storage` while a kernel is built: an argument's position, or one of these.
[[nodiscard]] inline int workspace_storage(const Graph& graph, TensorId home) {
  return static_cast<int>(graph.arguments.size()) + home;
}
[[nodiscard]] inline int status_storage(const Graph& graph) { return workspace_storage(graph, graph.size()); }

}  // namespace ricci
