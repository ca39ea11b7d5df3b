#include "lower/build/tiles.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "index/analysis.h"
#include "lower/build/copy_engine.h"
#include "lower/build/deal.h"
#include "lower/build/evaluator.h"
#include "lower/build/layout.h"
#include "lower/build/matrix_layout.h"

namespace ricci {
namespace {

struct Box {
  Point corner;
  std::vector<std::int64_t> extents;
};

/// The least span of one dimension that holds every read made in one run of the tile's loop.
std::pair<Index, std::int64_t> span_of_reads(const Builder& builder, const Tile& tile, size_t dim) {
  std::map<std::uint64_t, std::pair<Index, Index>> alike;  // The least and greatest of those that differ by a constant.
  for (const auto& [node, point] : tile.reads) {
    auto& [least, greatest] =
        alike.try_emplace(point[dim].variable_part().hash(), point[dim], point[dim]).first->second;
    if (point[dim].offset() < least.offset()) least = point[dim];
    if (point[dim].offset() > greatest.offset()) greatest = point[dim];
  }
  const LeafFilter varies = [&](const Atom& leaf) { return !builder.flow.is_fixed_in(leaf, tile.loop); };
  Interval hull{Interval{}.high, Interval{}.low};
  std::optional<Index> corner;
  for (const auto& [key, ends] : alike) {
    hull = {std::min(hull.low, ends.first.bounds().low), std::max(hull.high, ends.second.bounds().high)};
    const Index low = lower_bound(ends.first, varies).value_or(hull.low);
    corner = corner ? min(*corner, low) : low;
  }
  std::int64_t last = 0;
  for (const auto& [key, ends] : alike)
    last = std::max(last, (upper_bound(ends.second, varies).value_or(hull.high) - *corner).bounds().high);
  last = std::min(last, builder.target.max_shared_bytes);  // A product of dynamic sizes has no bound.
  if (static_cast<double>(hull.high) - static_cast<double>(hull.low) <= static_cast<double>(last))
    return {hull.low, hull.high - hull.low + 1};
  return {*corner, last + 1};
}

Box box_of_reads(const Builder& builder, const Tile& tile) {
  Box box;
  double bytes = bytes_of(builder.facts(tile.tensor).stored);
  for (size_t dim = 0; dim < builder.graph[tile.tensor].shape.size(); ++dim) {
    const auto [corner, extent] = span_of_reads(builder, tile, dim);
    box.corner.push_back(corner);
    box.extents.push_back(extent);
    bytes *= static_cast<double>(extent);
  }
  if (bytes > static_cast<double>(builder.target.max_shared_bytes)) {
    fail("the box of {} needs more than the {} bytes of shared memory that a block can have",
         builder.graph[tile.tensor].name, builder.target.max_shared_bytes);
  }
  return box;
}

/// Widens a box to whole vectors of the tensor's rows, if those are aligned.
void round_to_vectors(const Builder& builder, TensorId id, Box& box) {
  if (box.extents.empty()) return;
  const int width = 16 / bytes_of(builder.facts(id).stored);
  Box rounded = box;
  const std::int64_t early = floor_mod(box.corner.back().offset(), width);
  rounded.corner.back() = box.corner.back() - early;
  rounded.extents.back() = ceil_div(box.extents.back() + early, width) * width;
  const bool gains =
      copy_width(builder, id, rounded.corner, rounded.extents) > copy_width(builder, id, box.corner, box.extents);
  if (gains && rounded.extents.back() <= 2 * box.extents.back()) box = std::move(rounded);
}

Point relative_to(const Point& corner, Point point) {
  for (size_t dim = 0; dim < point.size(); ++dim) point[dim] = point[dim] - corner[dim];
  return point;
}

/// Gives every access its offset. `reading` and `writing` are those of a ring's slots.
void resolve(Builder& builder, const SharedBox& box, const BoxLayout& layout, const Index& reading = 0,
             const Index& writing = 0) {
  for (const auto& [node, point] : box.accesses) {
    Statement& access = builder.flow.statements[builder.flow[node].detail];
    const Index offset = layout.offset_of(point);
    if (auto* load = access.as<Load>())
      load->offset = offset + reading;
    else if (auto* matrices = access.as<LoadMatrices>())
      matrices->offset = offset + reading;
    else
      access.as<Store>()->offset = offset + writing;
  }
}

void store_in_box(Builder& builder, SharedBox& box, ScopeId scope, const Point& point, Value value,
                  const Guard& guard) {
  // Until the layout is known, any offset that tells the points apart will do.
  const Value store = builder.flow.store(
      {.values = {value}, .buffer = box.buffer, .offset = std::ssize(box.accesses), .guard = guard}, scope);
  box.accesses.push_back({store, point});
}

void fill_by_copying(Builder& builder, const Tile& tile, const Point& corner, SharedBox& box) {
  // What lies outside the tensor is never needed, and leaving it out keeps whole rows contiguous.
  std::vector<std::int64_t> copied = box.extents;
  for (size_t dim = 0; dim < copied.size() && !tile.needs_zeros; ++dim) {
    if (corner[dim] == 0)
      copied[dim] = std::clamp<std::int64_t>(builder.graph[tile.tensor].shape[dim].bounds().high, 1, copied[dim]);
  }
  const int width = copy_width(builder, tile.tensor, corner, copied);
  box.packed_dims = dims_in_run(copied, width);
  const Hand hand = builder.target.is_gpu() ? deal_elements(builder, tile.fill, copied, width)
                                            : deal_copy(builder, tile.fill, box.extents, box.innermost);
  for (size_t at = 0; at < hand.points.size(); ++at) {
    const Value value = builder.load_global(tile.tensor, corner + hand.points[at], hand.is_mine[at]);
    store_in_box(builder, box, hand.scope, hand.points[at], value, hand.is_mine[at]);
  }
}

void fill_by_computing(Builder& builder, const Tile& tile, const Point& corner, SharedBox& box) {
  BoundNest nest{builder.stagings[tile.tensor]->nest};
  const Hand hand =
      deal_tiles(builder, tile.fill, box.extents, builder.graph[tile.tensor].stage->axes, nest, box.innermost);
  Evaluator evaluator(builder, nest);
  for (size_t at = 0; at < hand.points.size(); ++at) {
    store_in_box(builder, box, hand.scope, hand.points[at], evaluator.produce(tile.tensor, corner + hand.points[at]),
                 hand.is_mine[at]);
  }
}

/// The one dimension along which the box moves by a fixed number of rows at each step of its loop.
std::optional<std::pair<size_t, std::int64_t>> motion_of(const Point& corner, const Index& counter) {
  const auto moves = [&](const Index& index) { return mentions(index, counter); };
  if (std::ranges::count_if(corner, moves) != 1) return std::nullopt;
  const size_t dim = std::ranges::find_if(corner, moves) - corner.begin();
  const auto rows = (substitute(corner[dim], counter, counter + 1) - corner[dim]).constant();
  return rows && *rows > 0 ? std::optional(std::pair(dim, *rows)) : std::nullopt;
}

/// Where the boxes of consecutive steps overlap, their rows form a ring, and each step fills only those that are new.
void slide(Builder& builder, const Tile& tile, const Point& corner, SharedBox& box) {
  Dataflow& flow = builder.flow;
  const std::optional<For>& loop = flow.scopes[tile.loop].loop;
  const auto motion = loop ? motion_of(corner, loop->counter) : std::nullopt;
  if (!motion) return;
  const auto [dim, rows] = *motion;
  const auto is_whole_row = [&, dim = dim](const Tile::Access& access) {
    const ScopeId scope = flow.scope_of(access.point);
    return !mentions(access.point[dim], LeafFilter([&](const Atom& leaf) { return !flow.is_fixed_in(leaf, scope); }));
  };
  const Index row = box.accesses.back().point[dim];  // That the fill stores.
  if (row.terms().size() != 1 || !std::ranges::all_of(box.accesses, is_whole_row)) return;
  const std::int64_t kept_steps = (box.extents[dim] - rows) / row.terms().front().coefficient;
  if (kept_steps <= 0) return;
  flow.scopes[flow.scope_of(std::span(&row, 1))].loop->begin = min(loop->counter - loop->begin, 1) * kept_steps;
  for (auto& [node, point] : box.accesses) point[dim] = (point[dim] + rows * loop->counter) % box.extents[dim];
}

void finish(Builder& builder, Tile& tile) {
  const bool is_copy = builder.in_memory[tile.tensor];
  Box box = box_of_reads(builder, tile);
  if (is_copy && !tile.holds_matrices) round_to_vectors(builder, tile.tensor, box);
  if (tile.holds_matrices && box.corner.back().divisor() % 8 != 0)
    fail("the box of {} does not start at a 16-byte piece of its rows", builder.graph[tile.tensor].name);
  SharedBox shared{tile.buffer, box.extents, builder.stagings[tile.tensor]->innermost};
  for (const auto& [node, point] : tile.reads) {
    if (node != Tile::no_node) shared.accesses.push_back({node, relative_to(box.corner, point)});
  }
  for (Tile::View& view : tile.views) view.origin = relative_to(box.corner, view.origin);

  const auto& loop = builder.flow.scopes[tile.loop].loop;
  const std::optional<Prefetch> ring = loop ? loop->prefetch : std::nullopt;
  for (Index& index : box.corner) index = ring ? substitute(index, loop->counter, ring->ahead) : index;
  const bool uses_copy_engine = ring && builder.schedule.tma;
  if (!uses_copy_engine) (is_copy ? fill_by_copying : fill_by_computing)(builder, tile, box.corner, shared);
  if (!builder.target.is_gpu()) slide(builder, tile, box.corner, shared);

  const BoxLayout layout = tile.holds_matrices ? matrix_layout(builder, tile, shared, uses_copy_engine)
                                               : padded_layout(builder, shared, uses_copy_engine);
  const Index slot_size = builder.kernel.buffers[tile.buffer].size;
  const Index reading = ring ? ring->read_slot * slot_size : 0;
  const Index writing = ring ? ring->write_slot * slot_size : 0;
  if (ring) builder.kernel.buffers[tile.buffer].size = slot_size * ring->read_slot.extent();
  resolve(builder, shared, layout, reading, writing);
  for (const Tile::View& view : tile.views) resolve_view(builder, view, layout, reading);
  if (uses_copy_engine) fill_by_copy_engine(builder, tile, box.corner, shared, layout, writing);

  // Copies go first, so that they are all under way before anything waits; the rest, producers first.
  std::vector<ScopeId>& fills = builder.flow.scopes[builder.flow.scopes[tile.fill].parent].fills;
  const auto copies = std::ranges::count_if(builder.tiles, [&](const Tile& other) {
    return other.is_finished && builder.in_memory[other.tensor] && std::ranges::contains(fills, other.fill);
  });
  fills.insert(fills.begin() + (is_copy ? 0 : copies), tile.fill);
  tile.is_finished = true;
}

}  // namespace

void finish_tiles(Builder& builder) {
  const auto urgency = [](const Tile& tile) { return tile.is_finished ? -1 : tile.tensor; };
  while (!std::ranges::all_of(builder.tiles, &Tile::is_finished))
    finish(builder, *std::ranges::max_element(builder.tiles, {}, urgency));
}

void store_through_shared(Builder& builder, TensorId id, ScopeId scope, const Point& corner,
                          std::span<const std::int64_t> extents, std::span<const Point> points,
                          std::span<const Value> values, const Guard& is_mine) {
  Dataflow& flow = builder.flow;
  const Facts& facts = builder.facts(id);
  SharedBox box{builder.shared_buffer(builder.graph[id].name, facts.stored), {std::from_range, extents}};
  const ScopeId gather = flow.add_scope(scope);
  for (size_t at = 0; at < points.size(); ++at)
    store_in_box(builder, box, gather, relative_to(corner, points[at]), values[at], is_mine);

  std::vector<std::int64_t> copied = box.extents;
  for (size_t dim = 0; dim < copied.size(); ++dim)
    copied[dim] = std::min(copied[dim], builder.graph[id].shape[dim].bounds().high);
  const int width = copy_width(builder, id, corner, copied);
  box.packed_dims = dims_in_run(copied, width);
  const Hand hand = deal_elements(builder, scope, copied, width);
  for (size_t at = 0; at < hand.points.size(); ++at) {
    const Point& point = hand.points[at];
    const Value value =
        flow.statement(mix(mix(gather, box.buffer), at), computed(facts.stored), point, {}, [&](Value self) {
          box.accesses.push_back({self, point});
          return Load{.results = {self}, .buffer = box.buffer, .guard = hand.is_mine[at]};
        });
    flow.order_after(value, gather);
    builder.store_global(id, corner + point, value, hand.is_mine[at], hand.scope);
  }
  resolve(builder, box, padded_layout(builder, box, false));
}

}  // namespace ricci
