#include "search/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "graph/rewrite/rewrite.h"
#include "graph/rewrite/stages.h"
#include "lower/legality.h"
#include "ricci/error.h"
#include "search/partition.h"

namespace ricci {
namespace {

constexpr Rewrites usual_rewrites{.flatten = true, .factor = true, .separate = true};
constexpr size_t no_limit = 1'000'000;

/// One thread for each point, with threads or lanes along the axis that the result is contiguous in.
KernelSchedule plain_kernel(const KernelSpace& space) {
  KernelSchedule schedule = space.bare();
  const std::vector<AxisUse> axes = space.axes_of(schedule.leader, schedule);
  std::int64_t lanes = space.target.is_gpu() ? 256 : space.target.lanes;
  for (const bool outputs : {true, false}) {
    for (auto axis = axes.rbegin(); axis != axes.rend() && lanes > 1; ++axis) {
      if (axis->is_output != outputs || (axis->collides && schedule.exclusive) ||
          (!outputs && space.prepared.graph[space.written.front()].stage->scatter))
        continue;
      const auto taken = static_cast<int>(std::min<std::int64_t>(lanes, std::bit_ceil<std::uint64_t>(axis->extent)));
      schedule.leader.splits.insert(schedule.leader.splits.begin(), Split{axis->name})->operator[](Level::lane) = taken;
      lanes = space.target.is_gpu() ? lanes / taken : 1;
    }
  }
  return schedule;
}

/// Cutting a float into pieces pays only in a large product, where each factor is used many times over.
bool may_gain_from_pieces(const Graph& graph, const Tensor& tensor) {
  constexpr double least_reuse = 64;
  constexpr double least_points = 1e8;
  if (!tensor.stage || tensor.dtype != DType::float32 || tensor.stage->reducer != Reducer::sum ||
      !tensor.stage->body->is(Op::multiply))
    return false;
  const double points = typical_product(graph, extents_of(all_axes(*tensor.stage)));
  const auto is_reused = [&](const Expr& factor) {
    return factor->is_read() && points >= least_reuse * typical_product(graph, graph[factor->tensor].shape);
  };
  return points >= least_points && points >= least_reuse * typical_product(graph, tensor.shape) &&
         std::ranges::all_of(tensor.stage->body->operands, is_reused);
}

/// The searches of one graph, under each set of rewrites that makes a difference to it.
class Search {
 public:
  Search(const Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  Partitioner& partitioner_for(const Rewrites& rewrites) {
    const auto known = std::ranges::find(partitioners_, rewrites, &Partitioner::rewrites);
    return known != partitioners_.end() ? *known
                                        : partitioners_.emplace_back(prepare(graph_, rewrites), rewrites, target_);
  }

  /// Finds the partitions worth a closer look, the best first.
  void survey(int effort, double slack) {
    const auto try_out = [&](std::span<const Rewrites> list) {
      const double to_beat = partitions.empty() ? INFINITY : slack * partitions.front().seconds();
      std::vector<Partitioner*> partitioners;
      for (const Rewrites& rewrites : list) partitioners.push_back(&partitioner_for(rewrites));
      std::vector<std::vector<Partition>> found(list.size());
      parallel_for(list.size(), [&](size_t at) { found[at] = partitioners[at]->search(effort, to_beat); });
      for (const std::vector<Partition>& some : found) partitions.insert(partitions.end(), some.begin(), some.end());
      sort();
    };
    try_out({&usual_rewrites, 1});
    try_out(variants());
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

  Schedule choose() {
    // A kernel of a few microseconds has little to gain from a long search.
    double work = 0;
    for (const Tensor& tensor : graph_.tensors)
      work += tensor.stage ? typical_product(graph_, extents_of(all_axes(*tensor.stage))) : 0;
    int effort = target_.is_gpu() ? 64 : 112;  // A CPU's sketches tell less.
    if (work < 1e6) effort = work < 1e4 ? 8 : 32;
    survey(graph_.size() > 32 ? effort / 4 : effort * 3 / 4, 1);
    if (partitions.empty()) return plain_schedule(graph_, target_);
    std::vector<double> progress;
    for (int round = 0; !has_settled(progress); ++round) {
      const auto hope = [&](const Partition& partition) { return partition.hope(std::max(0.0, 1 - round / 4.0)); };
      if (round == 3) share_findings();
      const int samples = round < 2 ? effort / 2 : 0;
      deepen(*std::ranges::min_element(partitions, {}, hope), samples, effort - samples);
      sort();
      progress.push_back(partitions.front().seconds());
    }
    return partitions.front().best();
  }

  /// Compiles the choice, and chooses again while that brings bad news.
  Schedule confirm(const Inspector& inspect) {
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

  /// Gives each of a partition's kernels a share of so many schedules, by its share of the time.
  /// One that could gain next to nothing is frozen.
  static void deepen(const Partition& partition, int samples, int neighbours) {
    const double total = partition.seconds() / partition.handicap;
    parallel_for(partition.kernels.size(), [&](size_t at) {
      KernelSearch& kernel = *partition.kernels[at];
      const double share = kernel.best()->seconds() / total;
      const double gain = std::abs(kernel.best()->seconds() - kernel.bound) / total;
      if (share < 0.5 && gain < 0.004) return;
      const double portion = std::pow(share, 0.7);
      kernel.explore(static_cast<int>(portion * samples), static_cast<int>(std::ceil(portion * neighbours)));
    });
  }

  [[nodiscard]] Census census() const {
    Census census;
    for (const Partitioner& partitioner : partitioners_) census += partitioner.census();
    return census;
  }

  void share_findings() { std::ranges::for_each(partitioners_, &Partitioner::share_findings); }

  void sort() {
    std::vector<Partition> distinct;
    for (Partition& partition : partitions) {
      if (std::isfinite(partition.seconds()) &&
          std::ranges::count(distinct, partition.kernels, &Partition::kernels) == 0)
        distinct.push_back(std::move(partition));
    }
    std::ranges::stable_sort(distinct, {}, &Partition::seconds);
    partitions = std::move(distinct);
  }

  std::vector<Partition> partitions;

 private:
  /// A search goes on while it gains, and longer where there is much to gain.
  [[nodiscard]] bool has_settled(std::span<const double> progress) const {
    const size_t most_rounds = target_.is_gpu() && graph_.size() <= 32 ? 16 : 6;
    const bool is_far = partitions.front().seconds() - 1.2 * partitions.front().bound() > 5e-6;
    const size_t patience = is_far ? 4 : 2;
    return progress.size() == most_rounds ||
           (progress.size() > patience + 1 && progress.back() > 0.99 * progress[progress.size() - 1 - patience]);
  }

  /// The factor by which the best schedule looks slower once it is compiled.
  static double surprise_in(const Partition& partition, const Inspector& inspect) {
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

  std::vector<Rewrites> variants() {
    std::vector<Rewrites> list;
    const Graph& usual = partitioner_for(usual_rewrites).prepared.graph;
    // A reduction is cut if its outputs, with a few threads each, would leave the machine idle.
    const double threads = target_.cores * (target_.is_gpu() ? 1024.0 : 4.0 * target_.lanes);
    double parts = 1;
    for (const Tensor& tensor : usual.tensors) {
      if (!tensor.stage || tensor.stage->reduce_axes.empty()) continue;
      const double terms = typical_product(usual, extents_of(tensor.stage->reduce_axes));
      parts = std::max(parts, std::min({threads / std::max(typical_product(usual, tensor.shape), 1.0), terms / 512,
                                        target_.is_gpu() ? 8.0 * target_.cores : threads / 16}));
    }
    for (const double wanted : {parts, parts / 4}) {
      if (wanted >= 4)
        list.emplace_back(usual_rewrites).split = static_cast<int>(std::bit_floor(static_cast<unsigned>(wanted)));
    }
    Rewrites in_pieces = usual_rewrites;
    in_pieces.pieces = true;
    if (target_.sm >= 80 && target_.sm % 10 == 0 &&
        std::ranges::any_of(usual.tensors, [&](const Tensor& tensor) { return may_gain_from_pieces(usual, tensor); }))
      list.push_back(in_pieces);
    Rewrites repacked = usual_rewrites;
    repacked.repack = true;
    if (target_.sm >= 80 && std::ranges::any_of(usual.arguments, has_misaligned_rows) &&
        partitioner_for(repacked).prepared.graph.size() > usual.size())
      list.push_back(repacked);
    return list;
  }

  const Graph& graph_;
  const Target& target_;
  std::deque<Partitioner> partitioners_;
};

}  // namespace

Schedule plain_schedule(const Graph& graph, const Target& target) {
  Partitioner partitioner(prepare(graph, {}), {}, target);
  Schedule schedule;
  for (const KernelSearch* kernel : partitioner.plain().kernels)
    schedule.kernels.push_back(plain_kernel(kernel->space));
  return schedule;
}

Schedule choose_schedule(const Graph& graph, const Target& target, const Inspector& inspect) {
  Search search(graph, target);
  Schedule chosen = search.choose();
  return inspect && !search.partitions.empty() ? search.confirm(inspect) : chosen;
}

std::string describe_search(const Graph& graph, const Target& target) {
  Search search(graph, target);
  search.choose();
  return to_string(search.census());
}

Schedule complete_schedule(const Graph& graph, const Schedule& partial, const Target& target) {
  Partitioner partitioner(prepare(graph, partial.rewrites), partial.rewrites, target);
  const Partition partition = partitioner.of(partial);
  for (size_t at = 0; at < partial.kernels.size(); ++at) {
    KernelSearch& kernel = *partition.kernels[at];
    KernelSchedule named = partial.kernels[at];
    named.mma = named.wgmma = named.tma = false;  // These need splits that may be left open.
    check_legal(partitioner.prepared, named, kernel.space.in_memory, target);
    kernel.space.pins = partial.kernels[at];
    for (int round = 0; round < 10; ++round) kernel.explore(round < 4 ? 128 : 0, 64);
    if (kernel.best() == nullptr)
      return {partial.rewrites, partial.kernels};  // Lowering will say what is wrong with it.
  }
  return partition.best();
}

Schedule random_schedule(const Graph& graph, const Target& target, std::mt19937_64& random) {
  Dice dice(random());
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Rewrites rewrites{dice.chance(0.7), dice.chance(0.7), dice.chance(0.7),
                            dice.chance(0.3), dice.chance(0.3), dice.pick({1, 1, 2, 3})};
    Partitioner partitioner(prepare(graph, rewrites), rewrites, target);
    const Partition partition = partitioner.random(dice);
    Schedule schedule{rewrites};
    for (KernelSearch* kernel : partition.kernels) {
      std::optional<KernelSchedule> legal;
      for (int tries = 0, changes = dice.pick({0, 1, 3, 8}); tries < 30 && (!legal || changes-- > 0); ++tries) {
        KernelSchedule tried = legal ? mutate(kernel->space, *legal, dice) : sample(kernel->space, dice);
        if (kernel->consider(tried)) legal = std::move(tried);
      }
      if (legal) schedule.kernels.push_back(*legal);
    }
    if (schedule.kernels.size() == partition.kernels.size()) return schedule;
  }
  return plain_schedule(graph, target);
}

struct Explorer::State {
  Graph graph;
  Target target;
  Search search{graph, target};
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
    for (int step = 0; step < 2 && round > 0; ++step)
      Search::deepen(*partition, (round < 4 ? 3 : 1) * wanted, 5 * wanted);
    // Kernels are timed one by one, so each proposal tries something new for all of them.
    std::vector<Schedule> own;
    for (size_t at = 0; at < partition->kernels.size(); ++at) {
      const std::vector<KernelSchedule> fresh = partition->kernels[at]->propose(wanted);
      own.resize(std::max(own.size(), fresh.size()), partition->best());
      for (size_t number = 0; number < fresh.size(); ++number) own[number].kernels[at] = fresh[number];
    }
    const Schedule combined = partition->best();
    if (combined.kernels.size() > 1 && std::ranges::count(state_->starts, combined) == 0)
      own.insert(own.begin(), state_->starts.emplace_back(combined));
    std::ranges::copy_if(own, std::back_inserter(proposals),
                         [&](const Schedule& each) { return std::ranges::count(proposals, each) == 0; });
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
