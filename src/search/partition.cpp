#include "search/partition.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "graph/rewrite/stages.h"
#include "lower/build/build_kernel.h"
#include "lower/legality.h"

namespace ricci {
namespace {

constexpr std::array<size_t, 7> lengths_in_pipelines{1, 2, 3, 4, 6, 8, 12};
constexpr double scratch_handicap = 2;

double points_in(const Prepared& prepared, TensorId id) {
  return typical_product(prepared.graph, extents_of(prepared.facts[id].axes));
}

double operations_in(const Prepared& prepared, TensorId id) {
  const Stage& stage = *prepared.graph[id].stage;
  double each = stage.reducer != Reducer::none && !stage.body->is(Op::multiply) ? 1 : 0;
  visit(stage.body, [&](const Expr& expr) {
    if (expr->kind == ExprNode::Kind::apply) each += expr->op >= Op::acos && expr->op < Op::atan2 ? 5 : 1;
  });
  constexpr double tensor_core_gain = 16;
  if (prepared.facts[id].matrix) each = static_cast<double>(prepared.facts[id].matrix->products.size());
  return each * points_in(prepared, id) / (prepared.facts[id].matrix ? tensor_core_gain : 1);
}

/// Storing an element-wise stage pays only if it does some work, or aligns a factor, that would be repeated.
bool is_worth_storing(const Prepared& prepared, TensorId id) {
  const Graph& graph = prepared.graph;
  if (prepared.facts[id].in_place) return false;
  if (!is_elementwise(graph[id])) return true;
  double reads = 0;
  for (const TensorId consumer : prepared.facts[id].consumers) {
    reads += points_in(prepared, consumer) *
             static_cast<double>(std::ranges::count(reads_in(*graph[consumer].stage), id,
                                                    [](const Expr& read) { return read->tensor; }));
  }
  const bool realigns = is_16_bit_float(prepared.facts[id].stored);
  return (realigns || operations_in(prepared, id) > 0) && reads >= 1.5 * points_in(prepared, id);
}

bool is_reused(const Prepared& prepared, TensorId id) {
  const std::vector<TensorId>& consumers = prepared.facts[id].consumers;
  return consumers.size() != 1 || !is_elementwise(prepared.graph[consumers.front()]) ||
         points_in(prepared, consumers.front()) > typical_product(prepared.graph, prepared.graph[id].shape);
}

bool is_stencil(const Tensor& tensor) {
  const auto slides = [](const Expr& subscript) {
    return subscript->index.terms().size() + (subscript->index.offset() != 0 ? 1 : 0) > 1;
  };
  return tensor.stage && std::ranges::any_of(reads_in(*tensor.stage), [&](const Expr& read) {
           return std::ranges::any_of(read->subscripts(), slides);
         });
}

}  // namespace

bool is_long_pipeline(const Graph& graph, size_t stages) {
  constexpr size_t most_in_one_kernel = 32;
  return stages > most_in_one_kernel ||
         std::cmp_greater(std::ranges::count_if(graph.tensors, is_stencil), lengths_in_pipelines.back());
}

double Partition::seconds() const {
  double total = 0;
  for (const KernelSearch* kernel : kernels) total += kernel->best() != nullptr ? kernel->best()->seconds() : INFINITY;
  return total * handicap;
}

double Partition::bound() const {
  double total = 0;
  for (const KernelSearch* kernel : kernels) total += kernel->bound;
  return total;
}

double Partition::hope(double share) const {
  return seconds() * std::pow(std::clamp(bound() * handicap / seconds(), 0.3, 1.0), share);
}

Schedule Partition::best() const {
  Schedule schedule{rewrites};
  for (const KernelSearch* kernel : kernels) schedule.kernels.push_back(kernel->best()->schedule);
  return schedule;
}

void Partition::deepen(int samples, int neighbours) const {
  const double total = seconds() / handicap;
  parallel_for(kernels.size(), [&](size_t at) {
    KernelSearch& kernel = *kernels[at];
    const double share = kernel.best()->seconds() / total;
    const double gain = std::abs(kernel.best()->seconds() - kernel.bound) / total;
    if (share < 0.5 && gain < 0.004) return;
    const double portion = std::pow(share, 0.7);
    kernel.explore(static_cast<int>(portion * samples), static_cast<int>(std::ceil(portion * neighbours)));
  });
}

Partitioner::Partitioner(Prepared prepared, const Rewrites& rewrites, const Target& target)
    : prepared(std::move(prepared)), rewrites(rewrites), target_(target) {
  for (const Argument& argument : this->prepared.graph.arguments)
    argument_bytes_ += typical_product(this->prepared.graph, argument.shape) * bytes_of(argument.dtype);
  for (TensorId id = 0; id < this->prepared.graph.size(); ++id)
    operations_.push_back(this->prepared.graph[id].stage ? operations_in(this->prepared, id) : 0);
}

bool Partitioner::may_be_stored(TensorId id, Storing storing) const {
  const bool is_small = bytes_in(id) <= argument_bytes_;
  const bool is_minor = 16 * bytes_in(id) <= argument_bytes_;
  const bool is_wanted = rewrites.pieces || rewrites.repack;  // Those are made to store copies.
  switch (storing) {
    case Storing::small: return is_small;
    case Storing::small_and_reused: return is_small && is_reused(prepared, id);
    case Storing::small_and_reduced: return is_small && (is_minor || is_wanted || !is_elementwise(prepared.graph[id]));
    case Storing::any: return true;
  }
  std::unreachable();
}

void Partitioner::choose_nodes(Storing storing) {
  const Graph& graph = prepared.graph;
  std::vector<bool> is_node(graph.size(), true);
  nodes_.clear();
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (prepared.facts[id].is_present) continue;
    is_node[id] = prepared.facts[id].must_be_stored || (may_be_stored(id, storing) && is_worth_storing(prepared, id));
    if (is_node[id]) nodes_.push_back(id);
  }
  last_use_.assign(nodes_.size(), 0);
  for (size_t at = 0; at < nodes_.size(); ++at) {
    is_node[nodes_[at]] = false;
    for (const TensorId id : needed_by(prepared, std::span(&nodes_[at], 1), is_node)) {
      if (is_node[id] && std::ranges::binary_search(nodes_, id))
        last_use_[std::ranges::lower_bound(nodes_, id) - nodes_.begin()] = at;
    }
    is_node[nodes_[at]] = true;
  }
}

double Partitioner::bytes_in(TensorId id) const {
  return typical_product(prepared.graph, prepared.graph[id].shape) * bytes_of(prepared.facts[id].stored);
}

std::vector<bool> Partitioner::in_memory_before(size_t node) const {
  std::vector<bool> in_memory = prepared.present();
  for (const TensorId id : std::span(nodes_).first(node)) in_memory[id] = true;
  return in_memory;
}

/// Tensors that one kernel can write go together, with the one that has the most axes in the lead.
std::vector<std::vector<TensorId>> Partitioner::group(const std::vector<TensorId>& stored) const {
  const auto stage = [&](TensorId id) -> const Stage& { return *prepared.graph[id].stage; };
  const auto can_follow = [&](TensorId follower, TensorId leader) {
    const bool shares_an_axis =
        std::ranges::find_first_of(stage(follower).axes, stage(leader).axes) != stage(follower).axes.end();
    return !prepared.facts[follower].runs_alone && !prepared.facts[leader].runs_alone &&
           (shares_an_axis || follows_pointwise(stage(follower), stage(leader)));
  };
  std::vector<std::vector<TensorId>> groups;
  for (const TensorId id : stored) {
    if (groups.empty() || !(can_follow(id, groups.back().front()) || can_follow(groups.back().front(), id)))
      groups.emplace_back();
    std::vector<TensorId>& last = groups.back();
    const auto rank = [&](TensorId each) {
      return std::pair(stage(each).axes.size(), bytes_in(each) / bytes_of(prepared.facts[each].stored));
    };
    last.insert(!last.empty() && rank(id) > rank(last.front()) ? last.begin() : last.end(), id);
  }
  return groups;
}

Partitioner::Run Partitioner::make_run(size_t begin, size_t end, bool grouped) const {
  Run run{begin, end};
  std::vector<TensorId> stored;
  for (size_t at = begin; at < end; ++at) {
    if (!prepared.facts[nodes_[at]].must_be_stored && last_use_[at] < end) continue;
    stored.push_back(nodes_[at]);
    if (!grouped) run.groups.push_back({nodes_[at]});
    if (prepared.facts[nodes_[at]].argument < 0) run.scratch_bytes += bytes_in(nodes_[at]);
  }
  if (grouped) run.groups = group(stored);

  std::vector<bool> in_memory = in_memory_before(begin);
  for (const std::vector<TensorId>& written : run.groups) {
    run.seconds += bound_of(written, in_memory);
    for (const TensorId id : written) in_memory[id] = true;
  }
  return run;
}

double Partitioner::bound_of(const std::vector<TensorId>& written, const std::vector<bool>& in_memory) const {
  double bytes = 0;
  double operations = 0;
  for (const TensorId id : needed_by(prepared, written, in_memory)) {
    operations += in_memory[id] ? 0 : operations_[id];
    const auto reads = [&](TensorId consumer) {
      return points_in(prepared, consumer) * bytes_of(prepared.facts[id].stored);
    };
    if (in_memory[id])
      bytes += std::min(bytes_in(id), reads(std::ranges::max(prepared.facts[id].consumers, {}, reads)));
  }
  for (const TensorId id : written) bytes += bytes_in(id);
  return least_seconds(bytes, operations, target_);
}

KernelSearch& Partitioner::kernel_for(const std::vector<TensorId>& written, const std::vector<bool>& in_memory) {
  std::vector<TensorId> key = written;
  for (const TensorId id : needed_by(prepared, written, in_memory)) {
    if (in_memory[id]) key.push_back(~id);
  }
  if (const auto known = kernels_.find(key); known != kernels_.end()) return known->second;
  return kernels_.try_emplace(key, KernelSpace(prepared, written, in_memory, target_), bound_of(written, in_memory))
      .first->second;
}

Partition Partitioner::assemble(std::span<Run* const> path) {
  Partition partition{rewrites};
  for (const Run* run : path) {
    std::vector<bool> in_memory = in_memory_before(run->begin);
    for (const std::vector<TensorId>& written : run->groups) {
      partition.kernels.push_back(&kernel_for(written, in_memory));
      for (const TensorId id : written) in_memory[id] = true;
    }
  }
  double scratch_bytes = 0;
  for (size_t at = 0; at < path.size(); ++at)
    scratch_bytes = std::max(scratch_bytes, path[at]->scratch_bytes + (at > 0 ? path[at - 1]->scratch_bytes : 0));
  if (scratch_bytes > argument_bytes_) partition.handicap = scratch_handicap;
  return partition;
}

double Partitioner::cost_of(const Run& run) const {
  return run.seconds * (run.scratch_bytes > argument_bytes_ ? scratch_handicap : 1);
}

std::vector<Partitioner::Run*> Partitioner::shortest_path() {
  std::vector<std::pair<double, Run*>> best(nodes_.size() + 1, {INFINITY, nullptr});
  best[0].first = 0;
  for (Run& run : runs_) {
    const double seconds = best[run.begin].first + cost_of(run);
    if (seconds < best[run.end].first) best[run.end] = {seconds, &run};
  }
  std::vector<Run*> path;
  for (size_t end = nodes_.size(); best[end].second != nullptr; end = path.back()->begin)
    path.push_back(best[end].second);
  std::ranges::reverse(path);
  return path;
}

std::vector<Partition> Partitioner::search(int effort, double to_beat) {
  std::vector<Partition> found;
  std::set<std::vector<TensorId>> tried;
  for (const Storing storing : {Storing::small, Storing::small_and_reused, Storing::small_and_reduced, Storing::any}) {
    if (storing == Storing::small_and_reduced && is_long_pipeline(prepared.graph, nodes_.size())) continue;
    choose_nodes(storing);
    if (nodes_.empty()) return {Partition{rewrites}};
    if (tried.insert(nodes_).second) search_runs(effort, to_beat, found);
  }
  share_findings();
  return found;
}

void Partitioner::list_runs() {
  const bool is_long = is_long_pipeline(prepared.graph, nodes_.size());
  // A long pipeline has a fixed number of runs for each stage, and the longer ones start at fewer places.
  const auto is_listed = [&](size_t begin, size_t length) {
    return !is_long || (std::ranges::contains(lengths_in_pipelines, length) && begin % ((length + 1) / 2) == 0);
  };
  runs_.clear();
  for (size_t begin = 0; begin < nodes_.size(); ++begin) {
    for (size_t end = begin + 1; end <= nodes_.size(); ++end) {
      if (!is_listed(begin, end - begin)) continue;
      runs_.push_back(make_run(begin, end, true));
      if (Run apart = make_run(begin, end, false); apart.groups != runs_.back().groups)
        runs_.push_back(std::move(apart));
    }
  }
}

void Partitioner::search_runs(int effort, double& to_beat, std::vector<Partition>& found) {
  list_runs();
  const bool is_long = is_long_pipeline(prepared.graph, nodes_.size());
  const auto searched = [&] { return static_cast<size_t>(std::ranges::count(runs_, true, &Run::is_searched)); };
  const auto try_out = [&](const std::vector<Run*>& path, double slack) {
    double bound = 0;
    for (const Run* run : path) bound += cost_of(*run);
    if (path.empty() || bound > slack * to_beat || std::ranges::all_of(path, &Run::is_searched)) return false;
    search_path(path, effort);
    found.push_back(assemble(path));
    to_beat = std::min(to_beat, 0.8 * found.back().seconds());
    return true;
  };
  // Bounds cannot see what parts and aligned copies gain, so the paths that those are made for get a try regardless.
  if (rewrites.pieces || rewrites.repack) try_out(prepared_path(), 1.5);
  if (rewrites.split > 1) try_out(path_of_single_stages(), 1.5);
  for (bool is_first = true; searched() < 4 + nodes_.size() / (is_long ? 8 : 2); is_first = false) {
    if (!try_out(sketched_path(to_beat), 1)) return;
    if (is_first && !is_long && found.back().seconds() > 5 * found.back().bound())
      try_out(path_of_single_stages(), 0.5);
  }
}

/// The shortest path, once its runs have been sketched.
std::vector<Partitioner::Run*> Partitioner::sketched_path(double to_beat) {
  for (size_t turn = 0;; ++turn) {
    std::vector<Run*> path = shortest_path();
    double bound = 0;
    for (const Run* run : path) bound += cost_of(*run);
    if (bound > to_beat || turn == 8 + nodes_.size() || std::ranges::all_of(path, &Run::is_sketched)) return path;
    sketch_runs(path);
  }
}

std::vector<Partitioner::Run*> Partitioner::path_of_single_stages() {
  std::vector<Run*> path;
  for (Run& run : runs_) {
    if (run.end == run.begin + 1) path.push_back(&run);
  }
  return path;
}

/// A kernel for the copy or the pieces of each input, and then one for the rest.
std::vector<Partitioner::Run*> Partitioner::prepared_path() {
  std::vector<Run*> path;
  const auto source = [&](size_t node) { return prepared.facts[nodes_[node]].producers; };
  const auto prepares = [&](size_t node) {
    const Facts& facts = prepared.facts[nodes_[node]];
    return !facts.must_be_stored && is_elementwise(prepared.graph[nodes_[node]]) && source(node).size() == 1 &&
           prepared.facts[source(node).front()].is_present;
  };
  for (size_t begin = 0; begin < nodes_.size(); begin = path.back()->end) {
    size_t end = prepares(begin) ? begin + 1 : nodes_.size();
    while (end < nodes_.size() && prepares(end) && source(end) == source(begin)) ++end;
    const auto run =
        std::ranges::find_if(runs_, [&](const Run& each) { return each.begin == begin && each.end == end; });
    if (run == runs_.end()) return {};
    path.push_back(&*run);
  }
  return path;
}

void Partitioner::sketch_runs(std::vector<Run*> runs) {
  constexpr double benefit_of_the_doubt = 0.8;
  std::erase_if(runs, [](Run* run) { return std::exchange(run->is_sketched, true); });
  const std::vector<KernelSearch*> kernels = assemble(runs).kernels;
  parallel_for(kernels.size(), [&](size_t at) { kernels[at]->survey(); });
  for (Run* run : runs) {
    double seconds = 0;
    for (KernelSearch* kernel : assemble(std::array{run}).kernels) seconds += kernel->survey();
    // Scouts that find nothing may have been unlucky.
    run->seconds = std::isfinite(seconds) ? std::max(run->seconds, benefit_of_the_doubt * seconds) : 4 * run->seconds;
  }
}

void Partitioner::search_path(std::vector<Run*> path, int effort) {
  std::erase_if(path, [](Run* run) { return std::exchange(run->is_searched, true); });
  const std::vector<KernelSearch*> kernels = assemble(path).kernels;
  parallel_for(kernels.size(), [&](size_t at) {
    KernelSearch& kernel = *kernels[at];
    if (kernel.best() != nullptr) return;
    for (int round = 0; round < 3 && kernel.best() == nullptr; ++round) kernel.explore(effort / 2, 0);
    if (kernel.best() != nullptr) kernel.explore(0, effort / 3);
  });
  for (Run* run : path) {
    const Partition part = assemble(std::array{run});
    run->seconds = part.seconds() / part.handicap;
    run->is_sketched = true;
  }
}

Census Partitioner::census() const {
  Census census;
  for (const auto& [key, kernel] : kernels_) census += kernel.census;
  return census;
}

void Partitioner::share_findings() {
  // It takes time that grows with the square of the kernels.
  if (is_long_pipeline(prepared.graph, nodes_.size())) return;
  std::vector<std::pair<KernelSearch*, std::vector<KernelSchedule>>> all_offers;
  for (auto& [key, whole] : kernels_) {
    if (whole.census.weighed + whole.census.illegal == 0) continue;
    std::vector<KernelSchedule>& offers = all_offers.emplace_back(&whole, 0).second;
    for (const auto& [other_key, part] : kernels_) {
      const auto is_done_by_whole = [&, &whole = whole](TensorId id) {
        return std::ranges::binary_search(whole.space.needed, id) && !whole.space.in_memory[id];
      };
      if (&part == &whole || part.best() == nullptr || !std::ranges::all_of(part.space.written, is_done_by_whole))
        continue;
      Dice dice(offers.size());
      for (int draw = 0; draw < 4; ++draw)
        offers.push_back(adapt(whole.space, part.space, part.best()->schedule, dice));
    }
  }
  parallel_for(all_offers.size(),
               [&](size_t at) { all_offers[at].first->weigh_all(std::move(all_offers[at].second)); });
}

Partition Partitioner::plain() {
  choose_nodes(Storing::any);
  std::deque<Run> runs;
  std::vector<Run*> path;
  for (size_t at = 0; at < nodes_.size(); ++at) path.push_back(&runs.emplace_back(make_run(at, at + 1, false)));
  return assemble(path);
}

Partition Partitioner::random(Dice& dice) {
  choose_nodes(dice.chance(0.7) ? Storing::any : Storing::small);
  std::deque<Run> runs;
  std::vector<Run*> path;
  const double cuts = dice.pick({0, 1, 2}) / 4.0;
  for (size_t begin = 0, end = 1; end <= nodes_.size(); ++end) {
    if (end == nodes_.size() || dice.chance(cuts))
      path.push_back(&runs.emplace_back(make_run(std::exchange(begin, end), end, dice.chance(0.7))));
  }
  return assemble(path);
}

Partition Partitioner::of(const Schedule& schedule) {
  Partition partition{rewrites};
  std::vector<bool> in_memory = prepared.present();
  for (const KernelSchedule& kernel : schedule.kernels) {
    const std::vector<TensorId> written = written_by(prepared, kernel);
    partition.kernels.push_back(&kernel_for(written, in_memory));
    for (const TensorId id : written) in_memory[id] = true;
  }
  return partition;
}

}  // namespace ricci
