#pragma once
#include <deque>

#include "search/kernel_search.h"

namespace ricci {

/// Whether so many of a graph's stages are too many for one kernel, and so for a search of every cut.
[[nodiscard]] bool is_long_pipeline(const Graph& graph, size_t stages);

/// One way to cut a rewritten graph into kernels.
struct Partition {
  Rewrites rewrites;
  std::vector<KernelSearch*> kernels;
  double handicap = 1;  ///< On its time, for taking more scratch space than the arguments do.

  [[nodiscard]] double bound() const;
  [[nodiscard]] double seconds() const;
  /// Its time if further search closed this share of the gap to its bound. Large kernels are slow to show their best.
  [[nodiscard]] double hope(double share) const;
  [[nodiscard]] Schedule best() const;
  /// Gives each kernel a share of so many schedules, by its share of the time. One with nothing to gain is frozen.
  void deepen(int samples, int neighbours) const;
};

/// The ways to cut one rewritten graph into kernels: runs of consecutive stages, each of which stores what
/// later runs need. The best chain of runs is a shortest path. A run's cost is refined, from coarse to
/// fine, each time that the path takes it: a bound from its bytes and operations, then sketches, then a search.
class Partitioner {
 public:
  Partitioner(Prepared prepared, const Rewrites& rewrites, const Target& target);
  Partitioner(const Partitioner&) = delete;
  Partitioner& operator=(const Partitioner&) = delete;

  /// The partitions that were the best at some time, until none could beat `to_beat` or the effort was spent.
  /// `effort` is how many schedules each new kernel gets.
  [[nodiscard]] std::vector<Partition> search(int effort, double to_beat);

  /// Offers each kernel the best schedule of each other that does a part of its work.
  void share_findings();

  /// Every reduction, and every stage that is read more than once, in a kernel of its own.
  [[nodiscard]] Partition plain();
  [[nodiscard]] Partition random(Dice& dice);
  /// The kernels of a schedule with these rewrites.
  [[nodiscard]] Partition of(const Schedule& schedule);

  [[nodiscard]] Census census() const;

  const Prepared prepared;
  const Rewrites rewrites;

 private:
  /// Which temporaries may be stored. The others are computed by each of their readers.
  enum class Storing : std::uint8_t {
    small,
    small_and_reused,   ///< Lets a stage join its only reader past the kernels that lie between them.
    small_and_reduced,  ///< Rereading an input may be cheaper than storing what comes of it element by element.
    any,
  };

  /// The stages `begin:end` of those that can be stored.
  struct Run {
    size_t begin;
    size_t end;
    std::vector<std::vector<TensorId>> groups;  // What each of its kernels writes.
    double seconds = 0;
    double scratch_bytes = 0;
    bool is_sketched = false;
    bool is_searched = false;
  };

  [[nodiscard]] bool may_be_stored(TensorId id, Storing storing) const;
  void choose_nodes(Storing storing);
  void search_runs(int effort, double& to_beat, std::vector<Partition>& found);
  [[nodiscard]] std::vector<bool> in_memory_before(size_t node) const;
  [[nodiscard]] std::vector<std::vector<TensorId>> group(const std::vector<TensorId>& stored) const;
  [[nodiscard]] Run make_run(size_t begin, size_t end, bool grouped) const;
  void list_runs();
  [[nodiscard]] double bound_of(const std::vector<TensorId>& written, const std::vector<bool>& in_memory) const;
  void sketch_runs(std::vector<Run*> runs);
  void search_path(std::vector<Run*> path, int effort);
  [[nodiscard]] double cost_of(const Run& run) const;
  [[nodiscard]] std::vector<Run*> shortest_path();
  [[nodiscard]] std::vector<Run*> sketched_path(double to_beat);
  [[nodiscard]] std::vector<Run*> path_of_single_stages();
  [[nodiscard]] std::vector<Run*> prepared_path();
  [[nodiscard]] Partition assemble(std::span<Run* const> path);
  KernelSearch& kernel_for(const std::vector<TensorId>& written, const std::vector<bool>& in_memory);
  [[nodiscard]] double bytes_in(TensorId id) const;

  const Target& target_;
  std::vector<TensorId> nodes_;     // The stages that can be stored.
  std::vector<size_t> last_use_;    // For each, the last of them that needs it.
  std::vector<double> operations_;  // By tensor.
  double argument_bytes_ = 0;
  std::vector<Run> runs_;
  std::map<std::vector<TensorId>, KernelSearch> kernels_;
};

}  // namespace ricci
