#include <map>

#include "base/hash.h"
#include "lower/lanes.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

constexpr int run_bytes = 16;

/// Positions in a block, by the constant part of their offsets.
using Group = std::map<std::int64_t, size_t>;

std::vector<Register>& registers_of(Load& load) { return load.results; }
std::vector<Register>& registers_of(Store& store) { return store.values; }

class RunJoiner {
 public:
  explicit RunJoiner(const Kernel& kernel) : kernel_(kernel), lanes_(kernel.thread) {
    constexpr int any_large_size = 1009;
    for (const Index& symbol : kernel.symbols) lanes_.define(symbol, lanes_(any_large_size));
    for_each_statement(kernel.body, [&](const Statement& statement) {
      if (const auto* let = statement.as<Let>()) lanes_.define(let->variable, lanes_(let->value));
    });
  }

  Block operator()(Block block) const {
    std::vector<bool> is_joined(block.size());
    join_all<Load>(block, is_joined);
    join_all<Store>(block, is_joined);
    size_t at = 0;
    std::erase_if(block, [&](const Statement&) { return is_joined[at++]; });
    return block;
  }

 private:
  template <typename Access>
  void join_all(Block& block, std::vector<bool>& is_joined) const {
    std::map<std::uint64_t, Group> groups;
    std::uint64_t stretch = 0;  // Nothing moves past a barrier or a nested block.
    for (size_t at = 0; at < block.size(); ++at) {
      if (block[at].as<Barrier>() != nullptr || block[at].as<For>() != nullptr || block[at].as<If>() != nullptr)
        ++stretch;
      const auto* access = block[at].template as<Access>();
      if (access == nullptr || bytes_of(kernel_.buffers[access->buffer].dtype) < 4) continue;
      if (const auto* load = block[at].template as<Load>(); load != nullptr && load->results.empty()) continue;
      if (const auto* store = block[at].template as<Store>();
          store != nullptr && (store->contended || store->merge != Reducer::none))
        continue;
      const std::uint64_t key =
          mix(mix(access->offset.variable_part().hash(), access->guard.hash()), mix(stretch, access->buffer));
      groups[key].emplace(access->offset.offset(), at);
    }
    for (const auto& [key, group] : groups) {
      const Access& any = *block[group.begin()->second].template as<Access>();
      const int width = run_bytes / bytes_of(kernel_.buffers[any.buffer].dtype);
      if (std::ssize(group) >= width && lie_apart(any.offset, width)) join<Access>(group, width, block, is_joined);
    }
  }

  [[nodiscard]] bool lie_apart(const Index& offset, int width) const {
    const LaneValues offsets = lanes_(offset);
    const auto [lowest, highest] = std::ranges::minmax(offsets);
    return kernel_.threads() >= width && highest - lowest >= width * (kernel_.threads() - 1);
  }

  /// A run is loaded where its first element was, and stored where its last was.
  template <typename Access>
  static void join(const Group& group, int width, Block& block, std::vector<bool>& is_joined) {
    for (auto first = group.begin(); std::distance(first, group.end()) >= width;) {
      const auto end = std::next(first, width);
      if (std::prev(end)->first != first->first + width - 1) {
        ++first;
        continue;
      }
      Access run = *block[first->second].template as<Access>();
      registers_of(run).clear();
      size_t place = first->second;
      for (; first != end; ++first) {
        registers_of(run).push_back(registers_of(*block[first->second].template as<Access>()).front());
        place = std::is_same_v<Access, Load> ? std::min(place, first->second) : std::max(place, first->second);
        is_joined[first->second] = true;
      }
      block[place] = std::move(run);
      is_joined[place] = false;
    }
  }

  const Kernel& kernel_;
  Lanes lanes_;
};

}  // namespace

void join_lane_runs(Kernel& kernel, const PassContext& context) {
  if (!context.target.is_gpu()) transform_blocks(kernel.body, RunJoiner(kernel));
}

}  // namespace ricci
