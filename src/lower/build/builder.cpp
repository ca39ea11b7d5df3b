#include "lower/build/builder.h"

#include <algorithm>
#include <iterator>

#include "graph/rewrite/stages.h"
#include "index/analysis.h"

namespace ricci {
namespace {

/// The address of the first read that runs along `axis`, looking through element-wise stages.
std::optional<Index> address_along(const Builder& builder, const Expr& expr, const Index& axis, int depth) {
  for (const Expr& read : reads_in(expr)) {
    if (!mentions(read, axis)) continue;
    if (const auto subscripts = index_subscripts(read); subscripts && builder.in_memory[read->tensor]) {
      const Index address = offset_of(*subscripts, builder.facts(read->tensor).strides);
      if (!mentions(address - axis, axis) && !(address - axis).constant()) return address - axis;
    } else if (const auto definition = definition_of(builder.graph, read); definition && depth > 0) {
      if (auto address = address_along(builder, *definition, axis, depth - 1)) return address;
    }
  }
  return std::nullopt;
}

BufferId buffer_for(Kernel& kernel, Buffer buffer) {
  const auto known = std::ranges::find(kernel.buffers, buffer.storage, &Buffer::storage);
  if (known != kernel.buffers.end()) return static_cast<BufferId>(known - kernel.buffers.begin());
  kernel.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(kernel.buffers.size() - 1);
}

}  // namespace

BufferId Builder::global_buffer(TensorId id) {
  const Facts& own = facts(id);
  const int storage = own.argument >= 0 ? own.argument : workspace_storage(graph, own.home);
  const auto known = std::ranges::find(kernel.buffers, storage, &Buffer::storage);
  if (known != kernel.buffers.end()) return static_cast<BufferId>(known - kernel.buffers.begin());

  Buffer buffer{.name = graph[id].name, .dtype = own.stored, .space = Space::global, .storage = storage, .size = 1};
  if (own.argument >= 0) {
    buffer.alignment = graph.arguments[own.argument].alignment;
    if (graph.arguments[own.argument].by_value) buffer.space = Space::parameter;
  }
  for (size_t dim = 0; dim < own.strides.size(); ++dim) {
    buffer.size = buffer.size + (graph[id].shape[dim] - 1) * max(own.strides[dim], 0);
    // A wide access could start below the lowest element.
    if (own.strides[dim].bounds().low < 0) buffer.alignment = bytes_of(own.stored);
  }
  return buffer_for(kernel, std::move(buffer));
}

Value Builder::load_global(TensorId id, const Point& point, Guard guard) {
  guard.require(within(point, graph[id].shape));
  if (facts(id).in_place) guard.require(owner);
  return flow.load(
      {.buffer = global_buffer(id), .offset = offset_of(point, facts(id).strides), .guard = std::move(guard)},
      computed(facts(id).stored));
}

void Builder::store_global(TensorId id, const Point& point, Value value, Guard guard, ScopeId scope) {
  // A store rounds a float by itself.
  if (is_16_bit_float(facts(id).stored) && flow.is(value, rounding_to(facts(id).stored)) &&
      flow[flow[value].operands[0]].type == DType::float32)
    value = flow[value].operands[0];
  Store store{.values = {value},
              .buffer = global_buffer(id),
              .offset = offset_of(point, facts(id).strides),
              .guard = guard.require(within(point, graph[id].shape))};
  if (graph[id].stage->scatter) {
    store.merge = graph[id].stage->reducer;
    store.contended = !schedule.exclusive;
  }
  kernel.buffers[store.buffer].written = true;
  flow.store(std::move(store), scope);
}

BufferId Builder::status_buffer() {
  return buffer_for(kernel, {.name = "status",
                             .dtype = DType::int32,
                             .space = Space::global,
                             .storage = status_storage(graph),
                             .alignment = 4,
                             .written = true,
                             .size = 1});
}

BufferId Builder::shared_buffer(std::string name, DType dtype) {
  kernel.buffers.push_back({.name = std::move(name), .dtype = dtype, .space = Space::shared, .written = true});
  return static_cast<BufferId>(kernel.buffers.size() - 1);
}

Point Builder::open_loops(std::vector<ScopeId>& loops, ScopeId parent, std::span<const Index> axes,
                          std::span<const Index> counts, bool can_stage) {
  const auto is_staged = [&](const Index& axis) {
    return can_stage && std::ranges::contains(schedule.staged, axis.name(), &Staging::loop);
  };
  Point counters;
  while (counters.size() < axes.size()) {
    const auto rest = axes.subspan(counters.size());
    // A CPU has no pipeline to keep running.
    const auto staged = target.is_gpu() || is_staged(rest.front()) ? std::ranges::find_if(rest, is_staged) : rest.end();
    const auto fused = counts.subspan(counters.size(), staged == rest.end() ? 1 : staged - rest.begin() + 1);
    if (staged == rest.end() && fused.front() == 1) {
      counters.emplace_back(0);
      continue;
    }
    const std::string& name = rest[fused.size() - 1].name();
    const ScopeId loop = flow.add_loop(loops.empty() ? parent : loops.back(), name, product(fused));
    if (staged != rest.end()) flow.scopes[loop].steps = name;
    loops.push_back(loop);
    std::ranges::copy(split_digits(flow.scopes[loop].loop->counter, fused), std::back_inserter(counters));
  }
  return counters;
}

Index Builder::misalignment(const Stage& stage, const Index& axis, int vector) const {
  constexpr int stages_deep = 4;
  return address_along(*this, stage.body, axis, stages_deep).value_or(0) % vector;
}

}  // namespace ricci
