#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/hash.h"
#include "index/analysis.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

/// Works on one block, whose accesses of one kind and one buffer never alias unless their offsets are equal.
class Widener {
 public:
  Widener(Kernel& kernel, const Target& target, Block block)
      : kernel_(kernel), target_(target), block_(std::move(block)) {}

  Block run() {
    std::map<std::uint64_t, Group> groups;
    for (size_t at = 0; at < block_.size(); ++at) {
      if (const auto* let = block_[at].as<LetFromValue>()) bound_.insert(let->variable.atom()->hash);
      if (const auto* load = block_[at].as<Load>())
        groups[mix(key_of(*load), load->cluster_rank.value_or(-1).hash() + load->packed)].emplace(
            load->offset.offset() / step_of(*load), at);
      if (const auto* store = block_[at].as<Store>(); store != nullptr && can_widen(*store))
        groups[key_of(*store)].emplace(store->offset.offset(), at);
    }
    for (const auto& [key, group] : groups) {
      if (group.size() < 2) continue;
      if (block_[group.begin()->second].as<Load>() != nullptr)
        widen<Load>(group);
      else
        widen<Store>(group);
    }
    return rebuild();
  }

 private:
  /// Positions in the block, by the constant part of their offsets, in registers.
  using Group = std::map<std::int64_t, size_t>;

  bool uses_data(const Index& index) const {
    return !bound_.empty() && mentions(index, LeafFilter([&](const Atom& leaf) { return bound_.contains(leaf.hash); }));
  }

  std::uint64_t key_of(const auto& access) const {
    std::uint64_t key = mix(access.offset.variable_part().hash(), access.buffer);
    for (const Index& test : access.guard.tests()) key = uses_data(test) ? mix(key, test.variable_part().hash()) : key;
    return key;
  }

  static int step_of(const Load& load) { return load.packed ? 2 : 1; }
  static int step_of(const Store& /*store*/) { return 1; }

  bool can_widen(const Store& store) const {
    if (store.merge == Reducer::none) return true;
    return store.contended && store.merge == Reducer::sum && kernel_.buffers[store.buffer].dtype == DType::float32 &&
           target_.sm >= 90;
  }

  template <typename Access>
  void widen(const Group& group) {
    const Access& any = *block_[group.begin()->second].as<Access>();
    const Buffer& buffer = kernel_.buffers[any.buffer];
    const std::int64_t width =
        std::gcd(any.offset.variable_part().divisor(), buffer.alignment / bytes_of(buffer.dtype)) / step_of(any);
    for (auto next = group.begin(); next != group.end();) {
      const std::int64_t start = floor_div(next->first, width) * width;
      widen<Access>(group, start, width);
      next = group.lower_bound(start + width);
    }
  }

  template <typename Access>
  void widen(const Group& group, std::int64_t start, std::int64_t width) {
    const Group members(group.lower_bound(start), group.lower_bound(start + width));
    if (members.size() < 2) return;
    const Access& first = *block_[members.begin()->second].as<Access>();
    Guard all;
    bool guards_agree = true;
    for (const auto& [offset, at] : members) {
      const Guard& own = block_[at].template as<Access>()->guard;
      guards_agree = guards_agree && own == first.guard;
      if (!guards_agree || offset == members.begin()->first) all.require(own);
    }
    const Buffer& buffer = kernel_.buffers[first.buffer];
    const bool in_one_half = members.begin()->first >= start + width / 2 || members.rbegin()->first < start + width / 2;
    const bool can_read_gaps = std::is_same_v<Access, Load> && guards_agree &&
                               buffer.size.divisor() % (width * step_of(first)) == 0 &&
                               (buffer.space == Space::shared || !buffer.written);
    if (in_one_half || (std::ssize(members) < width && !can_read_gaps) || all.never_holds()) {
      widen<Access>(members, start, width / 2);
      widen<Access>(members, start + width / 2, width / 2);
      return;
    }
    Access wide = first;
    wide.offset = first.offset.variable_part() + start * step_of(first);
    wide.guard = all;
    join(std::move(wide), members, start, width, guards_agree);
  }

  void join(Load wide, const Group& members, std::int64_t start, std::int64_t width, bool guards_agree) {
    const DType type = kernel_.registers[wide.results.front()];
    wide.results.clear();
    for (std::int64_t offset = start; offset < start + width; ++offset) {
      if (!members.contains(offset)) kernel_.registers.push_back(type);
      wide.results.push_back(members.contains(offset) ? block_[members.at(offset)].as<Load>()->results.front()
                                                      : static_cast<Register>(kernel_.registers.size() - 1));
    }
    Block singles = take(members);
    Block& place = replacements_[std::ranges::min_element(members, {}, &Group::value_type::second)->second];
    // Branches keep loads from overlapping, so the vectors all go before the first.
    const bool can_lead = kernel_.buffers[wide.buffer].space == Space::global && !uses_data(wide.offset) &&
                          std::ranges::none_of(wide.guard.tests(), [&](const Index& test) { return uses_data(test); });
    const Guard all = wide.guard;
    (can_lead && !guards_agree ? leading_ : place).emplace_back(std::move(wide));
    if (!guards_agree) place.emplace_back(If{all, {}, std::move(singles)});
  }

  void join(Store wide, const Group& members, std::int64_t /*start*/, std::int64_t /*width*/, bool guards_agree) {
    wide.values.clear();
    for (const auto& [offset, at] : members) wide.values.push_back(block_[at].as<Store>()->values.front());
    Block singles = take(members);
    Block& place = replacements_[std::ranges::max_element(members, {}, &Group::value_type::second)->second];
    if (guards_agree) {
      place.emplace_back(std::move(wide));
    } else {
      Guard all = std::exchange(wide.guard, {});
      place.emplace_back(If{std::move(all), {std::move(wide)}, std::move(singles)});
    }
  }

  Block take(const Group& members) {
    Block taken;
    for (const auto& [offset, at] : members) {
      taken.push_back(std::move(block_[at]));
      replacements_[at];
    }
    return taken;
  }

  Block rebuild() {
    if (replacements_.empty()) return std::move(block_);
    Block widened;
    widened.reserve(block_.size());
    auto replacement = replacements_.begin();
    for (size_t at = 0; at < block_.size(); ++at) {
      if (!leading_.empty() && block_[at].as<Let>() == nullptr) move_to_end(widened, std::exchange(leading_, {}));
      if (replacement != replacements_.end() && replacement->first == at)
        move_to_end(widened, std::move((replacement++)->second));
      else
        widened.push_back(std::move(block_[at]));
    }
    return widened;
  }

  Kernel& kernel_;
  const Target& target_;
  Block block_;
  std::set<std::uint64_t> bound_;  // Variables that this block takes from values.
  std::map<size_t, Block> replacements_;
  Block leading_;
};

}  // namespace

void widen_accesses(Kernel& kernel, const PassContext& context) {
  if (!context.target.is_gpu()) return;
  transform_blocks(kernel.body, [&](Block block) { return Widener(kernel, context.target, std::move(block)).run(); });
}

}  // namespace ricci
