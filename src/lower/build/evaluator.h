#pragma once
#include "lower/build/builder.h"

namespace ricci {

class Reductions;

/// A stage's formulas at one point of its axes and reduction axes.
struct StagePoint {
  TensorId tensor;
  Point point;
  std::uint64_t key;
};

/// Where a checked access lands.
struct Landing {
  Point point;  ///< In range wherever `is_inside` holds, and harmless elsewhere.
  Value is_inside;
};

/// Computes tensors at points on demand, inside one nest, and remembers every answer.
/// A point may overshoot its tensor: nothing is then touched, and the value means nothing.
class Evaluator {
 public:
  Evaluator(Builder& builder, const BoundNest& nest);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  /// From wherever the schedule puts the tensor.
  Value read(TensorId id, const Point& point);
  /// From global memory or from its formula, though it may be staged.
  Value produce(TensorId id, const Point& point);

  /// Says what `read` is to give from now on.
  void settle(TensorId id, const Point& point, Value value);

  /// Also reports the stage's bad reads at this point.
  StagePoint enter(TensorId id, Point point);
  Value evaluate(const Expr& expr, const StagePoint& frame);
  [[nodiscard]] Index locate(const Index& index, const StagePoint& frame) const;
  Landing land(TensorId target, std::span<const Expr> subscripts, const StagePoint& frame);
  /// Reports a bad subscript of `target` if `is_bad` holds at a point inside the frame's stage.
  void report(TensorId target, Value is_bad, const StagePoint& frame);

  /// The box from which this thread would read the point, if there is one.
  Tile* tile_for(TensorId id, const Point& point);

  void order_after_fill(Value reader, const Tile& tile);

  Builder& builder;
  const BoundNest& nest;

 private:
  Value evaluate_read(const Expr& read, const StagePoint& frame);
  std::optional<Value> compare_indices(const Expr& comparison, const StagePoint& frame);
  Value load_shared(Tile& tile, const Point& point);

  template <typename Make>
  Value remember(std::uint64_t key, const Make& make) {
    if (const auto known = memo_.find(key); known != memo_.end()) return known->second;
    const Value value = make();
    memo_.emplace(key, value);
    return value;
  }

  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::uint64_t, Value> memo_{&arena_};
  std::unique_ptr<Reductions> reductions_;
};

}  // namespace ricci
