#include "lower/build/team.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hash.h"
#include "index/analysis.h"

namespace ricci {
namespace {

bool depends_on(const Point& point, const Digit& digit) {
  return std::ranges::any_of(point, [&](const Index& index) { return mentions(index, digit.variable); });
}

}  // namespace

Value Team::across(const Merge& merge, const Point& point, size_t count) {
  if (count == 0) return merge.partial(point);
  const std::uint64_t key = mix(mix(merge.name, count), hash_of(point));
  if (const auto known = merged_.find(key); known != merged_.end()) return known->second;

  const Digit& digit = *merge.digits[count - 1];
  std::vector<Value> bound;
  const ScopeId scope = flow_.scope_of(point, &bound);
  if (!bound.empty()) fail("axis {} cannot be reduced across threads at a point that depends on data", digit.axis);
  std::vector<Value> partials;
  for (int mate = 0; mate < (depends_on(point, digit) ? digit.extent() : 1); ++mate) {
    Point theirs;
    for (const Index& index : point) theirs.push_back(substitute(index, digit.variable, mate));
    partials.push_back(across(merge, theirs, count - 1));
  }
  const int threads = builder_.kernel.threads();
  const bool is_whole_warps = threads % builder_.target.lanes == 0 || !builder_.target.is_gpu();
  const auto span = static_cast<std::uint64_t>(digit.stride * digit.extent());
  const bool shuffles = digit.level != Level::cluster && is_whole_warps && std::has_single_bit(span) &&
                        std::cmp_less_equal(span, builder_.target.lanes);
  return merged_[key] = shuffles ? by_shuffles(merge.op, partials, digit, scope)
                                 : by_shared_memory(merge, partials, point, count - 1);
}

Value Team::by_shuffles(Op op, std::vector<Value> partials, const Digit& digit, ScopeId scope) {
  for (int half = digit.extent() / 2; half > 0; half /= 2) {
    const Guard is_upper = Guard().require(digit.variable / half % 2 - 1);
    const size_t kept = (partials.size() + 1) / 2;
    for (size_t at = 0; at < kept; ++at) {
      const Value lower = partials[at];
      const Value upper = partials[at + partials.size() - kept];
      const Value received =
          flow_.shuffle(flow_.select(is_upper, lower, upper), static_cast<int>(half * digit.stride), scope);
      partials[at] = flow_.apply(op, {flow_.select(is_upper, upper, lower), received});
    }
    partials.resize(kept);
  }
  return partials.front();
}

Value Team::by_shared_memory(const Merge& merge, const std::vector<Value>& partials, const Point& point, size_t at) {
  const Digit& digit = *merge.digits[at];
  if (!nest_.owns_block)
    fail("in {}, axis {} can be reduced only over a power of two of a whole warp's lanes", nest_.schedule.tensor,
         digit.axis);
  std::uint64_t key = digit.variable.hash();
  for (const Value partial : partials) key = mix(key, partial);
  key = mix(key, static_cast<std::uint64_t>(merge.op));
  // Points in different loops may have the same partials, but an exchange in one loop is not seen from another.
  const ScopeId parent = flow_.scope_of(point);
  for (ScopeId around = parent; around != no_scope; around = flow_.scopes[around].parent) {
    if (const auto known = merged_.find(mix(key, around)); known != merged_.end()) return known->second;
  }
  key = mix(key, parent);

  const DType type = flow_[partials.front()].type;
  const auto [place, added] = exchanges_.try_emplace(
      mix(mix(mix(merge.round, digit.variable.hash()), parent), static_cast<std::uint64_t>(type)));
  if (added) place->second = {flow_.add_scope(parent), builder_.shared_buffer("partials", type)};
  const auto [scope, buffer] = place->second;

  // Threads that an earlier merge has left with one value need one place between them.
  Index position = 0;
  std::int64_t positions = 1;
  Guard writes;
  for (const Digit* other : nest_.thread_digits()) {
    const bool agree =
        std::ranges::contains(merge.digits.first(at), other->variable, &Digit::variable) && !depends_on(point, *other);
    if (agree)
      writes.require(-other->variable);
    else
      position = position + other->variable * std::exchange(positions, positions * other->extent());
  }
  Index& size = builder_.kernel.buffers[buffer].size;
  const Index start = std::exchange(size, size + positions * std::ssize(partials));
  for (int mate = 0; mate < std::ssize(partials); ++mate) {
    flow_.store(
        {.values = {partials[mate]}, .buffer = buffer, .offset = start + mate * positions + position, .guard = writes},
        scope);
  }
  const Index mine = partials.size() > 1 ? start + digit.variable * positions : start;
  for (int mate = 0; mate < digit.extent(); ++mate) {
    Load load{.buffer = buffer, .offset = mine + substitute(position, digit.variable, mate)};
    if (digit.level == Level::cluster)
      load.cluster_rank = builder_.cluster_rank + (mate - digit.variable) * digit.stride;
    const Value theirs = flow_.load(std::move(load), type);
    flow_.order_after(theirs, scope);
    merged_[key] = mate == 0 ? theirs : flow_.apply(merge.op, {merged_[key], theirs});
  }
  return merged_[key];
}

}  // namespace ricci
