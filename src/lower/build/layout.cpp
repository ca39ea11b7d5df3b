#include "lower/build/layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "base/error.h"
#include "graph/rewrite/stages.h"
#include "index/analysis.h"
#include "lower/lanes.h"

namespace ricci {
namespace {

using Strides = std::vector<std::int64_t>;

/// Accesses that differ only by constants.
struct Pattern {
  std::vector<LaneValues> lanes;  // By dimension.
  Strides divisors;
  std::vector<const Point*> points;
  double runs;
};

double runs_of(const Builder& builder, ScopeId scope) {
  double runs = 1;
  for (; scope != no_scope; scope = builder.flow.scopes[scope].parent) {
    if (const auto& loop = builder.flow.scopes[scope].loop)
      runs *= static_cast<double>(typical(builder.graph, loop->counter.extent()));
  }
  return runs;
}

std::vector<Pattern> patterns_in(const Builder& builder, const SharedBox& box) {
  Lanes lanes(builder.kernel.thread);
  for (const Scope& scope : builder.flow.scopes) {
    for (const Let& let : scope.lets) lanes.define(let.variable, lanes(let.value));
  }
  std::map<std::uint64_t, Pattern> patterns;
  Point parts;
  for (const auto& [node, point] : box.accesses) {
    parts.clear();
    for (const Index& index : point) parts.push_back(index.variable_part());
    Pattern& pattern = patterns[hash_of(parts)];
    if (pattern.points.empty()) {
      for (const Index& part : parts) {
        pattern.lanes.push_back(lanes(part));
        pattern.divisors.push_back(part.divisor());
      }
      pattern.runs = runs_of(builder, builder.flow[node].scope);
    }
    pattern.points.push_back(&point);
  }
  std::vector<Pattern> list;
  for (auto& [key, pattern] : patterns) list.push_back(std::move(pattern));
  return list;
}

double passes_for(const Pattern& pattern, const Strides& strides, int bytes) {
  std::int64_t width = 16 / bytes;
  LaneValues addresses{};
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    width = std::gcd(width, pattern.divisors[dim] * strides[dim]);
    for (size_t lane = 0; lane < addresses.size(); ++lane)
      addresses[lane] += pattern.lanes[dim][lane] * strides[dim] * bytes;
  }
  Strides vectors;
  for (const Point* point : pattern.points) {
    std::int64_t offset = 0;
    for (size_t dim = 0; dim < strides.size(); ++dim) offset += (*point)[dim].offset() * strides[dim];
    vectors.push_back(floor_div(offset, width));
  }
  std::ranges::sort(vectors);
  const size_t count = vectors.size() - std::ranges::unique(vectors).size();
  const int access_bytes = count == pattern.points.size() ? bytes : static_cast<int>(width) * bytes;
  return pattern.runs * static_cast<double>(count) * (shared_passes(addresses, access_bytes) + 0.5);
}

/// In elements, of which `vector` make the widest access.
std::set<std::int64_t> paddings_to_try(std::int64_t stride, std::int64_t vector, bool in_whole_vectors) {
  const std::int64_t to_vector = floor_mod(-stride, vector);
  std::set<std::int64_t> paddings{std::max(vector / 4, std::int64_t{1}),
                                  vector / 2,
                                  to_vector,
                                  to_vector + vector,
                                  to_vector + 2 * vector,
                                  to_vector + 4 * vector};
  std::erase_if(paddings, [&](std::int64_t each) { return each == 0 || (in_whole_vectors && each % vector != 0); });
  return paddings;
}

}  // namespace

Index BoxLayout::offset_of(const Point& point) const {
  const Index column = dot(point, row_strides);
  return join_digits(dot(point, strides) + (panel == 0 ? column : column / width * panel + column % width));
}

BoxLayout padded_layout(Builder& builder, const SharedBox& box, bool uses_copy_engine) {
  Buffer& buffer = builder.kernel.buffers[box.buffer];
  const int bytes = bytes_of(buffer.dtype);
  std::vector<size_t> order(box.extents.size());  // From the innermost outwards.
  std::ranges::iota(std::views::reverse(order), 0);
  if (box.innermost >= std::ssize(order)) fail("{} has no dimension {} to put innermost", buffer.name, box.innermost);
  if (box.innermost >= 0) std::rotate(order.begin(), order.end() - box.innermost - 1, order.end() - box.innermost);

  Strides padding(order.size());
  std::int64_t size = 1;
  const auto strides = [&] {
    Strides result(order.size());
    size = 1;
    for (const size_t dim : order) size = (result[dim] = size + padding[dim]) * box.extents[dim];
    return result;
  };
  if (builder.target.is_gpu() && order.size() > box.packed_dims) {
    const std::vector<Pattern> patterns = patterns_in(builder, box);
    const auto cost = [&] {
      const Strides tried = strides();
      double passes = 0;
      for (const Pattern& pattern : patterns) passes += passes_for(pattern, tried, bytes);
      return passes * (1 + 1e-6 * static_cast<double>(size));  // Space breaks ties.
    };
    double least = cost();
    for (const size_t dim : std::span(order).subspan(box.packed_dims)) {
      if (box.extents[dim] == 1 || (uses_copy_engine && dim != order[1])) continue;
      std::int64_t best = 0;
      for (const std::int64_t tried : paddings_to_try(strides()[dim], 16 / bytes, uses_copy_engine)) {
        padding[dim] = tried;
        if (const double passes = cost(); passes < least) std::tie(least, best) = std::pair(passes, tried);
      }
      padding[dim] = best;
    }
  }
  const Strides chosen = strides();
  const int granule = uses_copy_engine ? 128 : 16;
  buffer.size = ceil_div(size * bytes, granule) * granule / bytes;
  BoxLayout layout{{std::from_range, chosen},
                   Point(order.size()),
                   {order.rbegin(), order.rend()},
                   order.size() > 1 ? chosen[order[1]] : size};
  if (!order.empty()) std::swap(layout.strides[order[0]], layout.row_strides[order[0]]);
  return layout;
}

}  // namespace ricci
