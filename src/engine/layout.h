#pragma once
#include <dlpack/dlpack.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "ricci/spec.h"

namespace ricci {

inline std::byte* first_element(const DLTensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

/// Writes 2 + 2 * rank words that stand for all about a tensor but its address, and returns their end.
/// The first is not negative.
inline std::int64_t* append_key(std::int64_t* word, const DLTensor& tensor, const std::string& name) {
  const std::int64_t rank = tensor.ndim;
  if (rank < 0 || (rank > 0 && tensor.shape == nullptr)) fail("{} has no shape", name);
  const std::int64_t alignment = std::countr_zero(reinterpret_cast<std::uintptr_t>(first_element(tensor)) | 16U);
  *word++ = std::bit_cast<std::uint32_t>(tensor.dtype) | alignment << 32 | (tensor.strides ? 1L << 39 : 0) | rank << 40;
  *word++ = std::bit_cast<std::int64_t>(tensor.device);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    *word++ = tensor.shape[axis];
    *word++ = tensor.strides ? tensor.strides[axis] : 0;
  }
  return word;
}

/// What a kernel may assume about a tensor. One whose elements are themselves misaligned counts as aligned,
/// for it must be copied. Errors call it `name`.
[[nodiscard]] Spec spec_of(const DLTensor& tensor, const std::string& name);

/// Gives equal layouts equal specs: no strides if they are dense, and 0 for an axis of size 1.
/// Throws if the spec makes no sense.
[[nodiscard]] Spec normalized(Spec spec, const std::string& name);

/// The spec's strides, or the dense ones.
[[nodiscard]] std::vector<std::int64_t> strides_of(const Spec& spec);
[[nodiscard]] std::int64_t element_count(const Spec& spec);

/// A tensor with this layout, whose first element is at `data`. It refers to the spec.
[[nodiscard]] DLTensor view_of(const Spec& spec, void* data, DLDevice device = {kDLCPU, 0});

/// As in "float(3,4) with strides (1,3)".
[[nodiscard]] std::string to_string(const Spec& spec);

/// The inverse of `to_string`. Nothing, for any other text.
[[nodiscard]] std::optional<Spec> parse_spec(const std::string& text);

/// The bytes that a tensor spans, counted from its first element.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::size_t size() const { return end - begin; }
};

[[nodiscard]] ByteRange range_of(const Spec& spec);

/// Whether two tensors share a byte, where the second starts `distance` bytes after the first. Interleaved tensors
/// do not. This and the next say true for layouts that are too tangled to decide quickly.
[[nodiscard]] bool overlap(const Spec& first, const Spec& second, std::int64_t distance);
[[nodiscard]] bool overlaps_itself(const Spec& spec);

}  // namespace ricci
