#pragma once
#include <map>

#include "lower/build/dataflow.h"
#include "lower/build/math.h"
#include "lower/prepared.h"

namespace ricci {

using Point = std::vector<Index>;

/// One factor of an axis that is spread over threads or blocks, and which copy of it this thread is.
struct Digit {
  std::string axis;
  Level level;
  Index variable;
  std::int64_t stride;  ///< In the thread's number, or in its block's rank in the cluster.

  [[nodiscard]] int extent() const { return static_cast<int>(variable.extent().offset()); }
};

/// A nest, with its threads laid out.
struct BoundNest {
  const Nest& schedule;
  std::vector<Digit> digits = {};  ///< Lanes, then warps, then blocks.
  bool owns_block = false;         ///< The digits cover the block's threads, and they run in step.
  /// On tensor cores: which of the eight groups of lanes this is, which of its four members, and `lane % 8`.
  Index lane_group = 0;
  Index lane_member = 0;
  Index lane_row = 0;
  /// A reduced axis whose steps run outside the nest's other loops, and the step at hand.
  Index blocked_axis = 0;
  Index blocked_step = 0;

  /// The distinct digits of a thread's number, the fastest first.
  [[nodiscard]] std::vector<const Digit*> thread_digits() const;
  /// 0 where the axis has no factor at this level.
  [[nodiscard]] Index digit(std::string_view axis, Level level) const;
  /// The first of the points that this thread unrolls, given the values of the grid or loop and the serial factor.
  [[nodiscard]] Index first_point(const Split& split, const Index& outer, const Index& serial) const;
};

/// How many positions the tiles of an axis must cover.
[[nodiscard]] Index reach_of(const Index& axis, const Split& split);
/// Throws if one thread would unroll an absurd number of points.
void check_unrolled(double points);
/// How far each point that a thread unrolls lies from its first.
[[nodiscard]] std::vector<std::int64_t> unrolled_offsets(const Split& split);
/// Every way to add one of its offsets to each coordinate of `first`; the last varies fastest.
[[nodiscard]] std::vector<Point> points_from(const Point& first, std::span<const std::vector<std::int64_t>> offsets);
/// A team that shares a reduction would all hold all its results. Where an axis unrolls a multiple of the team's
/// size, this gives each member a share of those points instead. Returns the guard that elects one of the rest.
[[nodiscard]] Guard share_out(const BoundNest& nest, std::span<const Index> axes, Point& first,
                              std::span<std::vector<std::int64_t>> offsets);
[[nodiscard]] Guard within(std::span<const Index> point, std::span<const Index> shape);
[[nodiscard]] Index offset_of(std::span<const Index> point, std::span<const Index> strides);

/// A box of a tensor in shared memory. Its extent and layout wait until all its accesses are known.
struct Tile {
  struct Access {
    Value node;
    Point point;
  };
  static constexpr Value no_node = -1;  ///< For an access that only marks how far another reaches.
  /// A `MatrixView` that waits for the layout.
  struct View {
    Value node = no_node;
    size_t step = 0;
    bool is_left = false;
    Point origin;
    Point half_step;   ///< From one half of the depth to the other.
    Point group_step;  ///< From one group of eight rows to the next.
    int row_dim;
    int rows;
    bool transposed;
  };

  TensorId tensor;
  BufferId buffer;
  ScopeId loop;  ///< The scope in each run of which it is filled.
  ScopeId fill;
  std::vector<Access> reads = {};
  bool needs_zeros = false;  ///< A reader counts on zeros outside the tensor.
  bool holds_matrices = false;
  int row_dim = -1;  ///< The dimension along which the rows of those follow one another.
  std::vector<View> views = {};
  bool is_finished = false;
};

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
