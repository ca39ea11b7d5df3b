#include "search/space/space.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "lower/build/build_kernel.h"
#include "lower/legality.h"
#include "search/space/pins.h"

namespace ricci {
namespace {

/// Drops the parts of a tile that lie wholly past `reach`.
void trim(Split& split, std::int64_t reach, bool has_warp_groups) {
  for (const Level level : {Level::cluster, Level::serial, Level::registers, Level::warp}) {
    if (has_warp_groups && level == Level::warp && split[Level::lane] == 8) continue;
    split[level] = static_cast<int>(std::min<std::int64_t>(split[level], ceil_div(reach, split.tile() / split[level])));
  }
}

}  // namespace

std::optional<size_t> Dice::weighted(std::span<const double> weights) {
  double rest = uniform() * std::ranges::fold_left(weights, 0.0, std::plus());
  for (size_t at = 0; at < weights.size(); ++at) {
    rest -= weights[at];
    if (rest < 0) return at;
  }
  return std::nullopt;
}

Split& split_in(Nest& nest, const std::string& axis) {
  const auto found = std::ranges::find(nest.splits, axis, &Split::axis);
  return found != nest.splits.end() ? *found : nest.splits.emplace_back(Split{axis});
}

KernelSpace::KernelSpace(const Prepared& prepared, std::vector<TensorId> written, std::vector<bool> in_memory,
                         const Target& target)
    : prepared(prepared),
      target(target),
      written(std::move(written)),
      in_memory(std::move(in_memory)),
      needed(needed_by(prepared, this->written, this->in_memory)) {
  const Graph& graph = prepared.graph;
  std::map<TensorId, Stageable> candidates;
  for (const TensorId reader : needed) {
    if (this->in_memory[reader]) continue;
    const Facts& facts = prepared.facts[reader];
    has_dependent_sum = has_dependent_sum || (facts.runs_beside() >= 0 && !this->in_memory[facts.runs_beside()]);
    has_mask = has_mask || !facts.live.empty();
    if (facts.matrix && target.sm >= 80) products.push_back(reader);
    std::vector<Read>& reads = reads_[reader];
    for (const Expr& read : reads_in(*graph[reader].stage)) {
      reads.push_back(describe(read->tensor, read->subscripts()));
      if (prepared.facts[read->tensor].in_place || (graph[read->tensor].shape.empty() && this->in_memory[read->tensor]))
        continue;
      Stageable& candidate = candidates.try_emplace(read->tensor, Stageable{read->tensor}).first->second;
      candidate.reuse += typical_product(graph, extents_of(facts.axes)) /
                         std::max(typical_product(graph, graph[read->tensor].shape), 1.0);
      candidate.reads += typical_product(graph, extents_of(facts.axes));
      candidate.dims = reads.back().axes;
      for (const auto& axes : reads.back().axes) candidate.axes.insert_range(axes);
    }
  }
  for (const TensorId id : needed) {
    const auto shifts = [&](TensorId consumer) {
      return prepared.facts[consumer].shifted &&
             std::ranges::contains(prepared.facts[id].producers, prepared.facts[consumer].shifted->top);
    };
    if (std::ranges::all_of(prepared.facts[id].consumers, shifts)) bypassed_.insert(graph[id].name);
  }
  for (auto& [id, candidate] : candidates) stageable.push_back(std::move(candidate));
}

KernelSpace::Read KernelSpace::describe(TensorId tensor, std::span<const Expr> subscripts) const {
  Read read{.tensor = tensor, .axes = std::vector<std::set<std::string>>(subscripts.size()), .slides = false};
  for (size_t dim = 0; dim < subscripts.size(); ++dim) {
    visit(subscripts[dim], [&](const Expr& part) {
      for_each_leaf(part->index, [&](const Atom& leaf) {
        if (leaf.kind == Atom::Kind::variable) read.axes[dim].insert(leaf.name);
      });
    });
    const Index& index = subscripts[dim]->index;
    read.slides = read.slides || index.terms().size() > 1 || (index.offset() != 0 && !index.constant());
    if (prepared.facts[tensor].strides[dim] != 1 || prepared.graph[tensor].shape[dim] == 1) continue;
    std::int64_t longest = 0;
    for (const auto& [coefficient, atom] : index.terms()) {
      if (std::abs(coefficient) <= 2 && atom->kind == Atom::Kind::variable && atom->bounds.high >= longest)
        std::tie(read.contiguous, longest) = std::tie(atom->name, atom->bounds.high);
    }
  }
  return read;
}

std::vector<TensorId> KernelSpace::inlined_in(const Nest& nest, const KernelSchedule& schedule) const {
  const Graph& graph = prepared.graph;
  const TensorId root = prepared.find(nest.tensor);
  std::vector<TensorId> roots{root};
  for (const TensorId id : &nest == &schedule.leader ? written : std::vector<TensorId>()) {
    if (follows_pointwise(*graph[id].stage, *graph[root].stage)) roots.push_back(id);
  }
  std::vector<bool> elsewhere = in_memory;
  for (const Staging& staging : schedule.staged) {
    if (&staging.nest != &nest) elsewhere[prepared.find(staging.nest.tensor)] = true;
  }
  std::vector<TensorId> inlined = needed_by(prepared, roots, elsewhere);
  std::erase_if(inlined, [&](TensorId id) { return elsewhere[id]; });
  return inlined;
}

void KernelSpace::note_read(const Read& read, std::vector<AxisUse>& axes) const {
  const int bytes = bytes_of(prepared.facts[read.tensor].stored);
  for (AxisUse& axis : axes) {
    const bool is_used = std::ranges::any_of(read.axes, [&](const auto& names) { return names.contains(axis.name); });
    axis.reuse += is_used ? 0 : 1;
    axis.slides = axis.slides || (is_used && read.slides);
    if (axis.name != read.contiguous) continue;
    axis.vector = std::max(axis.vector, 16 / bytes);
    if (in_memory[read.tensor] || std::ranges::contains(written, read.tensor))
      axis.streamed += bytes * typical_product(prepared.graph, prepared.graph[read.tensor].shape);
  }
}

std::vector<AxisUse> KernelSpace::axes_of(const Nest& nest, const KernelSchedule& schedule) const {
  const Graph& graph = prepared.graph;
  const TensorId root = prepared.find(nest.tensor);
  std::vector<AxisUse> axes;
  if (in_memory[root]) return axes;
  const auto use_of = [&](const Index& axis) -> AxisUse& {
    auto found = std::ranges::find(axes, axis.name(), &AxisUse::name);
    if (found == axes.end()) found = axes.insert(found, {.name = axis.name()});
    found->extent = std::max(found->extent, typical(graph, axis.extent()));
    found->is_fixed = found->is_fixed && axis.extent().constant();
    return *found;
  };
  const Stage& stage = *graph[root].stage;
  for (const Index& axis : stage.axes) {
    use_of(axis).is_output = true;
    use_of(axis).collides = may_collide(stage, axis);
  }
  const std::vector<TensorId> inlined = inlined_in(nest, schedule);
  for (const TensorId id : inlined) {
    for (const Index& axis : graph[id].stage->reduce_axes) use_of(axis).is_reduced = true;
  }
  double reads = 0;
  for (const TensorId id : inlined) {
    for (const Read& read : reads_.at(id)) note_read(read, axes);
    reads += static_cast<double>(reads_.at(id).size());
  }
  for (AxisUse& axis : axes) axis.reuse /= std::max(reads, 1.0);

  std::vector<AxisUse> with_store = axes;
  const Expr store = Expr::read(root, graph[root].dtype, stage.axes);
  note_read(describe(root, stage.scatter ? stage.scatter->subscripts : store->operands), with_store);
  for (size_t at = 0; at < axes.size(); ++at)
    std::tie(axes[at].streamed, axes[at].vector) = std::tie(with_store[at].streamed, with_store[at].vector);
  std::erase_if(axes, [](const AxisUse& axis) { return axis.extent <= 1 && axis.is_fixed; });
  return axes;
}

bool KernelSpace::is_minor(TensorId id) const {
  const auto tensor = std::ranges::find(stageable, id, &Stageable::id);
  return tensor == stageable.end() ||
         12 * tensor->reads < std::ranges::max_element(stageable, {}, &Stageable::reads)->reads;
}

KernelSchedule KernelSpace::bare() const {
  KernelSchedule schedule{{prepared.graph[written.front()].name}};
  for (const TensorId id : std::span(written).subspan(1)) schedule.followers.push_back({prepared.graph[id].name});
  schedule.exclusive =
      prepared.graph[written.front()].stage->scatter && (prepared.graph.options.deterministic || !target.is_gpu());
  return schedule;
}

void KernelSpace::tidy(Nest& nest, const KernelSchedule& schedule) const {
  const std::vector<AxisUse> axes = axes_of(nest, schedule);
  const auto use_of = [&](const Split& split) { return std::ranges::find(axes, split.axis, &AxisUse::name); };
  std::erase_if(nest.splits, [&](const Split& split) { return use_of(split) == axes.end(); });
  bool has_loop = false;
  for (Split& split : nest.splits) {
    const AxisUse& axis = *use_of(split);
    // SIMD lanes are fastest side by side.
    if (!target.is_gpu() && split[Level::lane] > 1) split[Level::registers] *= std::exchange(split[Level::vector], 1);
    split.align = split.align && target.is_gpu() && split[Level::vector] > 1 && axis.extent % split[Level::vector] != 0;
    std::int64_t reach = axis.extent + (split.align ? split[Level::vector] - 1 : 0);
    constexpr int matrix_depth = 16;
    if (schedule.wgmma && axis.is_reduced && split[Level::lane] == 4 && reach > matrix_depth / 2)
      reach = ceil_div(reach, matrix_depth) * matrix_depth;
    if (axis.is_fixed) trim(split, reach, schedule.wgmma);
    if (split[Level::lane] == 1) split[Level::vector] *= std::exchange(split[Level::registers], 1);
    if (axis.is_fixed && split.tile() == split[Level::vector])
      split[Level::vector] = static_cast<int>(std::min<std::int64_t>(split.tile(), reach));
    if (!axis.is_reduced) split[Level::cluster] = 1;
    split.reverse = split.reverse && has_mask && axis.is_output && split.tile() < reach;
    has_loop = has_loop || (axis.is_reduced && (split[Level::serial] > 1 || split.tile() < reach));
  }
  has_loop = has_loop || std::ranges::any_of(axes, [&](const AxisUse& axis) {
               return axis.is_reduced && nest.split_of(axis.name).tile() < axis.extent;
             });
  std::erase_if(nest.splits, [&](const Split& split) {
    return split.tile() == 1 && (!use_of(split)->is_output || &nest != &schedule.leader);
  });
  if (!has_loop) nest.unroll = 1;
}

/// A block must take the whole of any axis that a dealt follower lacks.
void KernelSpace::cover_unshared_axes(Nest& leader) const {
  const Stage& own = *prepared.graph[written.front()].stage;
  for (const TensorId id : written) {
    const Stage& follower = *prepared.graph[id].stage;
    for (const Index& axis : follows_pointwise(follower, own) ? std::vector<Index>() : own.axes) {
      if (std::ranges::contains(follower.axes, axis) || axis.extent().bounds().high > 1 << 16) continue;
      Split& split = split_in(leader, axis.name());
      split[Level::cluster] = split[Level::serial] = split[Level::registers] = 1;
      split[Level::registers] =
          static_cast<int>(std::max<std::int64_t>(1, ceil_div(axis.extent().bounds().high, split.tile())));
    }
  }
}

void KernelSpace::tidy(KernelSchedule& schedule) const {
  if (pins) apply_pins(*pins, schedule);
  std::erase_if(schedule.staged,
                [&](const Staging& staging) { return schedule.one_pass && bypassed_.contains(staging.nest.tensor); });
  std::ranges::sort(schedule.staged, {}, [&](const Staging& staging) { return prepared.find(staging.nest.tensor); });
  cover_unshared_axes(schedule.leader);
  tidy(schedule.leader, schedule);
  for (Nest& follower : schedule.followers) {
    if (follows_pointwise(*prepared.graph[prepared.find(follower.tensor)].stage,
                          *prepared.graph[written.front()].stage))
      follower = {follower.tensor};
    else
      tidy(follower, schedule);
  }
  for (Staging& staging : schedule.staged) tidy(staging.nest, schedule);
  if (target.is_gpu() && std::ranges::all_of(schedule.staged, [](const Staging& each) { return each.loop.empty(); }))
    schedule.depth = 1;
  schedule.through_shared = schedule.through_shared && target.is_gpu();
  schedule.tma = schedule.tma && schedule.depth > 1;
  schedule.one_pass = schedule.one_pass && has_dependent_sum;
}

}  // namespace ricci
