#pragma once
#include "lower/build/evaluator.h"

namespace ricci {

/// Merges the partial results of the threads and blocks that share a reduction, always in the same order:
/// lanes by shuffles, and then warps and the blocks of a cluster through shared memory.
///
/// Where all of them want the same point, all get the result. Where the point depends on a digit, each
/// thread works on every teammate's point and collects only its own, which moves far less data.
class Team {
 public:
  explicit Team(Evaluator& evaluator) : builder_(evaluator.builder), nest_(evaluator.nest), flow_(builder_.flow) {}

  struct Merge {
    std::uint64_t name;   ///< Stands for `partial`, whose answers are remembered.
    std::uint64_t round;  ///< Merges of one round need not wait for one another, and share a barrier.
    Op op;
    std::span<const Digit* const> digits;
    std::function<Value(const Point&)> partial;
  };

  Value merge(const Merge& merge, const Point& point) { return across(merge, point, merge.digits.size()); }
  /// Among the lanes of one digit, all of which want the result.
  Value merge_lanes(Op op, Value partial, const Digit& digit) {
    return by_shuffles(op, {partial}, digit, flow_[partial].scope);
  }

 private:
  struct Exchange {
    ScopeId scope;
    BufferId buffer;
  };

  Value across(const Merge& merge, const Point& point, size_t count);
  Value by_shuffles(Op op, std::vector<Value> partials, const Digit& digit, ScopeId scope);
  Value by_shared_memory(const Merge& merge, const std::vector<Value>& partials, const Point& point, size_t at);

  Builder& builder_;
  const BoundNest& nest_;
  Dataflow& flow_;
  std::unordered_map<std::uint64_t, Value> merged_;
  std::unordered_map<std::uint64_t, Exchange> exchanges_;
};

}  // namespace ricci
