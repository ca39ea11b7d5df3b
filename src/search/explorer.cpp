#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "search/graph_search.h"

namespace ricci {

struct Explorer::State {
  Graph graph;
  Target target;
  GraphSearch search{graph, target};
  std::vector<Schedule> starts;
  int rounds = 0;

  Partition& partition_of(const Schedule& schedule) {
    const Partition wanted = search.partitioner_for(schedule.rewrites).of(schedule);
    const auto known = std::ranges::find(search.partitions, wanted.kernels, &Partition::kernels);
    return known != search.partitions.end() ? *known : search.partitions.emplace_back(wanted);
  }

  /// The model's own pick comes first, so that tuning never does worse, and at once, so that compiling can begin.
  Schedule begin() {
    Schedule chosen = search.choose();
    for (const Schedule& start : starts) {
      const Partition& partition = partition_of(start);
      for (size_t at = 0; at < start.kernels.size(); ++at) partition.kernels[at]->consider(start.kernels[at]);
    }
    return chosen;
  }

  void widen() {
    search.survey(64, 1.5);
    for (const Partition& partition : search.partitions) {
      for (KernelSearch* kernel : partition.kernels) kernel->most_operations = 9000;
    }
  }

  /// The partitions that may yet win, each with its share of the effort. One that has not been timed gets more benefit
  /// of the doubt.
  std::vector<std::pair<Partition*, double>> contenders(double optimism) {
    search.sort();
    std::vector<std::pair<Partition*, double>> shares;
    double total = 0;
    for (Partition& partition : search.partitions) {
      const bool is_timed = std::ranges::all_of(
          partition.kernels, [](const KernelSearch* kernel) { return kernel->best()->measured.has_value(); });
      const double weight =
          std::pow(search.partitions.front().hope(optimism) / partition.hope(optimism), is_timed ? 7 : 3);
      if (weight < 0.08 || shares.size() == 4) continue;
      shares.emplace_back(&partition, weight);
      total += weight;
    }
    for (auto& [partition, share] : shares) share /= total;
    return shares;
  }
};

Explorer::Explorer(const Graph& graph, const Target& target, const std::vector<Schedule>& starts)
    : state_(new State{graph, target}) {
  state_->starts = starts;
}

Explorer::~Explorer() = default;

std::vector<Schedule> Explorer::propose(int count) {
  const int round = state_->rounds++;
  std::vector<Schedule> proposals;
  if (round == 0) proposals.push_back(state_->begin());
  if (round == 1) state_->widen();
  if (round > 0) state_->search.share_findings();
  for (const auto& [partition, share] : state_->contenders(round < 3 ? 0.5 : 0.1)) {
    const int wanted = static_cast<int>(std::ceil(share * count));
    for (int step = 0; step < 2 && round > 0; ++step) partition->deepen((round < 4 ? 3 : 1) * wanted, 5 * wanted);
    // Kernels are timed one by one, so each proposal tries something new for all of them.
    std::vector<Schedule> own;
    for (size_t at = 0; at < partition->kernels.size(); ++at) {
      const std::vector<KernelSchedule> fresh = partition->kernels[at]->propose(wanted);
      own.resize(std::max(own.size(), fresh.size()), partition->best());
      for (size_t number = 0; number < fresh.size(); ++number) own[number].kernels[at] = fresh[number];
    }
    const Schedule combined = partition->best();
    if (combined.kernels.size() > 1 && !std::ranges::contains(state_->starts, combined))
      own.insert(own.begin(), state_->starts.emplace_back(combined));
    std::ranges::copy_if(own, std::back_inserter(proposals),
                         [&](const Schedule& each) { return !std::ranges::contains(proposals, each); });
  }
  return proposals;
}

void Explorer::observe(const Schedule& schedule, const std::vector<double>& kernel_seconds) {
  const Partition& partition = state_->partition_of(schedule);
  const bool has_times = kernel_seconds.size() == schedule.kernels.size();
  for (size_t at = 0; at < schedule.kernels.size(); ++at)
    partition.kernels[at]->observe(schedule.kernels[at], has_times ? kernel_seconds[at] : INFINITY);
}

}  // namespace ricci
