#include "search/graph_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "graph/rewrite/stages.h"
#include "ricci/error.h"
#include "search/variants.h"

namespace ricci {
namespace {

constexpr size_t no_limit = 1'000'000;

/// The factor by which the best schedule looks slower once it is compiled.
double surprise_in(const Partition& partition, const Inspector& inspect) {
  constexpr Compiled hopeless{255, 1 << 20};
  std::vector<Compiled> reports(partition.kernels.size(), hopeless);
  double factor = 0;
  try {
    reports = inspect(partition.best());
  } catch (const Error&) {
    factor = HUGE_VAL;
  }
  if (reports.size() != partition.kernels.size()) return 1;  // Some kernel has nothing to do.
  const double total = partition.seconds() / partition.handicap;
  for (size_t at = 0; at < reports.size(); ++at) {
    KernelSearch& kernel = *partition.kernels[at];
    const double share = kernel.best()->seconds() / total;
    factor += share * kernel.note_registers(reports[at].registers, reports[at].spilled_bytes);
  }
  return reports.empty() ? 1 : factor;
}

}  // namespace

Partitioner& GraphSearch::partitioner_for(const Rewrites& rewrites) {
  const auto known = std::ranges::find(partitioners_, rewrites, &Partitioner::rewrites);
  return known != partitioners_.end() ? *known
                                      : partitioners_.emplace_back(prepare(graph_, rewrites), rewrites, target_);
}

void GraphSearch::survey(int effort, double slack) {
  const auto try_out = [&](std::span<const Rewrites> list) {
    const double to_beat = partitions.empty() ? INFINITY : slack * partitions.front().seconds();
    std::vector<Partitioner*> partitioners;
    for (const Rewrites& rewrites : list) partitioners.push_back(&partitioner_for(rewrites));
    std::vector<std::vector<Partition>> found(list.size());
    parallel_for(list.size(), [&](size_t at) { found[at] = partitioners[at]->search(effort, to_beat); });
    for (const std::vector<Partition>& some : found) partitions.append_range(some);
    sort();
  };
  try_out({&usual_rewrites, 1});
  try_out(promising_rewrites(graph_, partitioner_for(usual_rewrites).prepared.graph, target_));
  Partition plain = partitioner_for(usual_rewrites).plain();
  if (!partitions.empty() && plain.kernels.size() > 1 &&
      std::ranges::any_of(plain.kernels, [](const KernelSearch* kernel) { return kernel->best() == nullptr; }))
    return;
  for (KernelSearch* kernel : plain.kernels) {
    const size_t limit = std::exchange(kernel->most_operations, no_limit);
    kernel->consider(plain_kernel(kernel->space));
    kernel->most_operations = limit;
  }
  partitions.push_back(std::move(plain));
  sort();
}

Schedule GraphSearch::choose() {
  // A kernel of a few microseconds has little to gain from a long search.
  double work = 0;
  for (const Tensor& tensor : graph_.tensors)
    work += tensor.stage ? typical_product(graph_, extents_of(all_axes(*tensor.stage))) : 0;
  int effort = target_.is_gpu() ? 64 : 88;  // A CPU's sketches tell less.
  if (work < 1e6) effort = work < 1e4 ? 8 : 32;
  survey(is_long_ ? effort / 4 : effort * 3 / 4, 1);
  if (partitions.empty()) return plain_schedule(graph_, target_);
  std::vector<double> progress;
  for (int round = 0; !has_settled(progress); ++round) {
    const auto hope = [&](const Partition& partition) { return partition.hope(std::max(0.0, 1 - round / 4.0)); };
    if (round == 3) share_findings();
    const int samples = round < 2 ? effort / 2 : 0;
    std::ranges::min_element(partitions, {}, hope)->deepen(samples, effort - samples);
    sort();
    progress.push_back(partitions.front().seconds());
  }
  return partitions.front().best();
}

/// A search goes on while it gains, and longer where there is much to gain.
bool GraphSearch::has_settled(std::span<const double> progress) const {
  const size_t most_rounds = target_.is_gpu() && !is_long_ ? 16 : 6;
  const bool is_far = partitions.front().seconds() - 1.2 * partitions.front().bound() > 5e-6;
  const size_t patience = is_far ? 4 : 2;
  return progress.size() == most_rounds ||
         (progress.size() > patience + 1 && progress.back() > 0.99 * progress[progress.size() - 1 - patience]);
}

Schedule GraphSearch::confirm(const Inspector& inspect) {
  constexpr int most_compiles = 3;
  std::pair best{HUGE_VAL, partitions.front().best()};
  for (int compiles = 0; compiles < most_compiles; ++compiles) {
    const Partition& partition = partitions.front();
    const Schedule schedule = partition.best();
    const double expected = partition.seconds();
    const double seconds = expected * surprise_in(partition, inspect);
    if (seconds < best.first) best = {seconds, schedule};
    sort();
    if (best.first < 1.03 * partitions.front().seconds()) break;
  }
  return best.second;
}

Census GraphSearch::census() const {
  Census census;
  for (const Partitioner& partitioner : partitioners_) census += partitioner.census();
  return census;
}

void GraphSearch::share_findings() { std::ranges::for_each(partitioners_, &Partitioner::share_findings); }

void GraphSearch::sort() {
  std::vector<Partition> distinct;
  for (Partition& partition : partitions) {
    if (std::isfinite(partition.seconds()) && !std::ranges::contains(distinct, partition.kernels, &Partition::kernels))
      distinct.push_back(std::move(partition));
  }
  std::ranges::stable_sort(distinct, {}, &Partition::seconds);
  partitions = std::move(distinct);
}

}  // namespace ricci
