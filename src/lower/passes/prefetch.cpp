#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "base/hash.h"
#include "index/analysis.h"
#include "lower/lanes.h"
#include "lower/passes/passes.h"
#include "lower/passes/statements.h"

namespace ricci {
namespace {

constexpr std::int64_t line_bytes = 64;
constexpr double cache_share_for_each_depth = 1.0 / 12;
constexpr size_t most_hints = 48;

/// The accesses of a block that differ only by constants.
struct Stream {
  BufferId buffer;
  Index offset;                  // Of the first lane, without its constant.
  std::int64_t line;             // In elements.
  std::set<std::int64_t> lines;  // A constant for each line that they touch.
  Block* home;                   // The outermost block from which the hints can be given.
  double runs = 1;               // Of that block, in one step of the loop at hand.
  bool is_gather = false;
  bool is_settled = false;

  [[nodiscard]] double bytes() const { return runs * static_cast<double>(lines.size() * line_bytes); }

  void add(std::int64_t constant) {
    const auto near = lines.upper_bound(constant - line);
    if (near == lines.end() || *near >= constant + line) lines.insert(constant);
  }

  [[nodiscard]] Block hints(const Index& counter, const Index& later) const {
    Block block;
    const Index start = substitute(offset, counter, later);
    for (const std::int64_t constant : lines | std::views::take(most_hints))
      block.emplace_back(Load{.buffer = buffer, .offset = start + constant});
    return block;
  }
};

class Prefetcher {
 public:
  Prefetcher(Kernel& kernel, const PassContext& context)
      : kernel_(kernel),
        cache_bytes_(context.target.l2_bytes),
        window_(cache_share_for_each_depth * static_cast<double>(context.target.l1_bytes) *
                (context.schedule.depth - 1)),
        lanes_(kernel.thread),
        varying_{kernel.thread.atom()->hash} {}

  void run() {
    std::vector<Stream> streams = streams_in(kernel_.body);
    // A thread takes consecutive blocks, so the digits of the grid are loops too.
    for (const Statement& statement : std::views::reverse(kernel_.body)) {
      const auto* let = statement.as<Let>();
      if (let != nullptr && mentions(let->value, kernel_.block))
        follow(streams, For{let->variable, 0, let->variable.extent()}, nullptr);
    }
    // Inner blocks go first, since a block that grows moves those inside it.
    insert_hints(kernel_.body);
  }

 private:
  static bool mentions_any(const Index& index, const std::set<std::uint64_t>& variables) {
    return mentions(index, LeafFilter([&](const Atom& leaf) { return variables.contains(leaf.hash); }));
  }

  void insert_hints(Block& block) {
    for (Statement& statement : block) for_each_block(statement, [&](Block& inner) { insert_hints(inner); });
    const Block& hints = hints_[&block];
    block.insert(std::ranges::find_if(block, [](const Statement& each) { return each.as<Let>() == nullptr; }),
                 hints.begin(), hints.end());
  }

  std::vector<Stream> streams_in(Block& block) {
    std::vector<Stream> streams;
    std::map<std::uint64_t, Stream> own;
    for (Statement& statement : block) {
      if (const auto* let = statement.as<Let>()) {
        lanes_.define(let->variable, lanes_(let->value));
        if (mentions_any(let->value, varying_)) varying_.insert(let->variable.atom()->hash);
      } else if (const auto* bound = statement.as<LetFromValue>()) {
        data_.insert(bound->variable.atom()->hash);
      } else if (const auto* load = statement.as<Load>()) {
        note(load->buffer, load->offset, block, own);
      } else if (const auto* store = statement.as<Store>()) {
        note(store->buffer, store->offset, block, own);
      } else if (auto* loop = statement.as<For>()) {
        std::vector<Stream> inner = streams_in(loop->body);
        follow(inner, *loop, &block);
        streams.append_range(inner);
      }
    }
    for (auto& [key, stream] : own) streams.push_back(std::move(stream));
    return streams;
  }

  void note(BufferId id, const Index& offset, Block& block, std::map<std::uint64_t, Stream>& streams) const {
    const Buffer& buffer = kernel_.buffers[id];
    if (buffer.space != Space::global || buffer.size.bounds().high <= cache_bytes_ / bytes_of(buffer.dtype)) return;
    std::vector<Term> by_lane;
    std::ranges::copy_if(offset.terms(), std::back_inserter(by_lane),
                         [&](const Term& term) { return mentions_any(Index::sum({term}), varying_); });
    const Index spread = Index::sum(std::move(by_lane), offset.offset());
    const Index start = offset - spread;
    Stream& stream =
        streams.try_emplace(mix(start.hash(), id), Stream{id, start, line_bytes / bytes_of(buffer.dtype), {}, &block})
            .first->second;
    const LaneValues constants = lanes_(spread);
    for (const std::int64_t constant : std::span(constants).first(kernel_.threads())) stream.add(constant);
    // A row that starts anywhere may end in one more line.
    stream.is_gather = mentions_any(start, data_);
    if (stream.is_gather && start.divisor() % stream.line != 0) stream.lines.insert(constants[kernel_.threads() - 1]);
  }

  static std::int64_t trips_of(const For& loop) {
    return std::clamp<std::int64_t>((loop.end - loop.begin).bounds().high, 1,
                                    std::clamp<std::int64_t>(loop.counter.extent().bounds().high, 1, 1 << 20));
  }

  [[nodiscard]] std::int64_t steps_in_window(std::span<const Stream> streams, const Index& counter) const {
    double bytes = line_bytes;
    for (const Stream& stream : streams)
      bytes += mentions(stream.offset, counter) || stream.is_gather ? stream.bytes() : 0;
    return 1 + static_cast<std::int64_t>(window_ / bytes);
  }

  /// Each stream is fetched ahead along the innermost loop that moves it, and that runs long enough for that to help.
  void follow(std::vector<Stream>& streams, const For& loop, Block* outside) {
    const std::int64_t trips = trips_of(loop);
    const std::int64_t ahead = steps_in_window(streams, loop.counter);
    if (trips >= 3 * ahead) follow_gathers(streams, loop, min(loop.counter + ahead, loop.end - 1));
    for (Stream& stream : streams) {
      if (stream.is_gather) {
        stream.runs *= static_cast<double>(trips);
        continue;
      }
      const Index stride = substitute(stream.offset, loop.counter, loop.counter + 1) - stream.offset;
      const bool crawls = stride.constant() && 2 * std::abs(stride.offset()) < stream.line;
      if (!stream.is_settled && !crawls && trips >= 3 * ahead) {
        move_to_end(hints_[stream.home], stream.hints(loop.counter, loop.counter + ahead));
        stream.is_settled = true;
      }
      if (!stream.is_settled && stream.home == &loop.body && hoist(stream, loop, stride)) {
        stream.home = outside;
      } else if (stride != 0) {
        stream.runs *= static_cast<double>(trips);
        stream.is_settled = stream.is_settled || (crawls && stream.home == &loop.body);
      }
    }
  }

  /// Takes in the lines of all the loop's steps, if they are few.
  static bool hoist(Stream& stream, const For& loop, const Index& stride) {
    constexpr size_t most_lines = 16;
    const std::int64_t trips = stride == 0 ? 1 : trips_of(loop);
    if (!stride.constant() || trips > stream.line * std::int64_t{most_lines}) return false;
    Stream whole = stream;
    for (std::int64_t step = 1; step < trips; ++step) {
      for (const std::int64_t constant : stream.lines) whole.add(constant + step * stride.offset());
    }
    if (whole.lines.size() > std::max(most_lines, stream.lines.size())) return false;
    whole.offset = substitute(stream.offset, loop.counter, loop.begin);
    stream = std::move(whole);
    return true;
  }

  /// A row that data picks is fetched by working out its subscripts for a later step too.
  void follow_gathers(std::vector<Stream>& streams, const For& loop, const Index& later) {
    std::map<const Block*, Block> wanted;
    for (const Stream& stream : streams) {
      if (stream.is_gather && !stream.is_settled) move_to_end(wanted[stream.home], stream.hints(loop.counter, later));
    }
    for (auto& [home, hints] : wanted) {
      std::optional<Block> block = with_subscripts(std::move(hints), *home, loop.counter, later);
      if (!block) continue;
      hints_[home].emplace_back(If{{}, std::move(*block)});
      for (Stream& stream : streams) stream.is_settled |= stream.is_gather && stream.home == home;
    }
  }

  /// Puts before `hints` what they need of `body`, if that moves with the counter, is the same in all lanes
  /// and reads only inputs.
  [[nodiscard]] std::optional<Block> with_subscripts(Block hints, const Block& body, const Index& counter,
                                                     const Index& later) const {
    std::set<std::uint64_t> variables;
    std::set<Register> registers;
    bool can_run_ahead = true;
    const auto move_on = [&](const Index& index) {
      for_each_leaf(index, [&](const Atom& leaf) { variables.insert(leaf.hash); });
      can_run_ahead = can_run_ahead && !mentions_any(index, varying_);
      return substitute(index, counter, later);
    };
    for (const Statement& hint : hints) move_on(hint.as<Load>()->offset);
    variables.erase(counter.atom()->hash);
    for (const Statement& original : std::views::reverse(body)) {
      const auto* bound = original.as<LetFromValue>();
      bool is_needed = bound != nullptr && variables.contains(bound->variable.atom()->hash);
      for_each_result(original, [&](Register each) { is_needed = is_needed || registers.contains(each); });
      if (!is_needed) continue;
      Statement& statement = *hints.insert(hints.begin(), original);
      for_each_operand(statement, [&](Register each) { registers.insert(each); });
      if (Guard* guard = guard_of(statement)) {
        const Guard now = std::exchange(*guard, {});
        for (const Index& test : now.tests()) guard->require(move_on(test));
      }
      if (auto* value = statement.as<IndexValue>()) value->index = move_on(value->index);
      if (auto* load = statement.as<Load>()) {
        load->offset = move_on(load->offset);
        can_run_ahead = can_run_ahead && !kernel_.buffers[load->buffer].written;
      }
    }
    return can_run_ahead && variables.contains(counter.atom()->hash) ? std::optional(std::move(hints)) : std::nullopt;
  }

  Kernel& kernel_;
  std::int64_t cache_bytes_;
  double window_;
  Lanes lanes_;
  std::set<std::uint64_t> varying_;  // Variables that differ between lanes.
  std::set<std::uint64_t> data_;     // Variables that come from values.
  std::map<const Block*, Block> hints_;
};

}  // namespace

void prefetch_lines(Kernel& kernel, const PassContext& context) {
  if (!context.target.is_gpu() && context.schedule.depth > 1) Prefetcher(kernel, context).run();
}

}  // namespace ricci
