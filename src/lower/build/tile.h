#pragma once
#include <vector>

#include "graph/expr.h"
#include "lower/build/dataflow.h"
#include "lower/build/nest.h"

namespace ricci {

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

}  // namespace ricci
