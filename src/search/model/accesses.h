#pragma once
#include <deque>
#include <unordered_map>

#include "search/model/variables.h"

namespace ricci {

/// What all the accesses with one variable part have in common.
struct AccessKind {
  double passes;
  double latency;
  double sectors;
  Stream* stream;  ///< Null, unless they go to global memory.
};

/// Sorts a GPU kernel's accesses into kinds, as a walk meets them.
class Accesses {
 public:
  Accesses(const Kernel& kernel, const Graph& graph, const Target& target, const Variables& variables)
      : kernel_(kernel), graph_(graph), target_(target), variables_(variables) {}

  const AccessKind& kind_of(BufferId id, const Index& offset, int elements, bool is_store);
  /// What follows may be another copy of a body, so its accesses make streams of their own.
  void start_afresh() { ++visits_; }
  [[nodiscard]] const std::deque<Stream>& streams() const { return streams_; }

  double share = 1;  ///< Of the blocks that run the statement at hand.

 private:
  [[nodiscard]] double miss_latency(const Buffer& buffer) const;

  const Kernel& kernel_;
  const Graph& graph_;
  const Target& target_;
  const Variables& variables_;
  std::uint64_t visits_ = 0;
  std::unordered_map<std::uint64_t, AccessKind> kinds_;
  std::deque<Stream> streams_;
};

}  // namespace ricci
