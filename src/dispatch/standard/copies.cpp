#include "dispatch/standard/copies.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/dtype.h"
#include "base/parallel.h"
#include "dispatch/standard/writing.h"
#include "engine/layout.h"

namespace ricci {
namespace {

constexpr std::size_t least_mean_piece_bytes = 32;
constexpr std::size_t task_bytes = 256 << 10;

/// Fills the result's bytes `begin:end`. In each of its rows, the piece of tensor `i` is at `edges[i]:edges[i + 1]`.
void copy_pieces(const Invocation& call, const std::vector<std::size_t>& edges, std::size_t begin, std::size_t end) {
  const std::span<const Value> tensors = *call.inputs[0].list();
  for (std::size_t row = begin / edges.back(), start = row * edges.back(); start < end; ++row, start += edges.back()) {
    for (std::size_t at = 0; at < tensors.size(); ++at) {
      const std::size_t from = std::max(begin, start + edges[at]);
      const std::size_t to = std::min(end, start + edges[at + 1]);
      if (from >= to) continue;
      const std::byte* piece = first_element(*tensors[at].tensor()) + row * (edges[at + 1] - edges[at]);
      std::memcpy(first_element(call.outputs[0]) + from, piece + (from - start - edges[at]), to - from);
    }
  }
}

}  // namespace

Instance prepare_cat_by_memcpy(const CallLayout& layout) {
  const Spec& result = layout.outputs[0];
  const auto bytes_from = [](const Spec& spec, std::size_t axis) {
    if (!spec.strides.empty()) throw Declined("a tensor is not dense");
    return bytes_of(spec.dtype) *
           std::reduce(spec.shape.begin() + axis, spec.shape.end(), std::size_t{1}, std::multiplies());
  };
  const std::size_t axis = DefWriter("cat", layout).axis(result.shape.size());
  const std::vector<Spec>& tensors = layout["tensors"].specs;
  std::vector<std::size_t> edges{0};
  for (const Spec& tensor : tensors) edges.push_back(edges.back() + bytes_from(tensor, axis));
  const std::size_t bytes = bytes_from(result, 0);
  if (bytes > edges.back() && edges.back() < least_mean_piece_bytes * tensors.size())
    throw Declined("the pieces are too short");
  return {[edges, bytes](const Invocation& call) {
    parallel_for((bytes + task_bytes - 1) / task_bytes, [&](std::size_t task) {
      copy_pieces(call, edges, task * task_bytes, std::min(bytes, (task + 1) * task_bytes));
    });
  }};
}

}  // namespace ricci
