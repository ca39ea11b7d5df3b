#pragma once
#include <deque>
#include <utility>

#include "graph/sizes.h"
#include "simulate/cluster.h"
#include "simulate/signals.h"

namespace ricci::simulator {

/// Runs the producer, its tensor copies and the signals. Nothing that the body does can change the producer's path,
/// so its program runs first and only lists its actions. Each then happens as early as the signals allow.
class CopyEngine : public Cluster {
 public:
  CopyEngine(const CopyEngine&) = delete;
  CopyEngine& operator=(const CopyEngine&) = delete;
  virtual ~CopyEngine() = default;

 protected:
  CopyEngine(const Kernel& kernel, const Target& target, const Sizes& sizes, Clock& clock)
      : Cluster(kernel, target), sizes_(sizes), clock_(clock) {}

  using Cluster::execute;
  void execute(const TensorCopy& it);
  void execute(const Arrive& it);
  void execute(const AwaitPhase& it);

  /// The first of `count` elements that `thread_` accesses at once.
  virtual std::pair<Memory&, Memory::Place> locate(BufferId id, std::int64_t offset, std::int64_t count,
                                                   std::int64_t rank) = 0;
  virtual void run(const Block& block, Threads threads) = 0;

  /// These two enclose a cluster's body.
  void start_producers();
  void finish_producers();

  /// `thread_` accesses its own block's shared memory, or has met its block.
  void note_access(std::int64_t byte);
  void note_barrier(const Barrier& barrier);

  [[nodiscard]] int own_rank() const { return thread_ / block_threads_; }
  /// Fails unless the active threads make whole runs of `size`. Gives the first of each.
  [[nodiscard]] Threads leaders(int size, std::string_view group);
  /// Fails unless `size` threads from `thread_` on agree.
  [[nodiscard]] std::int64_t common_value(const Index& index, int size);

  const Sizes& sizes_;
  Clock& clock_;
  const Statement* statement_ = nullptr;  ///< The one that an error is about,
  bool producing_ = false;                ///< and whether it is the producer's.

 private:
  /// A statement of the producer, and the values of its signal and other indices.
  struct Action {
    const Statement* statement;
    std::int64_t signal;
    Numbers numbers;
  };

  void list_action(const Index& signal, const std::vector<Index>& others);
  void resume_producers();
  [[nodiscard]] bool perform(const Action& action);
  void copy_box(const TensorCopy& copy, const Action& action);
  void require_producer_finished();
  [[nodiscard]] int own_warp() const { return thread_ % block_threads_ / warp_threads_; }

  std::vector<Signals> signals_;
  std::vector<std::deque<Action>> actions_;
};

}  // namespace ricci::simulator
