#pragma once
#include "search/partition.h"
#include "search/search.h"

namespace ricci {

/// The searches of one graph, under each set of rewrites that may pay.
class GraphSearch {
 public:
  GraphSearch(const Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  /// Finds the partitions that may come within `slack` of the best.
  void survey(int effort, double slack);
  /// Surveys, and then deepens the most hopeful partition until that gains no more.
  Schedule choose();
  /// Compiles the choice, and chooses again while that brings bad news.
  [[nodiscard]] Schedule confirm(const Inspector& inspect);

  void share_findings();
  void sort();
  Partitioner& partitioner_for(const Rewrites& rewrites);
  [[nodiscard]] Census census() const;

  std::vector<Partition> partitions;  ///< The best first, once sorted.

 private:
  [[nodiscard]] bool has_settled(std::span<const double> progress) const;

  const Graph& graph_;
  const Target& target_;
  bool is_long_ = is_long_pipeline(graph_, graph_.size());
  std::deque<Partitioner> partitioners_;
};

}  // namespace ricci
