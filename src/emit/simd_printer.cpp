#include "emit/simd_printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "index/analysis.h"

namespace ricci::emitter {
namespace {

constexpr int piece_bytes = 16;

std::string listed(int count, const std::function<std::string(int)>& item) {
  std::string text;
  for (int at = 0; at < count; ++at) text += (at == 0 ? "" : ", ") + item(at);
  return text;
}

Value lane_of(const Value& value, std::string_view lane) {
  if (!value.type.is_vector()) return value;
  const Value element{fmt::format("{}[{}]", value.grouped(), lane), {value.type.element}};
  return value.type.is_mask() ? Value{element.text + " != 0", element.type} : element;
}

Value or_zero(const Value& holds, const Value& value) {
  return apply(Op::select, value.type.element, {holds, value, literal({})});
}

}  // namespace

Guard SimdPrinter::varying_part(const Guard& guard) const {
  Guard varying;
  for (const Index& test : guard.tests()) {
    if (indices_.parts_of(test).varying != 0) varying.require(test);
  }
  return varying;
}

Value SimdPrinter::by_lane(Type type, const std::function<std::string(int)>& element) {
  return {fmt::format("(({}){{{}}})", type.name(), listed(type.lanes, element)), type};
}

Value SimdPrinter::permute(const Value& first, const Value& second, const std::function<int(int)>& source) {
  const std::string sources = listed(first.type.lanes, [&](int lane) { return std::to_string(source(lane)); });
  // GCC 12 gets some shuffles of eight doubles wrong, but not as integers.
  if (first.type.element == DType::float64 && first.type.lanes >= 8) {
    return {fmt::format("(({0})__builtin_shufflevector(({1})({2}), ({1})({3}), {4}))", first.type.name(),
                        first.type.as_signed().name(), first.text, second.text, sources),
            first.type};
  }
  return {fmt::format("__builtin_shufflevector({}, {}, {})", first.text, second.text, sources), first.type};
}

std::optional<SimdPrinter::Offsets> SimdPrinter::pattern_of(const Index& offset) const {
  const Index spread = indices_.parts_of(offset).varying;
  if (mentions(spread, LeafFilter([&](const Atom& leaf) { return leaf.hash != kernel_.thread.atom()->hash; }))) {
    return std::nullopt;
  }
  Offsets pattern;
  for (int lane = 0; lane < lanes_; ++lane) pattern.push_back(evaluate(spread, [lane](const Atom&) { return lane; }));
  return pattern;
}

std::optional<SimdPrinter::Offsets> SimdPrinter::windows_over(const Offsets& pattern, int most) const {
  const std::set<std::int64_t> sorted(std::from_range, pattern);
  const std::int64_t last = std::max(*sorted.begin(), *sorted.rbegin() - lanes_ + 1);
  Offsets starts;
  for (auto next = sorted.begin(); next != sorted.end(); next = sorted.lower_bound(starts.back() + lanes_)) {
    starts.push_back(std::min(*next, last));
  }
  return std::ssize(starts) <= most ? std::optional(starts) : std::nullopt;
}

bool SimdPrinter::transposes(BufferId buffer, const Index& offset, size_t count, const Guard& guard) const {
  const int size = bytes_of(kernel_.buffers[buffer].dtype);
  const bool fills_pieces = size >= 4 && count * size == piece_bytes && size * lanes_ >= piece_bytes;
  if (!fills_pieces || size * lanes_ > 4 * target_.lanes || !varying_part(guard).always_holds()) return false;
  const Index spread = indices_.parts_of(offset).varying;
  const std::optional<Offsets> pattern = pattern_of(offset);
  return pattern ? !windows_over(*pattern, std::max(lanes_ / 4 - 1, 1))
                 : indices_.parts_of(substitute(spread, kernel_.thread, 0)).varying == 0;
}

Value SimdPrinter::for_any_lane(const Guard& guard) {
  const Value holds = indices_.test(guard);
  return holds.type.is_vector() ? Value{call("any", holds.type, {holds}).text, {DType::boolean}} : holds;
}

Value SimdPrinter::mask_of(const Guard& guard) { return convert(indices_.test(guard), {DType::boolean, lanes_}); }

Value SimdPrinter::mask_of(const std::function<bool(int)>& is_set) const {
  return by_lane({DType::boolean, lanes_}, [&](int lane) { return is_set(lane) ? "-1" : "0"; });
}

Value SimdPrinter::of_lane(BufferId buffer, const Index& offset, int lane) {
  return address(buffer, substitute(offset, kernel_.thread, lane));
}

void SimdPrinter::print_load(const Load& load) {
  if (load.results.empty()) {
    if (indices_.parts_of(load.offset).varying == 0)
      out_.line("__builtin_prefetch(" + address(load.buffer, load.offset).text + ");");
    return;
  }
  if (transposes(load.buffer, load.offset, load.results.size(), Guard(load.guard).require(active_))) {
    load_transposed(load);
    return;
  }
  for (int at = 0; at < std::ssize(load.results); ++at) {
    assign(load.results[at], this->load(load.buffer, load.offset + at, load.guard));
  }
}

Value SimdPrinter::load(BufferId buffer, const Index& offset, Guard guard) {
  const Index spread = indices_.parts_of(offset).varying;
  if (spread == 0 && varying_part(guard).always_holds()) return load_element(buffer, offset, guard);

  const DType stored = kernel_.buffers[buffer].dtype;
  const Type held{held_as(stored), lanes_};
  guard.require(active_);
  if (spread == 0)
    return from_memory(or_zero(mask_of(guard), or_zero(for_any_lane(guard), element(buffer, offset))), stored);
  if (const std::optional<Offsets> pattern = pattern_of(offset); pattern && varying_part(guard).always_holds()) {
    const Value loaded = load_pattern(buffer, offset - spread, *pattern);
    return from_memory(guard.always_holds() ? loaded : or_zero(indices_.test(guard), loaded), stored);
  }
  const Value pointer = address(buffer, offset - spread);
  if (spread == kernel_.thread) return from_memory(call("load_if", held, {mask_of(guard), pointer}), stored);
  const Value positions = indices_.value(spread);
  const std::string_view helper = positions.type.element == DType::int32 ? "gather" : "gather_far";
  return from_memory(call(helper, held, {mask_of(guard), pointer, positions}), stored);
}

Value SimdPrinter::load_pattern(BufferId buffer, const Index& start, const Offsets& pattern) {
  const Type held{held_type(buffer).element, lanes_};
  const std::optional<Offsets> windows = windows_over(pattern, lanes_ / 2);
  if (!windows) return by_lane(held, [&](int lane) { return element(buffer, start + pattern[lane]).text; });

  const std::int64_t span = std::ranges::max(pattern) - windows->front() + 1;
  std::optional<Value> gathered;
  for (const std::int64_t window : *windows) {
    const Value pointer = address(buffer, start + window);
    const Value next = span >= lanes_
                           ? call("at", held, {pointer})
                           : call("load_if", held, {mask_of([&](int lane) { return lane < span; }), pointer});
    const auto source = [&](int lane) {
      const std::int64_t place = pattern[lane] - window;
      if (place >= 0 && place < lanes_) return static_cast<int>(place) + (gathered ? lanes_ : 0);
      return lane;
    };
    bool in_order = !gathered;
    for (int lane = 0; lane < lanes_; ++lane) in_order = in_order && source(lane) == lane;
    gathered = in_order ? next : permute(gathered.value_or(next), next, source);
  }
  return *gathered;
}

/// Within each piece, element `j` of row `k` becomes element `k` of row `j`.
std::vector<Value> SimdPrinter::transpose(std::vector<Value> rows) {
  const int count = static_cast<int>(rows.size());
  for (int round = 1; round < count; round *= 2) {
    std::vector<Value> woven;
    for (int at = 0; at < count; ++at) {
      const auto source = [&](int lane) {
        return lane % 2 * lanes_ + lane / count * count + at % 2 * count / 2 + lane % count / 2;
      };
      woven.push_back(out_.name("woven", permute(rows[at / 2], rows[at / 2 + count / 2], source)));
    }
    rows = woven;
  }
  return rows;
}

void SimdPrinter::load_transposed(const Load& load) {
  const int count = static_cast<int>(load.results.size());
  const Type held{held_type(load.buffer).element, lanes_};
  std::vector<Value> rows;
  for (int row = 0; row < count; ++row) {
    Value pieces = call(lanes_ == count ? "at" : "first_piece", held, {of_lane(load.buffer, load.offset, row)});
    for (int piece = 1; piece < lanes_ / count; ++piece) {
      const Value position = literal(Scalar::integer(piece, DType::int32));
      pieces = call("with_piece", held, {pieces, position, of_lane(load.buffer, load.offset, piece * count + row)});
    }
    rows.push_back(out_.name("row", load.guard.always_holds() ? pieces : or_zero(indices_.test(load.guard), pieces)));
  }
  rows = transpose(rows);
  for (int at = 0; at < count; ++at) assign(load.results[at], rows[at]);
}

void SimdPrinter::print_store(Store store) {
  store.guard.require(active_);
  if (store.merge == Reducer::none && transposes(store.buffer, store.offset, store.values.size(), store.guard)) {
    store_transposed(store);
    return;
  }
  for (int at = 0; at < std::ssize(store.values); ++at) store_one(store, store.offset + at, read(store.values[at]));
}

void SimdPrinter::store_one(const Store& store, const Index& offset, const Value& value) {
  const Buffer& buffer = kernel_.buffers[store.buffer];
  const Index spread = indices_.parts_of(offset).varying;
  const bool atomic = store.contended && store.merge != Reducer::none && buffer.space == Space::global;
  if (spread == kernel_.thread && !atomic) {
    store_vector(store, offset, value);
    return;
  }
  if (spread != 0 && store.merge == Reducer::none && store_pattern(store, offset, value)) return;

  if (spread == 0 && store.merge == Reducer::none && !value.type.is_vector()) {
    const std::string text = store_element(element(store.buffer, offset), buffer.dtype, value, store.merge, false);
    out_.line(store.guard.always_holds() ? text : fmt::format("if ({}) {}", for_any_lane(store.guard).text, text));
    return;
  }

  // After a reduction over the lanes, only the first stores.
  const bool first_only = lanes_ == 1 || std::ranges::contains(store.guard.tests(), -kernel_.thread);
  const std::string lane = first_only ? "0" : "lane";
  Value place = element(store.buffer, offset - spread);
  if (spread != 0) {
    place.text = fmt::format("{}[{}]", address(store.buffer, offset - spread).grouped(),
                             lane_of(indices_.value(spread), lane).text);
  }
  std::string text = store_element(place, buffer.dtype, lane_of(value, lane), store.merge, atomic);
  if (!store.guard.always_holds())
    text = fmt::format("if ({}) {}", lane_of(indices_.test(store.guard), lane).text, text);
  out_.line(first_only ? text : fmt::format("EACH_LANE({}) {}", lanes_, text));
}

void SimdPrinter::store_vector(const Store& store, const Index& offset, const Value& value) {
  const DType stored = kernel_.buffers[store.buffer].dtype;
  const Value merged = store.merge == Reducer::none
                           ? value
                           : apply(merge_op(store.merge), stored, {load(store.buffer, offset, store.guard), value});
  const Value held = to_memory(convert(merged, {computed(stored), lanes_}), stored);
  const Value pointer = address(store.buffer, offset - kernel_.thread);
  if (varying_part(store.guard).always_holds()) {
    print_if(store.guard, call("at", held.type, {pointer}).text + " = " + held.text + ";");
  } else {
    out_.line(call("store_if", held.type, {mask_of(store.guard), pointer, held}).text + ";");
  }
}

bool SimdPrinter::store_pattern(const Store& store, const Index& offset, const Value& value) {
  const std::optional<Offsets> pattern = pattern_of(offset);
  const std::optional<Offsets> windows = pattern ? windows_over(*pattern, lanes_ / 4) : std::nullopt;
  if (!windows || std::set(pattern->begin(), pattern->end()).size() < pattern->size()) return false;

  const DType stored = kernel_.buffers[store.buffer].dtype;
  const Value held = out_.name("held", to_memory(convert(value, {computed(stored), lanes_}), stored));
  for (const std::int64_t window : *windows) {
    const auto source = [&](int lane) {
      return static_cast<int>(std::ranges::find(*pattern, window + lane) - pattern->begin());
    };
    Value mask = mask_of([&](int lane) { return source(lane) < lanes_; });
    if (!store.guard.always_holds()) mask = permute(mask_of(store.guard), convert(literal({}), mask.type), source);
    const Value pointer = address(store.buffer, offset - indices_.parts_of(offset).varying + window);
    out_.line(call("store_if", held.type, {mask, pointer, permute(held, held, source)}).text + ";");
  }
  return true;
}

void SimdPrinter::store_transposed(const Store& store) {
  const int count = static_cast<int>(store.values.size());
  const Type held{held_type(store.buffer).element, lanes_};
  std::vector<Value> rows;
  for (const Register value : store.values) rows.push_back(convert(read(value), held));
  rows = transpose(rows);
  if (!store.guard.always_holds()) out_.open("if (" + indices_.test(store.guard).text + ")");
  for (int lane = 0; lane < lanes_; ++lane) {
    const Value row{rows[lane % count].text, {held.element, count}};
    const Value piece = permute(row, row, [&](int at) { return lane / count * count + at; });
    out_.line(call("at", row.type, {of_lane(store.buffer, store.offset, lane)}).text + " = " + piece.text + ";");
  }
  if (!store.guard.always_holds()) out_.close();
}

}  // namespace ricci::emitter
