#include "search/model/variables.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/hash.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

std::uint64_t key_of(const Index& variable) { return variable.atom()->hash; }

LeafFilter is_among(const std::set<std::uint64_t>& names) {
  return [&](const Atom& leaf) { return names.contains(leaf.hash); };
}

}  // namespace

double mean_of(const LaneValues& samples) {
  return static_cast<double>(std::ranges::fold_left(samples, std::int64_t{0}, std::plus())) / warp_size;
}

Variables::Variables(const Kernel& kernel, const Graph& graph)
    : kernel_(kernel),
      graph_(graph),
      lanes_(kernel.thread),
      samples_(kernel.thread),
      per_thread_{key_of(kernel.thread)} {
  for (const Symbol& symbol : graph.symbols) {
    symbols_.push_back(symbol.symbol);
    typical_sizes_.emplace_back(symbol.typical);
  }
  samples_.spread(kernel.block, 0, fixed(kernel.block.extent()));
  samples_.spread(kernel.thread, 0, kernel.threads());
  spans_[key_of(kernel.thread)] = kernel.threads();
}

void Variables::define(const Let& let) {
  const Index value = fixed(let.value);
  const std::uint64_t key = key_of(let.variable);
  const bool follows_block = mentions(value, kernel_.block);
  lanes_.define(let.variable, lanes_(value));
  if (follows_block)
    samples_.spread(let.variable, 0, fixed(let.variable.extent()));
  else
    samples_.define(let.variable, samples_(value));
  if (!follows_block && follows_thread(value)) per_thread_.insert(key);
  if (mentions(value, is_among(changing_))) changing_.insert(key);

  double span = 1;
  for_each_leaf(value, [&](const Atom& leaf) { span *= spans_.contains(leaf.hash) ? spans_[leaf.hash] : 1; });
  spans_[key] = std::min(span, static_cast<double>(typical(graph_, let.variable.extent())));
  if (follows_block && !std::ranges::contains(grid_, let.variable))
    grid_.push_back(let.variable);
  else if (!loops_.empty() && mentions(value, loops_.back().counter))
    aliases_.insert(key);
}

/// Data differs between lanes that read it from different places.
void Variables::define(const LetFromValue& let, const Index* source) {
  const std::int64_t most = let.variable.bounds().high;
  const std::int64_t range = most == 1 ? 1 : std::min(most + 1, std::int64_t{1} << 20);
  LaneValues values = in_first_warp(source != nullptr ? *source : kernel_.thread);
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(mix(value, 1) % range);
  lanes_.define(let.variable, values);
  const bool is_mask = range == 1 && kernel_.registers[let.value] == DType::boolean && source != nullptr;
  samples_.define(let.variable, samples_(is_mask ? 1 : 0));
  from_data_.insert(key_of(let.variable));
  changing_.insert(key_of(let.variable));
}

Variables::Trips Variables::enter(const For& loop) {
  const LaneValues lengths = samples_(max(fixed(loop.end - loop.begin), 0));
  const Trips trips{mean_of(lengths), static_cast<double>(std::ranges::max(lengths))};
  samples_.spread(loop.counter, fixed(loop.begin), fixed(loop.end));
  // A loop that takes up where its last run left off makes one long loop with the one around it.
  std::optional<double> outside;
  if (!loops_.empty() && mentions(loop.begin, loops_.back().counter)) outside = std::exchange(loops_.back().trips, 1);
  const double span = spans_[key_of(loop.counter)] = trips.mean * outside.value_or(1);
  loops_.push_back({loop.counter, span, std::exchange(changing_, {key_of(loop.counter)}), outside});
  return trips;
}

void Variables::leave() {
  Loop left = std::move(loops_.back());
  loops_.pop_back();
  changing_ = std::move(left.changing_outside);
  if (left.trips_outside) loops_.back().trips = *left.trips_outside;
}

Index Variables::fixed(const Index& index) const {
  return symbols_.empty() ? index : substitute(index, symbols_, typical_sizes_);
}

double Variables::chance_of(const Guard& guard) const {
  Guard typical;
  for (const Index& test : guard.tests()) typical.require(fixed(test));
  return samples_.share_passing(typical);
}

bool Variables::differs_between_lanes(const Index& index) const {
  const LaneValues values = in_first_warp(index);
  return std::ranges::count(values, values.front()) < warp_size;
}

bool Variables::follows_thread(const Index& index) const { return mentions(index, is_among(per_thread_)); }

bool Variables::changes(const Atom& atom) const { return mentions(atom, is_among(changing_)); }

void Variables::describe(Stream& stream) const {
  for_each_leaf(stream.offset, [&](const Atom& leaf) {
    if (const auto span = spans_.find(leaf.hash); span != spans_.end()) stream.spans[leaf.hash] = span->second;
    if (from_data_.contains(leaf.hash)) stream.ranges[leaf.hash] = static_cast<double>(leaf.bounds.high) + 1;
  });
  stream.is_gather = !stream.ranges.empty();
  const bool has_alias = mentions(stream.offset, is_among(aliases_));
  for (const Loop& loop : loops_) stream.repeats *= has_alias || mentions(stream.offset, loop.counter) ? 1 : loop.trips;
}

Index Variables::sweep(const std::string& name, int extent) {
  Index variable = Index::variable(name, extent);
  spans_[key_of(variable)] = extent;
  return variable;
}

}  // namespace ricci
